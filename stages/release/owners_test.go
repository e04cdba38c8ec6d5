package release_test

import (
	"testing"

	"github.com/stretchr/testify/require"
)

// The runs here have no clearance, so all that they know of other owners is in the cluster.
func TestHelmLeavesWhatOthersOwn(t *testing.T) {
	for name, drop := range map[string]func(*world){
		"an upgrade": func(w *world) {
			w.edit("values: {extra: []}")
			w.did(w.run(), atInterval, upgraded)
		},
		"an uninstall": func(w *world) { w.apply(w.finalization()) },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, appChart("1.0.0", nil), "values: {extra: [annotated, applied, listed, mislabelled, own]}")
			w.did(w.run(), atInterval, installed)
			own := func(manifest, object string) {
				owner := w.parse(manifest)
				require.NoError(t, plane.Client.Create(t.Context(), owner))
				owner.Object["status"] = map[string]any{"inventory": map[string]any{"entries": []any{
					map[string]any{"id": w.namespace + "_" + object + "__ConfigMap", "v": "v1"},
				}}}
				require.NoError(t, plane.Client.Status().Update(t.Context(), owner))
			}
			own(`{apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, metadata: {name: raw, namespace: NAMESPACE},
  spec: {interval: 1h, prune: true, sourceRef: {kind: GitRepository, name: repo}}}`, "applied")
			own(`{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: {name: other, namespace: NAMESPACE},
  spec: {interval: 1h, chartRef: {kind: HelmChart, name: app}}}`, "listed")
			w.patch(w.config("annotated"), "metadata: {annotations: {meta.helm.sh/release-name: by-hand}}")
			for _, object := range []string{"applied", "mislabelled"} {
				w.patch(w.config(object), "metadata: {labels: {kustomize.toolkit.fluxcd.io/name: raw, kustomize.toolkit.fluxcd.io/namespace: NAMESPACE}}")
			}

			drop(w)
			require.Nil(t, w.config("own"))
			require.Nil(t, w.config("mislabelled"))
			for object, release := range map[string]string{"annotated": "by-hand", "applied": "", "listed": "other"} {
				require.NotNil(t, w.config(object), object)
				require.Equal(t, release, w.config(object).Annotations["meta.helm.sh/release-name"], object)
			}
		})
	}
}
