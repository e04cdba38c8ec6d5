package kustomize_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/sluice-gitops/sluice/internal/preview"
	"github.com/sluice-gitops/sluice/test/kit/rendertest"
	"github.com/sluice-gitops/sluice/test/kit/treegen"
)

const mergingSchema = `{"definitions": {"Fleet": {
  "x-kubernetes-group-version-kind": [{"group": "example.com", "version": "v1", "kind": "Fleet"}],
  "properties": {"vans": {"type": "array", "items": {"type": "object"},
    "x-kubernetes-patch-strategy": "merge", "x-kubernetes-patch-merge-key": "name"}}}}}`

// The same patch merges a list under one Kustomization's schema, and replaces it
// in the others, which render at the same time.
func TestACustomSchemaStaysInItsOwnRun(t *testing.T) {
	tree := treegen.Tree{
		"plain/fleet.yaml":          "{apiVersion: example.com/v1, kind: Fleet, metadata: {name: f}, vans: [{name: a}]}",
		"custom/kustomization.yaml": "{resources: [../base]}",
		"base/kustomization.yaml":   "{resources: [../plain/fleet.yaml], openapi: {path: schema.json}}",
		"base/schema.json":          mergingSchema,
	}
	for i := range 16 {
		path := map[bool]string{true: "custom", false: "plain"}[i%8 == 3]
		tree[fmt.Sprintf("cluster/%d.yaml", i)] = fmt.Sprintf(`
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: run%d, namespace: flux-system}
spec:
  path: %s
  sourceRef: {kind: GitRepository, name: flux-system}
  patches:
    - patch: "{apiVersion: example.com/v1, kind: Fleet, metadata: {name: f}, vans: [{name: b}]}"
`, i, path)
	}
	root := t.TempDir()
	require.NoError(t, tree.Write(root))

	runs, err := rendertest.Start(t).Render(t.Context(), preview.Options{Root: root, Path: "cluster"})
	require.NoError(t, err)
	require.Len(t, runs, 17)
	for _, run := range runs[1:] {
		require.Empty(t, run.Error)
		vans, _, err := unstructured.NestedSlice(run.Objects[0].Object, "vans")
		require.NoError(t, err)
		require.Len(t, vans, map[string]int{"custom": 2, "plain": 1}[run.Spec.Kustomization.Path], run.Name)
	}
}
