package fetch_test

import (
	"archive/tar"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
	"github.com/sluice-gitops/sluice/test/kit/chartrepo"
	"github.com/sluice-gitops/sluice/test/kit/loopback"
	"github.com/sluice-gitops/sluice/test/kit/registry"
)

const chartCommit = "main@sha1:0123456789abcdef0123456789abcdef01234567"

// chartIn is the chart at a path of a GitRepository that holds charts, by their folders.
func (f *fetcher) chartIn(t *testing.T, at string, charts map[string]chartrepo.Files) sourcespec.Source {
	t.Helper()
	files := map[string]string{}
	for dir, chart := range charts {
		for name, content := range chart {
			files[path.Join(dir, name)] = content
		}
	}
	from := &filetree.Artifact{Revision: chartCommit, Tree: f.fetch(t, folder(writeFolder(t, files))).digest}
	return sourcespec.Source{Chart: &sourcespec.Chart{Namespace: "team", Spec: sourcev1.HelmChartSpec{Chart: at}, From: from, Generation: 3}}
}

func needing(dependencies ...string) chartrepo.Files {
	chart := shop("1.0.0")
	chart["Chart.yaml"] += "dependencies: [" + strings.Join(dependencies, ", ") + "]\n"
	return chart
}

func TestPackagingAFolderAsHelmDoes(t *testing.T) {
	chart := chartrepo.New("shop", "1.0.0", chartrepo.Files{
		".helmignore": "ci/\n*.bak\n/top.txt\n", "values.yaml": "\ufeffsize: small # a comment\n", "values.schema.json": "{}",
		"templates/a.yaml": "a", "templates/a.yaml.bak": "old", "templates/.hidden": "", "ci/deep/values.yaml": "", "top.txt": "", "files/top.txt": "kept",
		"charts/db/Chart.yaml": "{apiVersion: v2, name: db, version: 2.0.0}", "charts/web-1.0.0.tgz": packaged(t, chartrepo.New("web", "1.0.0", nil)),
	})
	dir := writeFolder(t, chart)
	helm, err := loopback.Command(t.Context(), t.TempDir(), "helm", "package", dir, "--destination", dir)
	require.NoError(t, err)
	require.NoError(t, helm.Run())
	byHelm, err := os.ReadFile(filepath.Join(dir, "shop-1.0.0.tgz"))
	require.NoError(t, err)
	want := newFetcher().fetch(t, tarball(t, string(byHelm))).files
	require.Len(t, want, 8)

	digests := map[string]bool{}
	for _, at := range []string{".", "./charts/store/", "charts/store", "../a", "b", "c"} {
		f := newFetcher()
		got := f.fetch(t, f.chartIn(t, at, map[string]chartrepo.Files{path.Join(".", path.Clean("/"+at)): chart}))
		require.Equal(t, want, got.files, at)
		require.Equal(t, "1.0.0", got.Revision)
		require.Equal(t, sourcespec.ChartDetails{Name: "shop", Packaged: true}, got.details.Chart)
		digests[got.details.Archive] = true
	}
	require.Len(t, digests, 1, "the same files pack to the same bytes")
}

func TestChartPaths(t *testing.T) {
	f, packed := newFetcher(), packaged(t, needing("{name: db, version: 1.x, repository: 'file://../absent'}"))
	tree := map[string]chartrepo.Files{"dist": {"shop.tgz": packed}, "broken": {"Chart.yaml": "name: ["}, "values": chartrepo.New("shop", "1.0.0", chartrepo.Files{"values.yaml": "a: ["})}
	source := f.chartIn(t, "dist/shop.tgz", tree)
	require.Equal(t, packed, f.archiveOf(t, f.fetch(t, source)))

	source.Chart.Spec.ReconcileStrategy = "Revision"
	got := f.fetch(t, source)
	require.Equal(t, "1.0.0+0123456789ab", got.Revision)
	require.Contains(t, got.files["shop/Chart.yaml"], "version: 1.0.0+0123456789ab")

	f.refused(t, f.chartIn(t, "dist", tree), "InvalidChartReference", "chart dist: dist/Chart.yaml does not exist")
	f.refused(t, f.chartIn(t, "broken", tree), "InvalidChartReference", "chart broken: cannot load Chart.yaml")
	f.refused(t, f.chartIn(t, "values", tree), "ChartPackageError", "chart values: cannot load values.yaml")
}

