package preflight

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/stages/kit/redact"
)

func TestAKeyWithASecretIsMaskedWhole(t *testing.T) {
	secrets := redact.New("flux", "hunter/2")
	for pointer, want := range map[string]string{
		"/metadata/labels/example.com~1name":                 "/metadata/labels/example.com~1name",
		"/metadata/labels/kustomize.toolkit.fluxcd.io~1name": "/metadata/labels/***",
		"/data/hunter~12/0":                                  "/data/***/0",
	} {
		require.Equal(t, want, maskKeys(pointer, secrets.Redact))
	}
}
