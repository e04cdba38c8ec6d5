package stages_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/internal/stages"
)

func FuzzRedactLeavesNoSecret(f *testing.F) {
	f.Add("hunter2", "cannot parse ", " at line 3")
	f.Add("a\"b\n", "", "")
	f.Fuzz(func(t *testing.T, secret, before, after string) {
		if secret == "" || strings.Contains(secret, "*") { // the mask itself would count
			return
		}
		masked := stages.Variables{}.With([]string{secret}).Redact(fmt.Sprintf("%s%s%s %q", before, secret, after, secret))
		require.NotContains(t, masked, secret)
	})
}

func FuzzDiffIsEmptyOnlyForEqualDocuments(f *testing.F) {
	f.Add(`{"a":[{"name":"x","v":1},{"name":"y"}],"b/~":{}}`, `{"a":[{"name":"y"},{"name":"x","v":2},3],"b/~":{"c":null}}`)
	f.Fuzz(func(t *testing.T, first, second string) {
		before, beforeErr := stages.Document([]byte(first))
		after, afterErr := stages.Document([]byte(second))
		if beforeErr != nil || afterErr != nil || before == nil || after == nil {
			return
		}
		changes := stages.Diff(before, after)
		require.Equal(t, stages.Equal(before, after), len(changes) == 0)
		for _, change := range changes {
			pointer := ""
			for _, key := range stages.SplitPointer(change.Field) {
				pointer = stages.JoinPointer(pointer, key)
			}
			require.Equal(t, change.Field, pointer)
		}
	})
}
