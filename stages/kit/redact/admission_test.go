package redact_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/stages/kit/redact"
)

func TestWithoutDenial(t *testing.T) {
	const withheld = ", in words that may quote the Secret's data"
	for text, want := range map[string]string{
		`admission webhook "a" denied the request: ` + "\nit was 68756e746572": `admission webhook "a" denied the request` + withheld,
		"policy 'a' with binding 'b' denied request: it was hunter":            "policy 'a' with binding 'b' denied request" + withheld,
		"type: field is immutable":                                             "type: field is immutable",
	} {
		require.Equal(t, want, redact.WithoutDenial(text))
	}
}
