package reconciler

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/stages"
)

func TestIsSecretValue(t *testing.T) {
	rendered := map[string]stages.Variable{"plain": {Value: "now"}, "secret": {Value: "now", Secret: true}}
	for name, test := range map[string]struct {
		key, value       string
		decrypts, secret bool
	}{
		"a plain value beside decrypted ones":     {"plain", "now", true, false},
		"a secret value":                          {"secret", "now", false, true},
		"an earlier value of a secret key":        {"secret", "before", false, true},
		"an earlier value that may be decrypted":  {"plain", "before", true, true},
		"a key that the render lacks":             {"gone", "", true, true},
		"an earlier value where nothing decrypts": {"plain", "before", false, false},
	} {
		require.Equal(t, test.secret, isSecretValue(rendered, test.key, test.value, test.decrypts), name)
	}
}
