package kustomize_test

import (
	"fmt"
	"strings"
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
	const head = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n"
	tree["text/a.yaml"] = head + "a0: &a0 " + strings.Repeat("x", 100_000)
	for i := range 5 {
		tree["text/a.yaml"] += fmt.Sprintf("\na%d: &a%[1]d [%s]", i+1, strings.Repeat(fmt.Sprintf("*a%d, ", i), 9))
	}
	tree["deep/a.yaml"] = head + "a: " + strings.Repeat("{a: ", 9000) + "x" + strings.Repeat("}", 9000)
	tree["copies/a.yaml"] = head + "a: {text: " + strings.Repeat("x", 1000) + "}"
	tree["copies/kustomization.yaml"] = "resources: [a.yaml]\npatches:\n- target: {kind: ConfigMap}\n  patch: |"
	tree["diamond30/kustomization.yaml"] = "namePrefix: p"
	for i := range 30 {
		tree["copies/kustomization.yaml"] += fmt.Sprintf("\n    - {op: copy, from: /a, path: /a/c%d}", i)
		tree[fmt.Sprintf("diamond%d/kustomization.yaml", i)] = "resources: [left, right]"
		for _, side := range []string{"left", "right"} {
			tree[fmt.Sprintf("diamond%d/%s/kustomization.yaml", i, side)] = fmt.Sprintf("resources: [../../diamond%d]", i+1)
		}
	}
	root := t.TempDir()
	require.NoError(t, tree.Write(root))
	sluice := rendertest.Start(t)
	for path, want := range map[string]string{
		"level1":   "^$",
		"level0":   "may nest 100 deep at most",
		"laughs":   "laughs/bomb.yaml: its aliases refer to themselves or expand too far",
		"text":     "text/a.yaml: its aliases refer to themselves or expand too far",
		"deep":     "deep/a.yaml: an object may nest 500 deep at most",
		"copies":   "the copy operations of a patch may add 4 MiB",
		"diamond0": "may include bases and components 10000 times at most",
	} {
		runs, err := sluice.Render(t.Context(), preview.Options{Root: root, Path: path})
		require.NoError(t, err)
		require.Regexp(t, want, runs[0].Error)
	}
}

func TestObjectLimit(t *testing.T) {
	var documents strings.Builder
	for i := range kustomize.MaxObjects + 1 {
		fmt.Fprintf(&documents, "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: c%d}}\n", i)
	}
	root := t.TempDir()
	require.NoError(t, treegen.Tree{"many.yaml": documents.String()}.Write(root))
	runs, err := rendertest.Start(t).Render(t.Context(), preview.Options{Root: root, Path: "."})
	require.NoError(t, err)
	require.Contains(t, runs[0].Error, "a run may hold 100000 objects at most, and many.yaml adds more")
}
