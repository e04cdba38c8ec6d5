package yamlpos

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"
)

func FuzzEveryKeyHasALine(f *testing.F) {
	f.Add("a:\n  - b: |\n      c\n  -\n    # d\n    e: &f {g: 1}\n---\nh: {<<: [*f], i: 2}\n")
	f.Add("a: &x [*x]\nb: &y {<<: *y}\n")
	f.Fuzz(func(t *testing.T, text string) {
		documents, err := Documents(text)
		if err != nil || checkExpansion(documents) != nil {
			return
		}
		lines := strings.Split(text, "\n")
		var visit func(*yaml.Node)
		visit = func(node *yaml.Node) {
			Child(node, "absent")
			require.LessOrEqual(t, EntryLine(lines, node.Line), max(node.Line, 1))
			for i, inner := range node.Content {
				if node.Kind == yaml.MappingNode && i%2 == 0 && inner.Kind == yaml.ScalarNode && inner.Value != "<<" {
					child, line := Child(node, inner.Value)
					require.NotNil(t, child, inner.Value)
					require.Positive(t, line, inner.Value)
				}
				visit(inner)
			}
		}
		for _, document := range documents {
			visit(document)
		}
	})
}
