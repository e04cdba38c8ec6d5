package kustomize

import (
	"testing"

	"github.com/stretchr/testify/require"
	"sigs.k8s.io/kustomize/api/provider"
	"sigs.k8s.io/kustomize/api/resmap"
	"sigs.k8s.io/kustomize/api/types"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/schemalock"
)

const (
	benchDeployment = `apiVersion: apps/v1
kind: Deployment
metadata: {name: web, labels: {app: web}}
spec:
  replicas: 1
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: web, image: "example.com/web:1.0"}]}
`
	benchJSONPatch = "- {op: replace, path: /spec/replicas, value: 2}"
	benchMerge     = "{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {replicas: 2}}"
	benchRoot      = "resources: [../../base]\npatches:\n- patch: '" + benchMerge + "'\n- target: {kind: Deployment}\n  patch: '" + benchJSONPatch + "'\n"
)

// BenchmarkShortcuts compares each shortcut with the kustomize code that it replaces.
func BenchmarkShortcuts(b *testing.B) {
	defer schemalock.Share()()
	r := &Render{factory: resmap.NewFactory(provider.NewDefaultDepProvider().GetResourceFactory())}
	deployments, err := r.parse(benchDeployment)
	require.NoError(b, err)
	run := func(name string, work func() error) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				require.NoError(b, work())
			}
		})
	}
	apply := func(transformer resmap.Transformer) error {
		return transformTogether(transformer, &object{res: deployments[0].DeepCopy()})
	}

	for _, use := range []*stages.PatchUse{{Type: stages.JSON6902, Text: benchJSONPatch}, {Type: stages.StrategicMerge, Text: benchMerge}} {
		request := patchRequest{kind: patchTransformer}
		if use.Type == stages.JSON6902 {
			request.Target = &types.Selector{}
		}
		documents, _ := r.parse(use.Text) // a JSON patch has none
		require.NotNil(b, request.shortcut(use, documents))
		run(string(use.Type)+"/shortcut", func() error { return apply(request.shortcut(use, documents)) })
		run(string(use.Type)+"/library", func() error {
			transformer, _, err := r.newTransformer(&level{}, request.config(use.Text))
			if err != nil {
				return err
			}
			return apply(transformer)
		})
	}

	root := []byte(benchRoot)
	require.True(b, decodeStrict(&types.Kustomization{}, root))
	run("root/shortcut", func() error {
		decodeStrict(&types.Kustomization{}, root)
		return nil
	})
	run("root/library", func() error {
		if err := decodeAsFlux(&types.Kustomization{}, root); err != nil {
			return err
		}
		return new(types.Kustomization).Unmarshal(root) // to find unknown keys
	})
}
