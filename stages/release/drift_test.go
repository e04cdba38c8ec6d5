package release_test

import (
	"strings"
	"testing"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/sluice-gitops/sluice/stages/kit/helmspec"
	"github.com/sluice-gitops/sluice/test/kit/chartrepo"
)

func TestDrift(t *testing.T) {
	w := newWorld(t, appChart("1.0.0", chartrepo.Files{
		"templates/secret.yaml": "{apiVersion: v1, kind: Secret, metadata: {name: app}, stringData: {password: correct-horse}}",
	}), "{values: {extra: [deleted, excluded]}, driftDetection: {mode: warn, ignore: [{paths: [/data/revision], target: {kind: ConfigMap}}]}}")
	require.Equal(t, "False NoDriftDetected", w.did(w.run(), atInterval, installed).condition("Drifted"))
	random, secret := w.config("app").Data["random"], &corev1.Secret{ObjectMeta: w.meta("app")}

	w.patch(w.config("app"), "data: {greeting: edited, random: edited, revision: ignored}")
	w.patch(w.config("excluded"), "metadata: {annotations: {helm.toolkit.fluxcd.io/driftDetection: disabled}, labels: {helm.toolkit.fluxcd.io/name: edited}}")
	w.patch(secret, "stringData: {password: battery-staple}")
	require.NoError(t, plane.Client.Delete(t.Context(), w.config("deleted")))

	o := w.did(w.run(), atInterval, helmv2.DriftDetectedReason)
	require.Zero(t, o.writes)
	require.Equal(t, []string{"True InstallSucceeded", "True DriftDetected"}, []string{o.condition("Ready"), o.condition("Drifted")})
	require.Equal(t, strings.ReplaceAll(`Cluster state of release NS/app.v1 has drifted from the desired state:
Secret/NS/app changed (0 additions, 1 changes, 0 removals)
ConfigMap/NS/app changed (0 additions, 2 changes, 0 removals)
ConfigMap/NS/deleted removed
ConfigMap/NS/excluded excluded`, "NS", w.namespace), o.Actions[0].Message)

	w.edit("driftDetection: {mode: enabled}")
	o = w.did(w.run(), atInterval, helmv2.DriftDetectedReason, "DriftCorrected")
	require.Equal(t, []string{"ConfigMap/app configured", "ConfigMap/deleted created", "Secret/app configured"}, o.changes())
	require.Equal(t, map[string]string{"greeting": "hello", "random": random, "revision": "ignored"}, w.config("app").Data)
	require.True(t, w.exists(secret))
	require.Equal(t, "correct-horse", string(secret.Data["password"]))
	require.Equal(t, []string{"1 deployed"}, w.did(w.run(), atInterval).history())

	w.patch(secret, "{immutable: true, stringData: {password: battery-staple}}")
	o = w.did(w.run(), helmspec.NextRetry)
	require.Regexp(t, `unable to determine cluster state: Secret/.*/app dry-run failed.*immutable`, o.err)

	w.edit("driftDetection: null")
	require.Empty(t, w.did(w.run(), atInterval).condition("Drifted"))
}

func TestAChartsKustomizationDoesNotDriftByItsSpelling(t *testing.T) {
	w := newWorld(t, appChart("1.0.0", chartrepo.Files{"templates/apps.yaml": `{apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, metadata: {name: apps},
  spec: {interval: 10m, prune: true, suspend: false, sourceRef: {kind: GitRepository, name: repo}}}`}), "{driftDetection: {mode: warn}, install: {disableWait: true}}")
	require.Equal(t, "False NoDriftDetected", w.did(w.run(), atInterval, installed).condition("Drifted"))
}
