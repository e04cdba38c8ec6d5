package helm_test

import (
	"archive/tar"
	"maps"
	"path"
	"slices"
	"strings"
	"testing"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
	"github.com/sluice-gitops/sluice/test/kit/chartrepo"
	"github.com/sluice-gitops/sluice/test/kit/fetchtest"
	"github.com/sluice-gitops/sluice/test/kit/registry"
)

const chartCommit = "main@sha1:0123456789abcdef0123456789abcdef01234567"

// chartIn is the chart at a path of a GitRepository that holds charts, by their folders.
func chartIn(t *testing.T, f *fetchtest.Fetcher, at string, charts map[string]chartrepo.Files) sourcespec.Source {
	t.Helper()
	files := map[string]string{}
	for dir, chart := range charts {
		for name, content := range chart {
			files[path.Join(dir, name)] = content
		}
	}
	from := &filetree.Artifact{Revision: chartCommit, Tree: f.Fetch(t, fetchtest.Folder(fetchtest.WriteFolder(t, files))).Digest}
	return sourcespec.Source{Chart: &sourcespec.Chart{Namespace: "team", Spec: sourcev1.HelmChartSpec{Chart: at}, From: from, Generation: 3}}
}

func needing(dependencies ...string) chartrepo.Files {
	chart := shop("1.0.0")
	chart["Chart.yaml"] += "dependencies: [" + strings.Join(dependencies, ", ") + "]\n"
	return chart
}

func TestChartPaths(t *testing.T) {
	f, packed := fetchtest.New(), packaged(t, needing("{name: db, version: 1.x, repository: 'file://../absent'}"))
	tree := map[string]chartrepo.Files{"dist": {"shop.tgz": packed}, "broken": {"Chart.yaml": "name: ["}, "values": chartrepo.New("shop", "1.0.0", chartrepo.Files{"values.yaml": "a: ["})}
	source := chartIn(t, f, "dist/shop.tgz", tree)
	require.Equal(t, packed, archiveOf(t, f, f.Fetch(t, source)))

	source.Chart.Spec.ReconcileStrategy = "Revision"
	got := f.Fetch(t, source)
	require.Equal(t, "1.0.0+0123456789ab", got.Revision)
	require.Contains(t, got.Files["shop/Chart.yaml"], "version: 1.0.0+0123456789ab")

	f.Refused(t, chartIn(t, f, "dist", tree), "InvalidChartReference", "chart dist: dist/Chart.yaml does not exist")
	f.Refused(t, chartIn(t, f, "broken", tree), "InvalidChartReference", "chart broken: cannot load Chart.yaml")
	f.Refused(t, chartIn(t, f, "values", tree), "ChartPackageError", "chart values: cannot load values.yaml")
}

func TestValuesFiles(t *testing.T) {
	chart := chartrepo.New("shop", "1.0.0", chartrepo.Files{
		"values.yaml": "db: {size: small, zone: a}\nports: [1, 2]\n", "prod.yaml": "db: {size: large}\nports: [3]\n", "bad.yaml": "a: [",
	})
	f, server := fetchtest.New(), startCharts(t, chartrepo.Options{}, chart)
	inGit := chartIn(t, f, "shop", map[string]chartrepo.Files{"shop": chart})
	inGit.Chart.Spec.ReconcileStrategy = "Revision"
	for _, test := range []struct {
		source          sourcespec.Source
		folder, version string
	}{{shopFrom(helmRepository(server.URL), ""), "./", "1.0.0+3"}, {inGit, "shop/", "1.0.0+0123456789ab.3"}} {
		spec, in := &test.source.Chart.Spec, test.folder
		spec.ValuesFiles = []string{in + "values.yaml", in + "absent.yaml", in + "prod.yaml"}
		f.Refused(t, test.source, "ValuesFilesError", "spec.valuesFiles[1]: "+in+"absent.yaml")

		spec.IgnoreMissingValuesFiles = true
		got := f.Fetch(t, test.source)
		require.Equal(t, test.version, got.Revision)
		require.YAMLEq(t, "{db: {size: large, zone: a}, ports: [3]}", got.Files["shop/values.yaml"])
		require.Equal(t, sourcespec.ChartDetails{Name: "shop", Packaged: true, ValuesFiles: []string{in + "values.yaml", in + "prod.yaml"}}, got.Details.Chart)
		tree, err := stages.GetTree(t.Context(), f.Content, got.Digest)
		require.NoError(t, err)
		require.Len(t, tree.ValuesFiles, 2)
		text, err := f.Content.Get(t.Context(), tree.ValuesFiles[0].Digest)
		require.NoError(t, err)
		require.Equal(t, chart["values.yaml"], string(text), "as it was before the merge")

		spec.ValuesFiles = []string{in + "prod.yaml"}
		require.YAMLEq(t, chart["prod.yaml"], f.Fetch(t, test.source).Files["shop/values.yaml"], "values.yaml counts only if it is listed")
		spec.ValuesFiles = []string{in + "bad.yaml"}
		f.Refused(t, test.source, "ValuesFilesError", in+"bad.yaml: ")
		spec.ValuesFiles = []string{"./values.yaml"}
		require.Equal(t, chart["values.yaml"], f.Fetch(t, test.source).Files["shop/values.yaml"], "alone, it is the default")
	}
}

