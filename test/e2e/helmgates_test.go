package e2e

import (
	"testing"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/test/kit/chartrepo"
	"github.com/sluice-gitops/sluice/test/kit/registry"
)

func TestHelmControllersFeatureGates(t *testing.T) {
	t.Parallel()
	own := ownCluster(t)
	own.run(t, "install")
	own.serve(t, "--data-dir", own.dataDir, "--helm", "--concurrent=1", "--feature-gates=UseHelm3Defaults=true,DefaultToRetryOnFailure=true,DisableChartDigestTracking=true")
	team := newTeam(t, own, nil)
	images := registry.Start(registry.Options{})
	t.Cleanup(images.Close)
	push := func(values string) {
		_, err := chartrepo.Push(t.Context(), images, "charts", shop("1.0.0", chartrepo.Files{"values.yaml": values}))
		must(t, err)
	}
	push("{word: first, key: other}")
	team.create("{apiVersion: source.toolkit.fluxcd.io/v1, kind: OCIRepository, metadata: {name: chart, namespace: NS}, spec: {interval: 1h, insecure: true, ref: {tag: 1.0.0}, url: '" + images.Repository("charts/shop") + "'}}")
	team.create("{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: {name: app, namespace: NS}, spec: {interval: 1h, chartRef: {kind: OCIRepository, name: chart}}}")
	app := team.awaitRelease("app", 1)
	team.wantConfigMaps("app=1.0.0 first")
	live := team.configMap("app")
	require.True(t, team.exists(live))
	require.EqualValues(t, "Update", live.ManagedFields[0].Operation, "Helm 3 applies on the client's side")

	t.Log("a tag that is pushed again is no upgrade")
	tracked := app.Status.LastAttemptedRevisionDigest
	push("{word: second, key: other}")
	team.request(&sourcev1.OCIRepository{ObjectMeta: team.named("chart")})
	team.await(app, func() bool { return app.Status.LastAttemptedRevisionDigest != tracked })
	team.wantHistory("app", "deployed shop-1.0.0")

	t.Log("a failed upgrade waits for its retry, and does not stall")
	team.patch(app, "spec: {values: {key: 'not a key'}}")
	team.awaitReleaseFailure("app", helmv2.UpgradeFailedReason, "not a key")
	team.await(app, func() bool {
		return condition(app.Status.Conditions, meta.ReconcilingCondition).Message == "retrying after 5m0s"
	})
	require.False(t, isTrue(app.Status.Conditions, meta.StalledCondition))
}
