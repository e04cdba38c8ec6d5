package graph_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/internal/graph"
)

func TestCycle(t *testing.T) {
	for name, test := range map[string]struct {
		edges map[string][]string
		want  []string
	}{
		"none":                        {map[string][]string{"a": {"b", "c"}, "b": {"c"}}, nil},
		"of one":                      {map[string][]string{"a": {"a"}}, []string{"a", "a"}},
		"past a dead end":             {map[string][]string{"a": {"x", "b"}, "b": {"c"}, "c": {"a"}}, []string{"a", "b", "c", "a"}},
		"that the node only leads to": {map[string][]string{"a": {"b"}, "b": {"c"}, "c": {"b"}}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			require.Equal(t, test.want, graph.Cycle("a", func(node string) []string { return test.edges[node] }))
		})
	}
}
