package preview_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/internal/preview"
	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
	"github.com/sluice-gitops/sluice/test/kit/chartrepo"
	"github.com/sluice-gitops/sluice/test/kit/registry"
	"github.com/sluice-gitops/sluice/test/kit/rendertest"
)

func appChart(version string) chartrepo.Files {
	return chartrepo.New("app", version, chartrepo.Files{"templates/app.yaml": app + "  version: {{ .Chart.Version }}\n"})
}

func release(name, spec string, args ...any) string {
	return object("helm.toolkit.fluxcd.io/v2", "HelmRelease", name, "spec: {"+fmt.Sprintf(spec, args...)+"}")
}

func fromRepository(name, version string) string {
	return release(name, "chart: {spec: {chart: app, version: %q, sourceRef: {kind: HelmRepository, name: charts}}}", version)
}

func renderCharts(t *testing.T, offline bool, objects ...string) []*provenance.Run {
	t.Helper()
	root := folderWith(t, "all.yaml", strings.Join(objects, "\n---\n"))
	runs, err := rendertest.Start(t).Render(t.Context(), preview.Options{Root: root, Path: ".", Charts: true, Offline: offline})
	require.NoError(t, err)
	require.Empty(t, runs[0].Error)
	return runs[1:]
}

func requireVersion(t *testing.T, run *provenance.Run, version string) {
	t.Helper()
	require.Empty(t, run.Error)
	rendered, _ := jsondoc.ValueAt(run.Objects[0].Object, "/data/version")
	require.Equal(t, version, rendered)
}

func TestChartsFromARepository(t *testing.T) {
	charts := chartrepo.Start(chartrepo.Options{Username: "reader", Password: "opensesame"})
	t.Cleanup(charts.Close)
	for _, version := range []string{"1.0.0", "1.2.0", "2.0.0"} {
		require.NoError(t, charts.Add(appChart(version)))
	}
	repository := source("HelmRepository", "charts", "url: %q, secretRef: {name: login}", charts.URL)
	login := object("v1", "Secret", "login", "stringData: {username: reader, password: opensesame}")

	t.Run("each release has its version, and one that is missing fails alone", func(t *testing.T) {
		runs := renderCharts(t, false, repository, login, fromRepository("a", "1.x"), fromRepository("b", "3.x"), fromRepository("c", ">=1.1 <2"),
			source("HelmChart", "latest", "chart: app, sourceRef: {kind: HelmRepository, name: charts}"), release("d", "chartRef: {kind: HelmChart, name: latest}"))
		requireVersion(t, runs[0], "1.2.0")
		for _, part := range []string{"all.yaml:", "HelmRepository/team/charts", "app", "3.x", "2.0.0"} {
			require.Contains(t, runs[1].Error, part)
		}
		requireVersion(t, runs[2], "1.2.0")
		requireVersion(t, runs[3], "2.0.0")
	})
	t.Run("credentials that the tree lacks are named", func(t *testing.T) {
		require.Contains(t, renderCharts(t, false, repository, fromRepository("a", "*"))[0].Error, "it was tried without the Secret team/login")
	})
	t.Run("offline, the release is skipped", func(t *testing.T) {
		before := charts.Requests("")
		run := renderCharts(t, true, repository, login, fromRepository("a", "*"))[0]
		require.True(t, run.Skipped)
		require.Equal(t, stages.RunSkipped, run.Notes[0].Code)
		require.Equal(t, before, charts.Requests(""))
	})
}

func TestChartsFromARegistry(t *testing.T) {
	charts := registry.Start(registry.Options{})
	t.Cleanup(charts.Close)
	digest, err := chartrepo.Push(t.Context(), charts, "charts", appChart("1.0.0"))
	require.NoError(t, err)
	runs := renderCharts(t, false,
		source("HelmRepository", "charts", "type: oci, insecure: true, url: %q", charts.Repository("charts")), fromRepository("a", "1.x"),
		source("OCIRepository", "app", "insecure: true, url: %q, ref: {semver: 1.x}", charts.Repository("charts/app")), release("b", "chartRef: {kind: OCIRepository, name: app}"))
	requireVersion(t, runs[0], "1.0.0")
	requireVersion(t, runs[1], "1.0.0+"+digest[len("sha256:"):][:12])
}

func TestChartRendersAnotherRelease(t *testing.T) {
	charts := chartrepo.Start(chartrepo.Options{})
	t.Cleanup(charts.Close)
	inner := strings.Replace(fromRepository("inner", "1.0.0"), ", namespace: team", "", 1)
	require.NoError(t, charts.Add(appChart("1.0.0")))
	require.NoError(t, charts.Add(chartrepo.New("app", "2.0.0", chartrepo.Files{"templates/inner.yaml": strings.ReplaceAll(inner, "}}", "} }")})))
	runs := renderCharts(t, false, source("HelmRepository", "charts", "url: %q", charts.URL), fromRepository("outer", "2.0.0"))
	require.Equal(t, "HelmRelease/team/inner", runs[1].Label())
	require.Same(t, runs[0], runs[1].Parent)
	requireVersion(t, runs[1], "1.0.0")
}

func TestReleasesOfOneChartDoNotSeeEachOthersEdits(t *testing.T) {
	charts := chartrepo.Start(chartrepo.Options{})
	t.Cleanup(charts.Close)
	require.NoError(t, charts.Add(chartrepo.Files{
		"Chart.yaml":                        "{apiVersion: v2, name: app, version: 1.0.0, keywords: [b, a], dependencies: [{name: sub, version: 1.0.0, alias: extra, condition: extra.enabled}]}",
		"values.yaml":                       "{seen: {}, extra: {enabled: true}}",
		"values.schema.json":                `{"properties": {"size": {"type": "integer"}}}`,
		"templates/app.yaml":                app + `  version: {{ $_ := set .Values.seen .Release.Name 1 }}{{ keys .Values.seen | join "," }} {{ first .Chart.Keywords }}{{ $_ := sortAlpha .Chart.Keywords }}`,
		"charts/sub/Chart.yaml":             "{apiVersion: v2, name: sub, version: 1.0.0}",
		"charts/sub/templates/service.yaml": "{apiVersion: v1, kind: Service, metadata: {name: {{ .Chart.Name }} }}",
	}))
	objects := []string{source("HelmRepository", "charts", "url: %q", charts.URL)}
	values := []string{"{extra: {enabled: false}}", "{}", "{size: large}"}
	for i := range 12 {
		objects = append(objects, release(fmt.Sprintf("r%02d", i), "chart: {spec: {chart: app, sourceRef: {kind: HelmRepository, name: charts}}}, values: %s", values[i%3]))
	}
	runs := renderCharts(t, false, objects...)
	require.Len(t, runs, 12)
	for i, run := range runs {
		if i%3 == 2 {
			require.Contains(t, run.Error, "values.schema.json refuses the value size")
			continue
		}
		requireVersion(t, run, fmt.Sprintf("r%02d b", i))
		require.Len(t, run.Objects, 1+i%3, "the subchart's object is there only where it is enabled")
	}
}
