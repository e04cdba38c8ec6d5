package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/test/kit/fetchtest"
)

func TestSuspendedSourcesKeepTheirArtifacts(t *testing.T) {
	t.Parallel()
	own := ownCluster(t)
	own.run(t, "install")
	team := newTeam(t, own, nil)
	team.create("{apiVersion: v1, kind: Namespace, metadata: {name: flux-system}}")
	lease := team.leadAsFlux("flux-system", "source-controller")
	suspended := func(kind, name, spec string) {
		team.create(fmt.Sprintf("{apiVersion: source.toolkit.fluxcd.io/v1, kind: %s, metadata: {name: %s, namespace: NS}, spec: {interval: 1h, suspend: true, %s}}", kind, name, spec))
	}
	suspended("Bucket", "bucket", "bucketName: app, endpoint: '127.0.0.1:1'")
	suspended("HelmChart", "built", "chart: ./chart, sourceRef: {kind: Bucket, name: bucket}")
	charts := team.serveCharts(shop("1.0.0", nil))
	repository := &sourcev1.HelmRepository{ObjectMeta: team.named("charts")}
	team.patch(repository, "spec: {suspend: true}")
	_, index := send(t, http.MethodGet, charts.URL+"/index.yaml", "", nil)
	must(t, charts.Add(shop("1.1.0", nil)))
	packaged, err := shop("3.0.0", nil).Package()
	must(t, err)
	bucket := &sourcev1.Bucket{ObjectMeta: team.named("bucket")}
	ofFlux := []*httptest.Server{
		team.showArtifact(bucket, "sha256:01", fetchtest.Archive(t, fetchtest.File("app/a.yaml", team.expand(configMap("a", "1")))), ""),
		team.showArtifact(&sourcev1.HelmChart{ObjectMeta: team.named("built")}, "3.0.0", string(packaged), "observedChartName: shop,"),
		team.showArtifact(repository, "sha256:02", string(index), ""),
	}
	team.create(strings.Replace(kustomization("app"), "GitRepository, name: repo", "Bucket, name: bucket", 1))
	team.create(helmRelease("indexed"))
	team.create("{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: {name: built, namespace: NS}, spec: {interval: 1h, chartRef: {kind: HelmChart, name: built}}}")

	before := team.resourceVersion(bucket)
	own.serve(t, "--data-dir", own.dataDir, "--helm", "--storage-addr", "127.0.0.1:0")
	for _, source := range []string{"Bucket/NS/bucket", "HelmChart/NS/built", "HelmRepository/NS/charts"} {
		require.Contains(t, own.awaitLogged(t, team.expand(`"source":"`+source)), "has the artifact of a suspended source")
	}
	require.Equal(t, before, team.resourceVersion(bucket), "the source is still Flux's")
	for _, server := range ofFlux {
		server.Close()
	}
	team.remove(lease)

	team.revision = "sha256:01"
	team.awaitReady("app")
	team.awaitRelease("indexed", 1)
	team.awaitRelease("built", 1)
	team.wantConfigMaps("a=1", "built=3.0.0 default", "indexed=1.0.0 default")
	require.True(t, team.exists(bucket))
	require.Equal(t, files{"app/a.yaml": team.expand(configMap("a", "1"))}, download(t, bucket.Status.Artifact))
}
