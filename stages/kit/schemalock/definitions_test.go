package schemalock

import (
	"testing"

	"github.com/stretchr/testify/require"
	"sigs.k8s.io/kustomize/kyaml/openapi"
	"sigs.k8s.io/kustomize/kyaml/yaml"
)

// kindScopes returns what kyaml says of the scope of each kind in its schema.
func kindScopes() map[yaml.TypeMeta][2]bool {
	scopes := map[yaml.TypeMeta][2]bool{}
	for _, definition := range openapi.Schema().Definitions {
		var kinds []struct{ Group, Version, Kind string }
		_ = definition.Extensions.GetObject("x-kubernetes-group-version-kind", &kinds) // most definitions are no kind
		for _, kind := range kinds {
			meta := yaml.TypeMeta{APIVersion: kind.Version, Kind: kind.Kind}
			if kind.Group != "" {
				meta.APIVersion = kind.Group + "/" + kind.Version
			}
			namespaced, known := openapi.IsNamespaceScoped(meta)
			scopes[meta] = [2]bool{namespaced, known}
		}
	}
	return scopes
}

func TestTheDefinitionsAloneTellAllThatTheWholeSchemaDoes(t *testing.T) {
	defer Own()()
	openapi.ResetOpenAPI()
	whole := *openapi.Schema()
	scopes := kindScopes()
	require.Equal(t, [2]bool{false, true}, scopes[yaml.TypeMeta{APIVersion: "v1", Kind: "Namespace"}])

	openapi.ResetOpenAPI()
	loadDefinitions()
	require.Equal(t, whole, *openapi.Schema())
	require.Equal(t, scopes, kindScopes())
}
