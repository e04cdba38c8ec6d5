package e2e

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/stretchr/testify/require"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice-gitops/sluice/test/kit/chartrepo"
	"github.com/sluice-gitops/sluice/test/kit/registry"
)

const chartLogin = "{apiVersion: v1, kind: Secret, metadata: {name: charts, namespace: NS}, stringData: {username: reader, password: chart-password}}"

func sizedChart(name, version, size string) chartrepo.Files {
	return chartrepo.New(name, version, chartrepo.Files{"values.yaml": "size: " + size + "\n", "large.yaml": "size: large\n"})
}

// privateCharts starts a repository, whose login is in the team's Secret "charts".
func (e *team) privateCharts(charts ...chartrepo.Files) *chartrepo.Repository {
	e.t.Helper()
	server := chartrepo.Start(chartrepo.Options{Username: "reader", Password: "chart-password"})
	e.t.Cleanup(server.Close)
	for _, files := range charts {
		must(e.t, server.Add(files))
	}
	e.create(chartLogin)
	return server
}

func (e *team) createHelmRepository(spec string) *sourcev1.HelmRepository {
	e.t.Helper()
	e.create("{apiVersion: source.toolkit.fluxcd.io/v1, kind: HelmRepository, metadata: {name: charts, namespace: NS}, spec: {interval: 1h, " + spec + "}}")
	return &sourcev1.HelmRepository{ObjectMeta: e.named("charts")}
}

func (e *team) createHelmChart(spec string) *sourcev1.HelmChart {
	e.t.Helper()
	e.create("{apiVersion: source.toolkit.fluxcd.io/v1, kind: HelmChart, metadata: {name: shop, namespace: NS}, spec: {interval: 1h, " + spec + "}}")
	return &sourcev1.HelmChart{ObjectMeta: e.named("shop")}
}

// awaitChart waits for a version as helm-controller does, and loads it as that does: by URL and digest.
func (e *team) awaitChart(object *sourcev1.HelmChart, version string) *chart.Chart {
	e.t.Helper()
	e.await(object, func() bool {
		status := object.Status
		return status.ObservedGeneration == object.Generation && isTrue(status.Conditions, meta.ReadyCondition) && status.Artifact.HasRevision(version)
	})
	status, packed := send(e.t, http.MethodGet, object.Status.Artifact.URL, "", nil)
	require.Equal(e.t, http.StatusOK, status)
	require.Equal(e.t, object.Status.Artifact.Digest, fmt.Sprintf("sha256:%x", sha256.Sum256(packed)))
	loaded, err := loader.LoadArchive(bytes.NewReader(packed))
	must(e.t, err)
	require.Equal(e.t, version, loaded.Metadata.Version)
	return loaded
}

// awaitChartFailure waits for a condition that is True, with the reason that Ready has too.
func (e *team) awaitChartFailure(object *sourcev1.HelmChart, kind, reason, text string) {
	e.t.Helper()
	e.await(object, func() bool {
		failure, ready := condition(object.Status.Conditions, kind), condition(object.Status.Conditions, meta.ReadyCondition)
		return failure.Status == metav1.ConditionTrue && failure.Reason == reason && ready.Reason == reason && strings.Contains(ready.Message, text)
	})
}

