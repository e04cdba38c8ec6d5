package oracle

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/kyaml/filesys"
	"sigs.k8s.io/yaml"

	"github.com/sluice-gitops/sluice/stages/kit/helmspec"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
	"github.com/sluice-gitops/sluice/stages/kit/schemalock"
	"github.com/sluice-gitops/sluice/test/kit/rendertest"
	"github.com/sluice-gitops/sluice/test/kit/suite"
)

// Flux runs each post-renderer as a whole kustomize build over the output of the one before.
func TestPostRenderersEqualKustomize(t *testing.T) {
	suite.NeedsPrograms(t)
	const rename = `{target: {kind: ConfigMap}, patch: '[{"op": "replace", "path": "/metadata/name", "value": "renamed"}]'}`
	const scale = `{patch: '{apiVersion: apps/v1, kind: Deployment, metadata: {name: demo-web, namespace: shop}, spec: {replicas: 9}}'}`
	const label = `patch: '{kind: any, metadata: {name: any, labels: {patched: "yes"}}}'`
	dir, sluice := ownChart(t), rendertest.Start(t)
	var templated [2][]map[string]any
	for i := range templated {
		output, err := helmTemplate(t, dir)
		require.NoError(t, err)
		templated[i] = documentsIn(t, output)
	}
	for name, written := range map[string]string{
		"a new name reaches its references":       `[{kustomize: {patches: [` + rename + `]}}]`,
		"the next one no longer knows the old":    `[{kustomize: {patches: [` + rename + `]}}, {kustomize: {patches: [{target: {name: demo-config}, ` + label + `}]}}]`,
		"the same one still does":                 `[{kustomize: {patches: [` + rename + `, {target: {name: demo-config}, ` + label + `}]}}]`,
		"a patch with no target":                  `[{kustomize: {patches: [` + scale + `]}}]`,
		"one that lacks its object":               `[{kustomize: {patches: [{patch: '{apiVersion: v1, kind: Service, metadata: {name: demo-web, namespace: shop}}'}]}}]`,
		"the namespace of the release":            `[{kustomize: {patches: [{target: {namespace: shop}, ` + label + `}]}}]`,
		"hooks, and no CRDs":                      `[{kustomize: {patches: [{target: {name: ".*"}, ` + label + `}]}}]`,
		"images after patches":                    `[{kustomize: {images: [{name: example.com/web, newTag: "2"}], patches: [{target: {kind: Job}, patch: '[{"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": "example.com/web:3"}]'}]}}]`,
		"a deletion":                              `[{kustomize: {patches: [{target: {kind: StatefulSet}, patch: '{$patch: delete, kind: any, metadata: {name: any}}'}]}}, {}]`,
		"local configuration":                     `[{kustomize: {patches: [{target: {kind: Service}, patch: '[{"op": "add", "path": "/metadata/annotations/config.kubernetes.io~1local-config", "value": "true"}]'}]}}]`,
		"two objects that end up with one name":   `[{kustomize: {patches: [{target: {kind: StatefulSet}, patch: '[{"op": "replace", "path": "/kind", "value": "Deployment"}, {"op": "replace", "path": "/metadata", "value": {"name": "demo-web", "namespace": "shop"}}]'}]}}]`,
		"an annotation where the chart sets none": `[{kustomize: {patches: [{target: {kind: Service}, patch: '[{"op": "add", "path": "/metadata/annotations/a", "value": "b"}]'}]}}]`,
	} {
		t.Run(name, func(t *testing.T) {
			var renderers []helmv2.PostRenderer
			require.NoError(t, yaml.UnmarshalStrict([]byte(written), &renderers))
			run := renderChart(t, sluice, dir, "postRenderers: "+written)
			want, err := postRender(t, templated[0], renderers)
			if err != nil {
				require.NotEmpty(t, run.Error, "kustomize refuses it: %v", err)
				return
			}
			require.Empty(t, run.Error)
			again, err := postRender(t, templated[1], renderers)
			require.NoError(t, err)
			requireEqualObjects(t, want, again, run.Objects)
		})
	}
}

func postRender(t *testing.T, templated []map[string]any, renderers []helmv2.PostRenderer) (_ []map[string]any, err error) {
	defer schemalock.Share()()
	defer func() {
		if value := recover(); value != nil { // how kustomize reports two objects of one name
			err = fmt.Errorf("%v", value)
		}
	}()
	crds := slices.IndexFunc(templated, func(object map[string]any) bool { return object["kind"] != "CustomResourceDefinition" })
	var text []byte
	for _, object := range templated[crds:] {
		document, err := yaml.Marshal(object)
		require.NoError(t, err)
		text = slices.Concat(text, []byte("---\n"), document)
	}
	for _, renderer := range renderers {
		if renderer.Kustomize == nil {
			continue
		}
		settings, err := json.Marshal(struct {
			*helmv2.Kustomize
			Resources []string `json:"resources"`
		}{renderer.Kustomize, []string{"chart.yaml"}})
		require.NoError(t, err)
		files := filesys.MakeFsInMemory()
		require.NoError(t, files.WriteFile("chart.yaml", text))
		require.NoError(t, files.WriteFile("kustomization.yaml", settings))
		built, err := krusty.MakeKustomizer(&krusty.Options{PluginConfig: krusty.MakeDefaultOptions().PluginConfig}).Run(files, ".")
		if err != nil {
			return nil, err
		}
		text, err = built.AsYaml()
		require.NoError(t, err)
	}
	return slices.Concat(templated[:crds], documentsIn(t, text)), nil
}

func TestPostRenderStrategies(t *testing.T) {
	const patch = `postRenderers: [{kustomize: {patches: [{target: {name: ".*"}, patch: '{kind: any, metadata: {name: any, labels: {patched: "yes"}}}'}]}}]`
	dir, sluice := ownChart(t), rendertest.Start(t)
	for strategy, hooks := range map[string]bool{"combined": true, "separate": true, "nohooks": false} {
		run := renderChart(t, sluice, dir, patch, "postRenderStrategy: "+strategy, "commonMetadata: {labels: {common: label}}")
		require.Empty(t, run.Error)
		for _, object := range run.Objects {
			_, isHook := object.GetAnnotations()[helmspec.HookAnnotation]
			isCRD := object.GetKind() == "CustomResourceDefinition"
			seen := !isCRD && (hooks || !isHook)
			require.Equal(t, []bool{seen, seen, seen || isCRD}, hasLabels(object, "patched", "common", "helm.toolkit.fluxcd.io/name"), "%s: %s", strategy, kubeobj.NameOf(object))
		}
	}
}

func hasLabels(object *unstructured.Unstructured, keys ...string) (has []bool) {
	for _, key := range keys {
		has = append(has, object.GetLabels()[key] != "")
	}
	return has
}
