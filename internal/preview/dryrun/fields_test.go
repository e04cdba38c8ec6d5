package dryrun

import (
	"testing"

	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
)

func TestUnmetFields(t *testing.T) {
	parse := func(text string) map[string]any {
		encoded, err := yaml.YAMLToJSON([]byte(text))
		require.NoError(t, err)
		document, err := jsondoc.Document(encoded)
		require.NoError(t, err)
		return document
	}
	live := parse(`{replicas: 2, containers: [{name: injected}, {name: web, policy: Always, cpu: "1"}], targetPort: 80}`)
	for rendered, want := range map[string][]string{
		"{containers: [{name: web, cpu: 1000m}]}":       nil,
		"{containers: [{name: web, cpu: 1}]}":           nil,
		"{paused: false, minReady: 0, extra: {}, a: ~}": nil,
		"{targetPort: 0}":                               nil,
		"{targetPort: 81}":                              {"/targetPort"},
		"{replicas: 0, paused: true}":                   {"/paused", "/replicas"},
		"{containers: [{name: web, cpu: 2}]}":           {"/containers"},
	} {
		require.Equal(t, want, unmetFields(live, parse(rendered), ""), rendered)
	}
}