func TestChartFromAHelmRepository(t *testing.T) {
	team := newTeam(t, shared, nil)
	server := team.privateCharts(sizedChart("shop", "1.0.0", "small"))
	shop := team.createHelmChart("chart: shop, version: 1.x, sourceRef: {kind: HelmRepository, name: charts}")
	team.awaitChartFailure(shop, sourcev1.FetchFailedCondition, "SourceUnavailable", "HelmRepository 'charts' not found")
	team.flux("create", "source", "helm", "charts", "--url", server.URL, "--secret-ref", "charts", "--interval", "1h")
	require.Equal(t, "small", team.awaitChart(shop, "1.0.0").Values["size"])
	team.wantEvents("HelmRepository", "charts", `info NewArtifact stored fetched index of size \d+B from '`+server.URL+`'`)
	team.wantEvents("HelmChart", "shop", "error SourceUnavailable", "info ChartPullSucceeded pulled 'shop' chart with version '1.0.0'")
	require.Regexp(t, `charts\s+sha256:\w+\s+False\s+True\s+stored artifact: revision`, team.flux("get", "sources", "helm"))
	require.Regexp(t, `shop\s+1.0.0\s+False\s+True\s+pulled 'shop' chart`, team.flux("get", "sources", "chart"))
	require.Regexp(t, `shop\s.*1\.0\.0`, team.run(t, "log", "--data-dir", team.dataDir, "--kind", "HelmChart", "-k", team.namespace+"/shop"))

	repository := &sourcev1.HelmRepository{ObjectMeta: team.named("charts")}
	team.exists(repository)
	_, index := send(t, http.MethodGet, repository.Status.URL, "", nil)
	require.Equal(t, repository.Status.Artifact.Digest, fmt.Sprintf("sha256:%x", sha256.Sum256(index)))
	require.Equal(t, repository.Status.Artifact.Revision, shop.Status.ObservedSourceArtifactRevision)
	require.Equal(t, "shop", shop.Status.ObservedChartName)

	t.Log("a new version in the index reaches the chart")
	must(t, server.Add(sizedChart("shop", "1.1.0", "medium")))
	team.flux("reconcile", "source", "helm", "charts")
	team.awaitChart(shop, "1.1.0")
	require.Contains(t, team.flux("reconcile", "source", "chart", "shop"), "fetched revision 1.1.0")
	require.Equal(t, 2, server.Requests(".tgz"))

	t.Log("a missing version stalls it, keeps its artifact, and is mended by the index")
	team.patch(shop, "spec: {version: 2.0.0}")
	team.awaitChartFailure(shop, meta.StalledCondition, "InvalidChartReference", `has no version that matches "2.0.0"; nearest: 1.0.0, 1.1.0`)
	require.Equal(t, "size: medium\n", download(t, shop.Status.Artifact)["shop/values.yaml"])
	must(t, server.Add(sizedChart("shop", "2.0.0", "small")))
	team.request(repository)
	team.awaitChart(shop, "2.0.0")

	team.patch(shop, "spec: {valuesFiles: [large.yaml, absent.yaml]}")
	team.awaitChartFailure(shop, sourcev1.BuildFailedCondition, "ValuesFilesError", "absent.yaml")
	team.patch(shop, "spec: {ignoreMissingValuesFiles: true}")
	require.Equal(t, "large", team.awaitChart(shop, "2.0.0+4").Values["size"])
	require.Equal(t, []string{"large.yaml"}, shop.Status.ObservedValuesFiles)
	require.Equal(t, "packaged 'shop' chart with version '2.0.0+4' and merged values files [large.yaml]", condition(shop.Status.Conditions, meta.ReadyCondition).Message)
	require.Len(t, shop.Status.Conditions, 2, "Ready and ArtifactInStorage")

	t.Log("a change of the Secret is noticed")
	team.patch(&corev1.Secret{ObjectMeta: team.named("charts")}, "stringData: {password: wrong}")
	team.await(repository, func() bool {
		return condition(repository.Status.Conditions, meta.ReadyCondition).Reason == sourcev1.AuthenticationFailedReason
	})
	require.Equal(t, "large", team.awaitChart(shop, "2.0.0+4").Values["size"], "from the last good index")
}

