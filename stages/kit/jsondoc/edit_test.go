package jsondoc_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
)

func TestEditAmongOtherWriters(t *testing.T) {
	for name, c := range map[string]struct {
		before, after, now, undone string
		holds                      bool
	}{
		"a value goes back, beside another writer's change": {`{a: 1, b: 1}`, `{a: 2, b: 1}`, `{a: 2, b: 9}`, `{a: 1, b: 9}`, true},
		"a value that another writer has taken stays":       {`{a: 1}`, `{a: 2}`, `{a: 3}`, `{a: 3}`, false},
		"a removed field comes back":                        {`{a: 1}`, `{}`, `{b: 1}`, `{a: 1, b: 1}`, true},
		"a removed field that was put back stays":           {`{a: 1}`, `{}`, `{a: 5}`, `{a: 5}`, false},
		"an added map goes, but for what others put in it":  {`{}`, `{m: {a: 1}}`, `{m: {a: 1, b: 2}}`, `{m: {b: 2}}`, true},
		"an entry is found after the list has changed": {
			`{l: [{name: a, v: 1}]}`, `{l: [{name: a, v: 2}]}`, `{l: [{name: z}, {name: a, v: 2}]}`, `{l: [{name: z}, {name: a, v: 1}]}`, true,
		},
		"only the appended entry goes":                {`{l: [a]}`, `{l: [a, b]}`, `{l: [z, a, b]}`, `{l: [z, a]}`, true},
		"another's entry in its place is kept":        {`{l: [a]}`, `{l: [a, b]}`, `{l: [a, c]}`, `{l: [a, c]}`, false},
		"a list that was reset is the other writer's": {`{l: [a]}`, `{l: [b, c]}`, `{l: [d]}`, `{l: [d]}`, false},
		"a removed entry returns to its place":        {`{l: [a, b, c]}`, `{l: [a, c]}`, `{l: [a, c, d]}`, `{l: [a, b, c, d]}`, true},
		"an entry that is gone stays gone":            {`{l: [{name: a, v: 1}]}`, `{l: [{name: a, v: 2}]}`, `{l: [{name: b, v: 2}]}`, `{l: [{name: b, v: 2}]}`, false},
	} {
		t.Run(name, func(t *testing.T) {
			edit, now := jsondoc.Edit{Before: parse(t, c.before), After: parse(t, c.after)}, parse(t, c.now)
			require.Equal(t, parse(t, c.undone), edit.Undo(now))
			require.Equal(t, c.holds, edit.Holds(now))
			require.Equal(t, parse(t, c.now), now, "the object itself must not change")
			if c.holds {
				require.True(t, edit.Holds(edit.Redo(edit.Undo(now))))
			}
		})
	}
}

func parse(t *testing.T, text string) map[string]any {
	t.Helper()
	encoded, err := yaml.YAMLToJSON([]byte(text))
	require.NoError(t, err)
	document, err := jsondoc.Document(encoded)
	require.NoError(t, err)
	return document
}