func TestValuesFiles(t *testing.T) {
	chart := chartrepo.New("shop", "1.0.0", chartrepo.Files{
		"values.yaml": "db: {size: small, zone: a}\nports: [1, 2]\n", "prod.yaml": "db: {size: large}\nports: [3]\n", "bad.yaml": "a: [",
	})
	f, server := newFetcher(), startCharts(t, chartrepo.Options{}, chart)
	inGit := f.chartIn(t, "shop", map[string]chartrepo.Files{"shop": chart})
	inGit.Chart.Spec.ReconcileStrategy = "Revision"
	for _, test := range []struct {
		source          sourcespec.Source
		folder, version string
	}{{shopFrom(helmRepository(server.URL), ""), "./", "1.0.0+3"}, {inGit, "shop/", "1.0.0+0123456789ab.3"}} {
		spec, in := &test.source.Chart.Spec, test.folder
		spec.ValuesFiles = []string{in + "values.yaml", in + "absent.yaml", in + "prod.yaml"}
		f.refused(t, test.source, "ValuesFilesError", "spec.valuesFiles[1]: "+in+"absent.yaml")

		spec.IgnoreMissingValuesFiles = true
		got := f.fetch(t, test.source)
		require.Equal(t, test.version, got.Revision)
		require.YAMLEq(t, "{db: {size: large, zone: a}, ports: [3]}", got.files["shop/values.yaml"])
		require.Equal(t, sourcespec.ChartDetails{Name: "shop", Packaged: true, ValuesFiles: []string{in + "values.yaml", in + "prod.yaml"}}, got.details.Chart)
		tree, err := stages.GetTree(t.Context(), f.content, got.digest)
		require.NoError(t, err)
		require.Len(t, tree.ValuesFiles, 2)
		text, err := f.content.Get(t.Context(), tree.ValuesFiles[0].Digest)
		require.NoError(t, err)
		require.Equal(t, chart["values.yaml"], string(text), "as it was before the merge")

		spec.ValuesFiles = []string{in + "prod.yaml"}
		require.YAMLEq(t, chart["prod.yaml"], f.fetch(t, test.source).files["shop/values.yaml"], "values.yaml counts only if it is listed")
		spec.ValuesFiles = []string{in + "bad.yaml"}
		f.refused(t, test.source, "ValuesFilesError", in+"bad.yaml: ")
		spec.ValuesFiles = []string{"./values.yaml"}
		require.Equal(t, chart["values.yaml"], f.fetch(t, test.source).files["shop/values.yaml"], "alone, it is the default")
	}
}

func TestDependencies(t *testing.T) {
	login := chartrepo.Options{Username: "reader", Password: "sesame"}
	server := startCharts(t, login, chartrepo.New("db", "1.0.0", nil), chartrepo.New("db", "1.1.0", nil), chartrepo.New("db", "2.0.0", nil))
	images, f := startRegistry(t, registry.Options{}), newFetcher()
	_, err := chartrepo.Push(t.Context(), images, "charts", chartrepo.New("cache", "3.0.0", nil))
	require.NoError(t, err)
	known := helmRepository(server.URL + "/")
	known.Spec.SecretRef = f.secret("login", map[string]string{"username": "reader", "password": "sesame"})
	building := func(chart chartrepo.Files) sourcespec.Source {
		source := f.chartIn(t, "apps/shop", map[string]chartrepo.Files{"apps/shop": chart, "lib/common": chartrepo.New("common", "0.3.0", nil)})
		source.Chart.Repositories = []sourcespec.HelmRepository{*helmRepository(images.Repository("charts")), *known}
		return source
	}
	subcharts := func(source sourcespec.Source) map[string]string {
		versions := map[string]string{}
		for name, text := range f.fetch(t, source).files {
			if within, isSubchart := strings.CutPrefix(name, "shop/charts/"); isSubchart {
				_, versions[path.Dir(within)], _ = strings.Cut(strings.TrimSpace(text), "\nversion: ")
			}
		}
		return versions
	}
	db := "{name: db, version: 1.x, repository: '" + server.URL + "'}"

	chart := needing(db, "{name: db, alias: reports, version: 2.x, repository: '"+server.URL+"'}", "{name: cache, version: '*', repository: '"+images.Repository("charts")+"'}",
		"{name: common, version: 0.x, repository: 'file://../../lib/common'}", "{name: web, version: 1.x, repository: '"+server.URL+"'}")
	chart["charts/web-1.0.0.tgz"] = packaged(t, chartrepo.New("web", "1.0.0", nil))
	want := map[string]string{"db": "1.1.0", "reports": "2.0.0", "cache": "3.0.0", "common": "0.3.0", "web": "1.0.0"}
	require.Equal(t, want, subcharts(building(chart)))
	require.Equal(t, 1, server.Requests(chartrepo.IndexFile))
	require.Equal(t, want, subcharts(building(chart)))
	require.Equal(t, []int{2, 1}, []int{server.Requests(".tgz"), images.Downloads()}, "each is downloaded once")

	locked := needing(db)
	locked["Chart.lock"] = "dependencies: [" + strings.Replace(db, "1.x", "1.0.0", 1) + "]"
	require.Equal(t, map[string]string{"db": "1.0.0"}, subcharts(building(locked)))
	require.Equal(t, f.fetch(t, building(locked)).details.Archive, f.fetch(t, building(locked)).details.Archive)

	source := building(needing(db))
	source.Chart.Repositories = nil
	f.refused(t, source, "DependencyBuildError", "chart apps/shop: dependency db: fetching "+server.URL+"/index.yaml: 401")
	source.Chart.Offline = true
	f.refused(t, source, "Offline", "dependency db")
	for dependency, cause := range map[string]string{
		strings.Replace(db, "1.x", "3.x", 1):                                  "nearest: 1.0.0, 1.1.0, 2.0.0",
		"{name: db, version: 1.x, repository: '@stable'}":                     "helm repo add",
		"{name: db, version: 1.x}":                                            "apps/shop/charts/db/Chart.yaml does not exist",
		"{name: db, version: 1.x, repository: 'file://../../../../db'}":       ": db/Chart.yaml does not exist",
		"{name: common, version: 1.x, repository: 'file://../../lib/common'}": `lib/common has the version 0.3.0, which does not match "1.x"`,
	} {
		f.refused(t, building(needing(dependency)), "DependencyBuildError", cause)
	}
}

