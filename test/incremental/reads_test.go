package incremental_test

import (
	"maps"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/engine"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/store"
	"github.com/sluice-gitops/sluice/test/kit/treegen"
)

const object = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: web}\n"

func at(path string) (spec stages.Spec) {
	spec.Kustomization.Path = path
	spec.Kustomization.Components, spec.Kustomization.IgnoreMissingComponents = []string{"../optional"}, true
	return spec
}

func TestWhatARenderOnlyLookedFor(t *testing.T) {
	r := newRig(t, "")
	tree := treegen.Tree{"app/web.yaml": object, "app/inner/kustomization.yaml": "namePrefix: inner-\nresources: [web.yaml]\n", "app/inner/web.yaml": object}
	first := r.render(t, r.inputs(t, tree, at("app")), nil)
	require.Equal(t, store.Succeeded, first.Outcome, first.Message)
	for added, reusable := range map[string]bool{
		"other/web.yaml":              true,
		"app/logo.png":                true, // Flux leaves it out
		"app/new/web.yaml":            false,
		"app/Kustomization":           false,
		"app/inner/kustomization.yml": false,
		"optional/notes.txt":          false,
		"optional/logo.png":           false, // its folder stays
	} {
		t.Run(added, func(t *testing.T) {
			edited := maps.Clone(tree)
			edited[added] = object
			_, reused, err := r.ReuseIfUnaffected(t.Context(), engine.Plan{Inputs: r.inputs(t, edited, at("app"))}, first)
			require.NoError(t, err)
			require.Equal(t, reusable, reused)
		})
	}
}
