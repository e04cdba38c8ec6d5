package cli

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/test/kit/chartrepo"
	"github.com/sluice-gitops/sluice/test/kit/gitserver"
	"github.com/sluice-gitops/sluice/test/kit/treegen"
)

func TestFetchesAreCachedBetweenCalls(t *testing.T) {
	object := func(name string) string { return "{apiVersion: v1, kind: ConfigMap, metadata: {name: " + name + "}}" }
	git, err := gitserver.Start(gitserver.Options{})
	require.NoError(t, err)
	defer git.Close()
	repository, err := git.Create("app")
	require.NoError(t, err)
	push := func(name string) {
		_, err := repository.Commit(gitserver.Change{Files: map[string]string{
			"app/a.yaml": object("source-" + name), "base/a.yaml": object("base-" + name), "base/kustomization.yaml": "resources: [a.yaml]",
		}})
		require.NoError(t, err)
	}
	// The file's content changes with each request, so only the cache can repeat it.
	var requests, version atomic.Int64
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("ETag", fmt.Sprintf(`"%d"`, version.Load()))
		fmt.Fprint(w, object(fmt.Sprint("file-", requests.Add(1))))
	}))
	defer web.Close()
	dir := t.TempDir()
	require.NoError(t, treegen.Tree{
		"kustomization.yaml": fmt.Sprintf("resources: [flux.yaml, '%s//base?ref=main', '%s/a.yaml']", repository.URL, web.URL),
		"flux.yaml": `{apiVersion: source.toolkit.fluxcd.io/v1, kind: GitRepository, metadata: {name: app}, spec: {url: '` + repository.URL + `', ref: {branch: main}}}
---
{apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, metadata: {name: app}, spec: {path: app, sourceRef: {kind: GitRepository, name: app}}}`,
	}.Write(dir))
	cache := filepath.Join(t.TempDir(), "cache")
	render := func(cacheDir string) string {
		output, status := runIn(t, dir, nil, "sluice", "render", ".", "--cache-dir", cacheDir)
		require.Zero(t, status, output)
		return output
	}

	push("one")
	first := render(cache)
	downloads := git.Downloads()
	require.Contains(t, first, "source-one")
	require.Equal(t, first, render(cache))
	require.Equal(t, downloads, git.Downloads())
	folder, err := os.Stat(cache)
	require.NoError(t, err)
	require.Equal(t, os.FileMode(0o700), folder.Mode().Perm())

	require.NotContains(t, render(""), "file-1\n")
	require.Greater(t, git.Downloads(), downloads)

	push("two")
	version.Add(1)
	moved := render(cache)
	require.Contains(t, moved, "source-two")
	require.Contains(t, moved, "base-two")
	require.NotContains(t, moved, "file-1\n")
}

func TestChartsAreCachedBetweenCalls(t *testing.T) {
	charts := chartrepo.Start(chartrepo.Options{})
	defer charts.Close()
	publish := func(version string) {
		require.NoError(t, charts.Add(chartrepo.New("web", version, chartrepo.Files{"templates/a.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: v" + version + "}}"})))
	}
	dir := t.TempDir()
	require.NoError(t, treegen.Tree{"flux.yaml": `{apiVersion: source.toolkit.fluxcd.io/v1, kind: HelmRepository, metadata: {name: charts}, spec: {url: '` + charts.URL + `'}}
---
{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: {name: web}, spec: {interval: 1h, chart: {spec: {chart: web, sourceRef: {kind: HelmRepository, name: charts}}}}}`}.Write(dir))
	cache := t.TempDir()
	render := func() string {
		output, status := runIn(t, dir, nil, "sluice", "render", ".", "--charts", "--cache-dir", cache)
		require.Zero(t, status, output)
		return output
	}

	publish("1.0.0")
	first := render()
	require.Contains(t, first, "name: v1.0.0")
	require.Equal(t, first, render())
	require.Equal(t, 1, charts.Requests(".tgz"))

	publish("1.1.0")
	require.Contains(t, render(), "name: v1.1.0")
}
