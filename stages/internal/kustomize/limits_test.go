package kustomize_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/internal/preview"
	"github.com/sluice-gitops/sluice/stages/internal/kustomize"
	"github.com/sluice-gitops/sluice/test/kit/rendertest"
	"github.com/sluice-gitops/sluice/test/kit/treegen"
)

func TestLimits(t *testing.T) {
	tree := treegen.Tree{
		fmt.Sprintf("level%d/kustomization.yaml", kustomize.MaxNesting+1): "configMapGenerator: [{name: deepest}]",
		"laughs/bomb.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: bomb}, a0: &a0 [x, x, x, x]",
	}
	for i := range kustomize.MaxNesting + 1 {
		tree[fmt.Sprintf("level%d/kustomization.yaml", i)] = fmt.Sprintf("resources: [../level%d]", i+1)
		tree["laughs/bomb.yaml"] += fmt.Sprintf(", a%d: &a%[1]d [*a%d, *a%[2]d]", i+1, i)
	}
	tree["laughs/bomb.yaml"] += "}"
	root := t.TempDir()
	require.NoError(t, tree.Write(root))
	sluice := rendertest.Start(t)
	for path, want := range map[string]string{
		"level1": "^$",
		"level0": "may nest 100 deep at most",
		"laughs": "laughs/bomb.yaml: its aliases refer to themselves or expand too far",
	} {
		runs, err := sluice.Render(t.Context(), preview.Options{Root: root, Path: path})
		require.NoError(t, err)
		require.Regexp(t, want, runs[0].Error)
	}
}