func TestChartFromARegistry(t *testing.T) {
	team, images := newTeam(t, shared, nil), registry.Start(registry.Options{Username: "reader", Password: "chart-password"})
	t.Cleanup(images.Close)
	digest, err := chartrepo.Push(t.Context(), images, "charts", sizedChart("shop", "1.0.0", "small"))
	must(t, err)
	team.create(chartLogin)
	repository := team.createHelmRepository(fmt.Sprintf("type: oci, insecure: true, secretRef: {name: charts}, url: %q", images.Repository("elsewhere")))
	shop := team.createHelmChart("chart: shop, sourceRef: {kind: HelmRepository, name: charts}")
	team.awaitChartFailure(shop, sourcev1.FetchFailedCondition, "ChartPullError", "/elsewhere/shop")
	team.patch(repository, fmt.Sprintf("spec: {url: %q}", images.Repository("charts")))
	team.awaitChart(shop, "1.0.0")

	t.Log("the repository is static, and healthy to a Kustomization that waits for it")
	team.push(files{"app/a.yaml": configMap("a", "1")})
	team.create(kustomization("app", "healthChecks: [{apiVersion: source.toolkit.fluxcd.io/v1, kind: HelmRepository, name: charts, namespace: NS}]"))
	team.awaitReady("app")
	team.exists(repository)
	require.Zero(t, repository.Status)

	key, err := registry.NewKey(t.Context(), t.TempDir())
	must(t, err)
	must(t, team.Client.Create(t.Context(), &corev1.Secret{ObjectMeta: team.named("keys"), StringData: map[string]string{"cosign.pub": key.Public}}))
	team.patch(shop, "spec: {verify: {provider: cosign, secretRef: {name: keys}}}")
	team.awaitChartFailure(shop, sourcev1.BuildFailedCondition, "ChartVerificationError", "no trusted key")
	require.Equal(t, metav1.ConditionFalse, condition(shop.Status.Conditions, sourcev1.SourceVerifiedCondition).Status)
	must(t, images.Sign(t.Context(), "charts/shop@"+digest, key, registry.Bundle))
	team.request(shop)
	team.awaitChart(shop, "1.0.0")
	require.True(t, isTrue(shop.Status.Conditions, sourcev1.SourceVerifiedCondition))

	t.Log("a change of the repository's Secret reaches the chart")
	team.patch(&corev1.Secret{ObjectMeta: team.named("charts")}, "stringData: {password: wrong}")
	team.awaitChartFailure(shop, sourcev1.FetchFailedCondition, sourcev1.AuthenticationFailedReason, "401")
}

func TestChartFromGit(t *testing.T) {
	team := newTeam(t, shared, nil)
	server := team.privateCharts(sizedChart("db", "1.0.0", "small"))
	team.createHelmRepository(fmt.Sprintf("url: %q, secretRef: {name: charts}", server.URL))
	team.push(files{
		"shop/Chart.yaml":  fmt.Sprintf("{apiVersion: v2, name: shop, version: 1.0.0, dependencies: [{name: db, version: 1.x, repository: %q}]}", server.URL),
		"shop/values.yaml": "size: small",
	})
	shop := team.createHelmChart("chart: ./shop, sourceRef: {kind: GitRepository, name: repo}")
	require.Equal(t, "db", team.awaitChart(shop, "1.0.0").Dependencies()[0].Name())

	t.Log("a commit with no new version changes the chart only with the strategy Revision")
	team.push(files{"shop/values.yaml": "size: large"})
	team.await(shop, func() bool { return shop.Status.ObservedSourceArtifactRevision == team.revision })
	require.Equal(t, "small", team.awaitChart(shop, "1.0.0").Values["size"])
	team.patch(shop, "spec: {reconcileStrategy: Revision}")
	require.Equal(t, "large", team.awaitChart(shop, "1.0.0+"+strings.TrimPrefix(team.revision, "main@sha1:")[:12]).Values["size"])
	require.Equal(t, 1, server.Requests(".tgz"))

	wantReachComplete(t, team, "source", "source.details", "source.lastchart", "archive", "earlier")
}

// As after a move from Flux, the status names an artifact that the log has never had.
func TestSuspendedChartIsFetchedAtItsVersion(t *testing.T) {
	team := newTeam(t, shared, nil)
	server := team.privateCharts(sizedChart("shop", "1.0.0", "small"), sizedChart("shop", "2.0.0", "small"))
	team.createHelmRepository(fmt.Sprintf("suspend: true, url: %q, secretRef: {name: charts}", server.URL))
	shop := team.createHelmChart("suspend: true, chart: shop, valuesFiles: [large.yaml], sourceRef: {kind: HelmRepository, name: charts}")
	team.patchStatus(shop, fmt.Sprintf(`status: {observedChartName: shop, artifact:
  {revision: 1.0.0+7, digest: "sha256:%064d", path: shop.tgz, url: "http://127.0.0.1:0/shop.tgz", lastUpdateTime: "2026-01-01T00:00:00Z"}}`, 0))
	team.request(shop)
	require.Equal(t, "large", team.awaitChart(shop, "1.0.0+7").Values["size"])
}
