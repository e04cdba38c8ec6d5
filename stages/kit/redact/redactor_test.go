package redact_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/stages/kit/redact"
)

func TestAShortLoadedSecretIsMaskedWhereItIsQuoted(t *testing.T) {
	secrets := redact.New().Loading(func() ([]string, error) { return []string{"4711"}, nil })
	require.Equal(t, "line 4711: Unsupported value: ***", secrets.Redact(`line 4711: Unsupported value: "4711"`))
}

func FuzzRedactLeavesNoSecret(f *testing.F) {
	f.Add("hunter2", "cannot parse ", " at line 3")
	f.Add("a\"b\n", "", "")
	f.Fuzz(func(t *testing.T, secret, before, after string) {
		if secret == "" || strings.Contains(secret, "*") { // the mask itself would count
			return
		}
		masked := redact.New(secret).Redact(fmt.Sprintf("%s%s%s %q", before, secret, after, secret))
		require.NotContains(t, masked, secret)
	})
}
