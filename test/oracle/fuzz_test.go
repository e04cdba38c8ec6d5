package oracle

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/internal/preview"
	"github.com/sluice-gitops/sluice/internal/provenance/findings"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
	"github.com/sluice-gitops/sluice/test/kit/rendertest"
	"github.com/sluice-gitops/sluice/test/kit/treegen"
)

const fuzzedObjects = `apiVersion: apps/v1
kind: Deployment
metadata: {name: web, labels: {app: web}}
spec: {template: {spec: {containers: [{name: a, image: a, envFrom: [{configMapRef: {name: web}}]}, {name: b, args: [x, "1"]}]}}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: web}, data: {a: "1.10"}}
`

func FuzzAPatchDoesAsInKustomize(f *testing.F) {
	f.Add("", "{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {template: {spec: {containers: [{name: b, $patch: delete}, {name: c}]}}}}")
	f.Add("ConfigMap", "kind: x\nmetadata:\n  name: x\n  labels:\n    a: b\ndata:\n  a: null\n  b: on\n")
	f.Add("Deployment", "- {op: move, from: /spec/template/spec/containers/0, path: /spec/template/spec/containers/-}\n- {op: add, path: /spec/a~1b, value: 1.0}")
	f.Add(".*", `[{"op": "replace", "path": "/metadata/name", "value": "other"}, {"op": "copy", "from": "/kind", "path": "/x"}]`)
	sluice := rendertest.Start(f)
	f.Fuzz(func(t *testing.T, kind, patch string) {
		root := "namePrefix: p-\nresources: [objects.yaml]\npatches:\n- path: patch.yaml\n"
		if kind != "" {
			root += "  target: {kind: " + strconv.QuoteToASCII(kind) + "}\n"
		}
		dir := t.TempDir()
		require.NoError(t, treegen.Tree{"kustomization.yaml": root, "objects.yaml": fuzzedObjects, "patch.yaml": patch}.Write(dir))
		rendered := render(t, sluice, preview.Options{Root: dir, Path: "."})
		_, err := findings.Explain(rendered.runs, findings.Options{})
		require.NoError(t, err)
		for _, object := range rendered.runs[0].Rendered() {
			_, err := object.Blame()
			require.NoError(t, err)
			require.Equal(t, asText(t, kubeobj.Objects{object.Final}), asText(t, kubeobj.Objects{{Object: object.Document()}}), "the record is incomplete")
		}
		rendered.compareAll(t)
	})
}
