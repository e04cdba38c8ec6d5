package kustomize_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/internal/preview"
	"github.com/sluice-gitops/sluice/test/kit/rendertest"
	"github.com/sluice-gitops/sluice/test/kit/treegen"
)

func TestAPanicInTheDryRunLeavesThePatchsError(t *testing.T) {
	root := t.TempDir()
	require.NoError(t, treegen.Tree{
		"app/a.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: 'a, b'}}",
		"app/kustomization.yaml": `resources: [a.yaml]
patches:
- patch: '{apiVersion: v1, kind: ConfigMap, metadata: {name: absent}}'
- {target: {kind: ConfigMap}, patch: '[{"op": "add", "path": "/data", "value": {}}]'}
`,
	}.Write(root))
	runs, err := rendertest.Start(t).Render(t.Context(), preview.Options{Root: root, Path: "app"})
	require.NoError(t, err)
	require.Contains(t, runs[0].Error, "patches[0]: it has no target and names ConfigMap/absent")
}
