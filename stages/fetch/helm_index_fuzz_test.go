package fetch

import (
	"testing"

	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"
)

func FuzzAnIndexReadsByChartAsItDoesWhole(f *testing.F) {
	f.Add("apiVersion: v1\nentries:\n  a:\n  - version: 1.0.0\n    urls: [a.tgz]\n  b:\n    - version: \"2\"\n      created: |\n        x\ngenerated: now\n")
	f.Fuzz(func(t *testing.T, text string) {
		var whole, byChart index
		if yaml.Unmarshal([]byte(text), &whole) == nil && parseByChart([]byte(text), &byChart) == nil {
			require.Equal(t, whole, byChart)
		}
	})
}
