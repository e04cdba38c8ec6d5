package jsondoc_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
)

func FuzzDiffIsEmptyOnlyForEqualDocuments(f *testing.F) {
	f.Add(`{"a":[{"name":"x","v":1},{"name":"y"}],"b/~":{}}`, `{"a":[{"name":"y"},{"name":"x","v":2},3],"b/~":{"c":null}}`)
	f.Fuzz(func(t *testing.T, first, second string) {
		before, beforeErr := jsondoc.Document([]byte(first))
		after, afterErr := jsondoc.Document([]byte(second))
		if beforeErr != nil || afterErr != nil || before == nil || after == nil {
			return
		}
		changes := jsondoc.Diff(before, after)
		require.Equal(t, jsondoc.Equal(before, after), len(changes) == 0)
		for _, change := range changes {
			pointer := ""
			for _, key := range jsondoc.SplitPointer(change.Field) {
				pointer = jsondoc.JoinPointer(pointer, key)
			}
			require.Equal(t, change.Field, pointer)
		}
	})
}
