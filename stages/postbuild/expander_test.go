package postbuild

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/stages"
)

func FuzzAnUnusedUnknownVariableChangesNothing(f *testing.F) {
	f.Add("a: ${a} $${b} ${c:=${a^^}} ${a/x/y} ${a:1:2} ${hidden}")
	f.Add("${a:=}} $$${a}")
	f.Fuzz(func(t *testing.T, text string) {
		variables := stages.Variables{Values: map[string]stages.Variable{"a": {Value: "x${b}"}}}
		want, wantErr := newExpander(variables, false).expand(text)
		variables.Values["hidden"] = stages.Variable{Unknown: true}
		partial := newExpander(variables, false)
		if got, err := partial.expand(text); len(partial.kept) == 0 && !partial.used["hidden"] {
			require.Equal(t, wantErr == nil, err == nil)
			require.Equal(t, want, got)
		}
	})
}
