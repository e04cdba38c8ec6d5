package plainyaml

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"
	k8syaml "k8s.io/apimachinery/pkg/util/yaml"
	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"
	"sigs.k8s.io/yaml"
)

func FuzzShortcutsGiveTheLibrarysResult(f *testing.F) {
	f.Add("a: {b: [1, x, true, null], c10: '1.10', c9: ./d}\ne: |\n  two\n  lines\n")
	f.Add("a: &x {b: 0o7}\nc: {<<: *x, d: !!str 5, e: on, f: 1e3}\n")
	f.Fuzz(func(t *testing.T, text string) {
		var parsed kyaml.Node
		if kyaml.Unmarshal([]byte(text), &parsed) != nil || len(parsed.Content) == 0 {
			return
		}
		document, ok := Document(parsed.Content[0])
		if !ok {
			return
		}
		want, err := kyaml.NewRNode(parsed.Content[0]).MarshalJSON()
		require.NoError(t, err)
		got, err := json.Marshal(document)
		require.NoError(t, err)
		require.Equal(t, string(want), string(got))

		require.NoError(t, json.Unmarshal(got, &document))
		if node, ok := Node(document); ok {
			built, err := kyaml.FromMap(document)
			require.NoError(t, err)
			require.Equal(t, forgetPlaces(built.YNode()), node)
		}
	})
}

func FuzzAnEncoderPrintsAsTheLibraryDoes(f *testing.F) {
	f.Add("a: {b: [1, x, true, null, {c: [], d: 1.5}], c10: '1.10', c9: ./d}\ne: |\n  two\n  lines\n")
	f.Fuzz(func(t *testing.T, text string) {
		var object map[string]any
		if k8syaml.Unmarshal([]byte(text), &object) != nil {
			return
		}
		want, wantErr := yaml.Marshal(object)
		got, err := new(Encoder).Encode(object)
		require.Equal(t, wantErr, err)
		require.Equal(t, string(want), string(got))
	})
}