func TestAChartStaysUntilItsVersionChanges(t *testing.T) {
	f := newFetcher()
	first := f.fetch(t, f.chartIn(t, "shop", map[string]chartrepo.Files{"shop": shop("1.0.0")}))
	after := func(chart chartrepo.Files) (tree string) {
		payloads := stages.NewPayloads(f.content, nil)
		require.NoError(t, stages.SourceSlot.Put(t.Context(), payloads, f.chartIn(t, "shop", map[string]chartrepo.Files{"shop": chart})))
		require.NoError(t, stages.LastChartSlot.Put(t.Context(), payloads, sourcespec.LastChart{Artifact: filetree.Artifact{Revision: first.Revision, Tree: first.digest}, Details: first.details}))
		worker := newFetcher() // as after a restart
		_, err := worker.Run(t.Context(), &stages.Job{Payloads: payloads})
		require.NoError(t, err)
		return stages.TreeSlot.Digest(payloads)
	}
	edited := chartrepo.New("shop", "1.0.0", chartrepo.Files{"values.yaml": "size: large"})
	require.Equal(t, first.digest, after(edited))
	require.NotEqual(t, first.digest, after(shop("1.0.1")))
	require.NotEqual(t, first.digest, after(chartrepo.New("store", "1.0.0", nil)))
	f.content.values.Delete(first.details.Archive)
	require.NotEqual(t, first.digest, after(edited), "or until the store loses a part of it")
}

// forRelease fetches source as the run of a HelmRelease does.
func (f *fetcher) forRelease(t *testing.T, source sourcespec.Source) error {
	payloads := stages.NewPayloads(f.content, nil)
	require.NoError(t, stages.SourceSlot.Put(t.Context(), payloads, source))
	_, err := f.Run(t.Context(), &stages.Job{Kind: "HelmRelease", Payloads: payloads})
	return err
}

func TestArchivesInAChartFallUnderTheLimits(t *testing.T) {
	claiming := archive(t, member{Header: tar.Header{Name: "db/big", Size: 200 << 20}})
	deep := packaged(t, shop("1.0.0"))
	for range 100 {
		deep = archive(t, file("db/charts/db.tgz", deep))
	}
	for cause, subchart := range map[string]string{
		"charts/db.tgz/db/big is over the limit of 128 MiB":               claiming,
		"charts/db.tgz/db/charts/x.tgz/db/big is over the limit of 128 M": archive(t, file(`db\charts\x.tgz`, claiming)),
		"nested over 256 deep": deep,
	} {
		chart, f := chartrepo.New("shop", "1.0.0", chartrepo.Files{"charts/db.tgz": subchart}), newFetcher()
		f.refused(t, shopFrom(helmRepository(startCharts(t, chartrepo.Options{}, chart).URL), ""), "ArchiveOperationFailed", cause)
		f.refused(t, f.chartIn(t, "shop", map[string]chartrepo.Files{"shop": chart}), "ChartPackageError", cause)
		require.ErrorContains(t, f.forRelease(t, tarball(t, packaged(t, chart))), cause, "of a chartRef")
	}
}

func TestChartInAnOCIRepository(t *testing.T) {
	images, f := startRegistry(t, registry.Options{}), newFetcher()
	chart := chartrepo.New("app", "1.0.0", chartrepo.Files{"templates/a.yaml": "a", "files/logo.png": "png", "charts/shop-1.0.0.tgz": packaged(t, shop("1.0.0"))})
	digest, err := chartrepo.Push(t.Context(), images, "team", chart)
	require.NoError(t, err)
	source := ociSource(images, ociRef{SemVer: "1.x"})
	extracted := f.fetch(t, source)
	require.Equal(t, "1.0.0@"+digest, extracted.Revision)
	require.Equal(t, []string{"app/Chart.yaml", "app/charts/shop-1.0.0.tgz", "app/templates/a.yaml"}, slices.Sorted(maps.Keys(extracted.files)), "Flux's default exclusions apply")

	source.OCI.Spec.LayerSelector = &sourcev1.OCILayerSelector{MediaType: chartrepo.LayerType, Operation: "copy"}
	copied := f.fetch(t, source)
	require.Equal(t, packaged(t, chart), f.archiveOf(t, copied))
	for name, content := range chart {
		require.Equal(t, content, copied.files["app/"+name])
	}
	require.NoError(t, f.forRelease(t, source))
}