func TestDependencies(t *testing.T) {
	login := chartrepo.Options{Username: "reader", Password: "sesame"}
	server := startCharts(t, login, chartrepo.New("db", "1.0.0", nil), chartrepo.New("db", "1.1.0", nil), chartrepo.New("db", "2.0.0", nil))
	images, f := fetchtest.StartRegistry(t, registry.Options{}), fetchtest.New()
	_, err := chartrepo.Push(t.Context(), images, "charts", chartrepo.New("cache", "3.0.0", nil))
	require.NoError(t, err)
	known := helmRepository(server.URL + "/")
	known.Spec.SecretRef = f.AddSecret("login", map[string]string{"username": "reader", "password": "sesame"})
	building := func(chart chartrepo.Files) sourcespec.Source {
		source := chartIn(t, f, "apps/shop", map[string]chartrepo.Files{"apps/shop": chart, "lib/common": chartrepo.New("common", "0.3.0", nil)})
		source.Chart.Repositories = []sourcespec.HelmRepository{*helmRepository(images.Repository("charts")), *known}
		return source
	}
	subcharts := func(source sourcespec.Source) map[string]string {
		versions := map[string]string{}
		for name, text := range f.Fetch(t, source).Files {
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
	require.Equal(t, f.Fetch(t, building(locked)).Details.Archive, f.Fetch(t, building(locked)).Details.Archive)

	source := building(needing(db))
	source.Chart.Repositories = nil
	f.Refused(t, source, "DependencyBuildError", "chart apps/shop: dependency db: fetching "+server.URL+"/index.yaml: 401")
	source.Chart.Offline = true
	f.Refused(t, source, "Offline", "dependency db")
	for dependency, cause := range map[string]string{
		strings.Replace(db, "1.x", "3.x", 1):                                  "nearest: 1.0.0, 1.1.0, 2.0.0",
		"{name: db, version: 1.x, repository: '@stable'}":                     "helm repo add",
		"{name: db, version: 1.x}":                                            "apps/shop/charts/db/Chart.yaml does not exist",
		"{name: db, version: 1.x, repository: 'file://../../../../db'}":       ": db/Chart.yaml does not exist",
		"{name: common, version: 1.x, repository: 'file://../../lib/common'}": `lib/common has the version 0.3.0, which does not match "1.x"`,
	} {
		f.Refused(t, building(needing(dependency)), "DependencyBuildError", cause)
	}
}

func TestAChartStaysUntilItsVersionChanges(t *testing.T) {
	f := fetchtest.New()
	first := f.Fetch(t, chartIn(t, f, "shop", map[string]chartrepo.Files{"shop": shop("1.0.0")}))
	after := func(chart chartrepo.Files) (tree string) {
		payloads := stages.NewPayloads(f.Content, nil)
		require.NoError(t, stages.SourceSlot.Put(t.Context(), payloads, chartIn(t, f, "shop", map[string]chartrepo.Files{"shop": chart})))
		require.NoError(t, stages.LastChartSlot.Put(t.Context(), payloads, sourcespec.LastChart{Artifact: filetree.Artifact{Revision: first.Revision, Tree: first.Digest}, Details: first.Details}))
		worker := fetchtest.New() // as after a restart
		_, err := worker.Run(t.Context(), &stages.Job{Payloads: payloads})
		require.NoError(t, err)
		return stages.TreeSlot.Digest(payloads)
	}
	edited := chartrepo.New("shop", "1.0.0", chartrepo.Files{"values.yaml": "size: large"})
	require.Equal(t, first.Digest, after(edited))
	require.NotEqual(t, first.Digest, after(shop("1.0.1")))
	require.NotEqual(t, first.Digest, after(chartrepo.New("store", "1.0.0", nil)))
	f.Content.Values.Delete(first.Details.Archive)
	require.NotEqual(t, first.Digest, after(edited), "or until the store loses a part of it")
}

// forRelease fetches source as the run of a HelmRelease does.
func forRelease(t *testing.T, f *fetchtest.Fetcher, source sourcespec.Source) error {
	payloads := stages.NewPayloads(f.Content, nil)
	require.NoError(t, stages.SourceSlot.Put(t.Context(), payloads, source))
	_, err := f.Run(t.Context(), &stages.Job{Kind: "HelmRelease", Payloads: payloads})
	return err
}

func TestArchivesInAChartFallUnderTheLimits(t *testing.T) {
	claiming := fetchtest.Archive(t, fetchtest.Member{Header: tar.Header{Name: "db/big", Size: 200 << 20}})
	deep := packaged(t, shop("1.0.0"))
	for range 100 {
		deep = fetchtest.Archive(t, fetchtest.File("db/charts/db.tgz", deep))
	}
	for cause, subchart := range map[string]string{
		"charts/db.tgz/db/big is over the limit of 128 MiB":               claiming,
		"charts/db.tgz/db/charts/x.tgz/db/big is over the limit of 128 M": fetchtest.Archive(t, fetchtest.File(`db\charts\x.tgz`, claiming)),
		"nested over 256 deep": deep,
	} {
		chart, f := chartrepo.New("shop", "1.0.0", chartrepo.Files{"charts/db.tgz": subchart}), fetchtest.New()
		f.Refused(t, shopFrom(helmRepository(startCharts(t, chartrepo.Options{}, chart).URL), ""), "ArchiveOperationFailed", cause)
		f.Refused(t, chartIn(t, f, "shop", map[string]chartrepo.Files{"shop": chart}), "ChartPackageError", cause)
		require.ErrorContains(t, forRelease(t, f, fetchtest.Tarball(t, packaged(t, chart))), cause, "of a chartRef")
	}
}

func TestChartInAnOCIRepository(t *testing.T) {
	images, f := fetchtest.StartRegistry(t, registry.Options{}), fetchtest.New()
	chart := chartrepo.New("app", "1.0.0", chartrepo.Files{"templates/a.yaml": "a", "files/logo.png": "png", "charts/shop-1.0.0.tgz": packaged(t, shop("1.0.0"))})
	digest, err := chartrepo.Push(t.Context(), images, "team", chart)
	require.NoError(t, err)
	source := fetchtest.OCISource(images, fetchtest.OCIRef{SemVer: "1.x"})
	extracted := f.Fetch(t, source)
	require.Equal(t, "1.0.0@"+digest, extracted.Revision)
	require.Equal(t, []string{"app/Chart.yaml", "app/charts/shop-1.0.0.tgz", "app/templates/a.yaml"}, slices.Sorted(maps.Keys(extracted.Files)), "Flux's default exclusions apply")

	source.OCI.Spec.LayerSelector = &sourcev1.OCILayerSelector{MediaType: chartrepo.LayerType, Operation: "copy"}
	copied := f.Fetch(t, source)
	require.Equal(t, packaged(t, chart), archiveOf(t, f, copied))
	for name, content := range chart {
		require.Equal(t, content, copied.Files["app/"+name])
	}
	require.NoError(t, forRelease(t, f, source))
}
