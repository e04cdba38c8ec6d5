package helm_test

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice-gitops/sluice/stages/kit/filetree"
	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
	"github.com/sluice-gitops/sluice/test/kit/chartrepo"
	"github.com/sluice-gitops/sluice/test/kit/fetchtest"
	"github.com/sluice-gitops/sluice/test/kit/loopback"
	"github.com/sluice-gitops/sluice/test/kit/registry"
)

func startCharts(t *testing.T, options chartrepo.Options, charts ...chartrepo.Files) *chartrepo.Repository {
	t.Helper()
	repository := chartrepo.Start(options)
	t.Cleanup(repository.Close)
	for _, chart := range charts {
		require.NoError(t, repository.Add(chart))
	}
	return repository
}

func shop(version string) chartrepo.Files {
	return chartrepo.New("shop", version, chartrepo.Files{"values.yaml": "size: small\n"})
}

func packaged(t *testing.T, chart chartrepo.Files) string {
	t.Helper()
	packed, err := chart.Package()
	require.NoError(t, err)
	return string(packed)
}

func helmRepository(url string) *sourcespec.HelmRepository {
	repository := &sourcespec.HelmRepository{Namespace: "team", Spec: sourcev1.HelmRepositorySpec{URL: url}}
	if strings.HasPrefix(url, "oci://") {
		repository.Spec.Type, repository.Spec.Insecure = "oci", true
	}
	return repository
}

func shopFrom(repository *sourcespec.HelmRepository, version string) sourcespec.Source {
	spec := sourcev1.HelmChartSpec{Chart: "shop", Version: version, SourceRef: sourcev1.LocalHelmChartSourceReference{Kind: "HelmRepository"}}
	return sourcespec.Source{Chart: &sourcespec.Chart{Namespace: "team", Spec: spec, Repository: repository, Generation: 3}}
}

func archiveOf(t *testing.T, f *fetchtest.Fetcher, got fetchtest.Fetched) string {
	t.Helper()
	content, err := f.Content.Get(t.Context(), got.Details.Archive)
	require.NoError(t, err)
	return string(content)
}

func TestIndex(t *testing.T) {
	server, f := startCharts(t, chartrepo.Options{}, shop("1.0.0")), fetchtest.New()
	repository := helmRepository(server.URL)
	index := f.Fetch(t, sourcespec.Source{HelmRepository: repository})
	require.Equal(t, fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(index.Files["index.yaml"]))), index.Revision)
	require.Contains(t, index.Files[index.Details.File], "shop-1.0.0.tgz")

	puts := f.Content.Puts.Load()
	require.Equal(t, "1 file, unchanged", f.Fetch(t, sourcespec.Source{HelmRepository: repository}).Summary)
	require.EqualValues(t, 2, f.Content.Puts.Load()-puts, "only the run's input and its details")

	require.NoError(t, server.Add(shop("1.1.0")))
	source := shopFrom(repository, "1.x")
	source.Chart.From = &filetree.Artifact{Revision: index.Revision, Tree: index.Digest}
	require.Equal(t, "1.0.0", f.Fetch(t, source).Revision, "a chart sees the index that its repository's run stored")
	other := fetchtest.New()
	other.Content = f.Content
	require.Equal(t, "1.0.0", other.Fetch(t, source).Revision, "also on another worker")
	require.Equal(t, 2, server.Requests(chartrepo.IndexFile))

	for text, cause := range map[string]string{
		"": "no apiVersion", "<html>a login page</html>": "line 1", "apiVersion: v1\nentries: [": "line 2", `{"apiVersion": "v1", "entries": 1}`: "entries",
	} {
		server.Put(chartrepo.IndexFile, []byte(text))
		require.Contains(t, f.Refused(t, sourcespec.Source{HelmRepository: repository}, "IndexationFailed", cause), server.URL+": index.yaml")
	}
	server.Put(chartrepo.IndexFile, []byte(`{"apiVersion": "v1", "entries": {"shop": [null, {"version": "1.1.0", "urls": ["shop-1.1.0.tgz"]}]}}`))
	require.Equal(t, "1.1.0", f.Fetch(t, shopFrom(repository, "")).Revision, "an index in JSON, with no digests")

	f.Refused(t, sourcespec.Source{HelmRepository: helmRepository(server.URL + "/elsewhere")}, "Failed", "/elsewhere/index.yaml: 404")
	repository.Spec.URL = "oci://" + server.Address()
	f.Refused(t, sourcespec.Source{HelmRepository: repository}, "URLInvalid", "if spec.type is oci")
}

func TestIndexInAnyStyle(t *testing.T) {
	server := startCharts(t, chartrepo.Options{}, shop("1.0.0"))
	const entry = "{version: 1.0.0, urls: [shop-1.0.0.tgz]}"
	for style, text := range map[string]string{
		"deeply indented":    "entries:\r\n    a:\r\n        - {}\r\n\r\n# note\r\n    shop:\r\n    - " + entry + "\r\n    z: []\r\napiVersion: v1\r\n",
		"flow":               "apiVersion: v1\nentries:\n  {a: [],\n  shop: [" + entry + "]}",
		"with an alias":      "apiVersion: v1\nentries:\n  a: &same\n  - " + entry + "\n  shop: *same\n",
		"a misleading quote": "apiVersion: v1\nentries:\n  shop:\n  - " + entry + "\n  z:\n  - description: 'a\n  shop: []\n    b'\n",
	} {
		server.Put(chartrepo.IndexFile, []byte(text))
		require.Equal(t, "1.0.0", fetchtest.New().Fetch(t, shopFrom(helmRepository(server.URL), "")).Revision, style)
	}
}

func TestChartVersions(t *testing.T) {
	server, images := startCharts(t, chartrepo.Options{}), fetchtest.StartRegistry(t, registry.Options{})
	for _, version := range []string{"0.9.0", "1.2.0", "1.10.0", "2.0.0-rc.1", "3.0.0+build", "4.0.0", "5.0.0", "6.0.0-rc.1"} {
		require.NoError(t, server.Add(shop(version)))
		_, err := chartrepo.Push(t.Context(), images, "charts", shop(version))
		require.NoError(t, err)
	}
	for url, reason := range map[string]string{server.URL: "InvalidChartReference", images.Repository("charts"): "ChartPullError"} {
		f := fetchtest.New()
		for asked, want := range map[string]string{
			"": "5.0.0", "*": "5.0.0", "1.x": "1.10.0", "1.2.0": "1.2.0", "~2.0.0-0": "2.0.0-rc.1", ">=1.0.0-0": "6.0.0-rc.1", "3.x": "3.0.0+build", "3.0.0+build": "3.0.0+build",
		} {
			got := f.Fetch(t, shopFrom(helmRepository(url), asked))
			require.Equal(t, want, got.Revision, "%q of %s", asked, url)
			require.Equal(t, map[string]string{"shop/Chart.yaml": shop(want)["Chart.yaml"], "shop/values.yaml": "size: small\n"}, got.Files)
			require.Equal(t, packaged(t, shop(want)), archiveOf(t, f, got))
			require.Equal(t, sourcespec.ChartDetails{Name: "shop"}, got.Details.Chart)
		}
		for asked, nearest := range map[string]string{"1.3.0": "0.9.0, 1.2.0, 1.10.0, 2.0.0-rc.1", "9.x": "3.0.0+build, 4.0.0, 5.0.0, 6.0.0-rc.1"} {
			message := f.Refused(t, shopFrom(helmRepository(url), asked), reason, fmt.Sprintf("%q; nearest: %s", asked, nearest))
			require.Regexp(t, "^chart shop: .*"+url, message)
		}
		f.Refused(t, shopFrom(helmRepository(url), "newest"), reason, "no range")
	}

	f, source := fetchtest.New(), shopFrom(helmRepository(server.URL), "7.x")
	require.NoError(t, server.Add(shop("7.0.0+later")))
	require.NoError(t, server.Add(shop("7.0.0+earlier"), func(entry *chartrepo.Entry) { entry.Created = entry.Created.Add(-time.Hour) }))
	require.Equal(t, "7.0.0+later", f.Fetch(t, source).Revision)
	source.Chart.Spec.Chart = "shops"
	f.Refused(t, source, "InvalidChartReference", "has no chart of that name; it has shop")
	source.Chart.Spec.Chart = "../shop"
	f.Refused(t, source, "InvalidChartReference", "a chart's name")
}

func TestDownloadsAreShared(t *testing.T) {
	server, f := startCharts(t, chartrepo.Options{}, shop("1.0.0"), shop("2.0.0")), fetchtest.New()
	f.KeepIndexes = true
	for _, version := range []string{"1.0.0", "1.x", "2.0.0", "*"} {
		source := shopFrom(helmRepository(server.URL), version)
		f.Fetch(t, source)
		source.Chart.Spec.ValuesFiles = []string{"values.yaml", "values.yaml"}
		f.Fetch(t, source)
	}
	require.Equal(t, 1, server.Requests(chartrepo.IndexFile))
	require.Equal(t, 2, server.Requests(".tgz"))

	stranger := shopFrom(helmRepository(server.URL), "1.0.0")
	stranger.Chart.Namespace = "other"
	f.Fetch(t, stranger)
	require.Equal(t, 3, server.Requests(".tgz"), "but not with another tenant")
}

func TestBadPackages(t *testing.T) {
	server := startCharts(t, chartrepo.Options{}, shop("1.0.0"))
	source := shopFrom(helmRepository(server.URL), "1.0.0")
	server.Put("shop-1.0.0.tgz", []byte(packaged(t, shop("6.6.6"))))
	fetchtest.New().Refused(t, source, "ChartPullError", "and the index says sha256:")

	require.NoError(t, server.Add(shop("1.0.0"), func(entry *chartrepo.Entry) { entry.Digest = "" }))
	for cause, content := range map[string]string{
		"no tar+gzip archive":          "<html>",
		"outside the source":           fetchtest.Archive(t, fetchtest.File("../Chart.yaml", "")),
		"at the top of the package":    fetchtest.Archive(t, fetchtest.File("Chart.yaml", "")),
		"Chart.yaml file is missing":   fetchtest.Archive(t, fetchtest.File("shop/values.yaml", "")),
		"Chart.yaml: validation: char": fetchtest.Archive(t, fetchtest.File("shop/Chart.yaml", "{apiVersion: v2, name: shop}")),
	} {
		server.Put("shop-1.0.0.tgz", []byte(content))
		require.Contains(t, fetchtest.New().Refused(t, source, "ChartPullError", cause), "chart shop: the package of version 1.0.0")
	}
	for cause, urls := range map[string][]string{"gives no URL": nil, "type oci": {"oci://" + server.Address() + "/shop:1.0.0"}, "404": {"gone.tgz"}} {
		require.NoError(t, server.Add(shop("1.0.0"), func(entry *chartrepo.Entry) { entry.URLs = urls }))
		fetchtest.New().Refused(t, source, "ChartPullError", cause)
	}
}

func TestPackagesThatOtherToolsMake(t *testing.T) {
	server := startCharts(t, chartrepo.Options{})
	require.NoError(t, server.Add(shop("1.0.0"), func(entry *chartrepo.Entry) { entry.Digest = "" }))
	metadata := shop("1.0.0")["Chart.yaml"]
	for name, want := range map[string]string{"./Chart.yaml": "chart/Chart.yaml", `shop\Chart.yaml`: "shop/Chart.yaml"} {
		server.Put("shop-1.0.0.tgz", []byte(fetchtest.Archive(t, fetchtest.File(name, metadata))))
		require.Equal(t, map[string]string{want: metadata}, fetchtest.New().Fetch(t, shopFrom(helmRepository(server.URL), "1.0.0")).Files)
	}
}

func TestChartRepositoryCredentials(t *testing.T) {
	client, err := loopback.NewCertificate()
	require.NoError(t, err)
	server, f := startCharts(t, chartrepo.Options{Client: client, Username: "reader", Password: "sesame"}, shop("1.0.0")), fetchtest.New()
	tls := map[string]string{"ca.crt": string(server.CA()), "tls.crt": string(client.PEM), "tls.key": string(client.Key)}
	source := shopFrom(helmRepository(server.URL), "")
	spec := &source.Chart.Repository.Spec
	f.Refused(t, source, "Failed", "certificate")
	spec.CertSecretRef = f.AddSecret("tls", tls)
	f.Refused(t, source, "AuthenticationFailed", "401")
	spec.SecretRef = f.AddSecret("login", map[string]string{"username": "reader"})
	f.Refused(t, source, "AuthenticationFailed", "team/login: it needs both")
	f.AddSecret("login", map[string]string{"username": "reader", "password": "sesame"})
	f.Fetch(t, source)
	f.AddSecret("login", map[string]string{"username": "reader", "password": "revoked"})
	require.NotContains(t, f.Refused(t, source, "AuthenticationFailed", "401"), "revoked")

	tls["username"], tls["password"] = "reader", "sesame"
	spec.SecretRef, spec.CertSecretRef = f.AddSecret("all-in-one", tls), nil
	f.Fetch(t, source)
}

func TestCredentialsStayWithTheirHost(t *testing.T) {
	login := chartrepo.Options{Username: "reader", Password: "sesame"}
	elsewhere := startCharts(t, login, shop("1.0.0"))
	linking := startCharts(t, login)
	require.NoError(t, linking.Add(shop("1.0.0"), func(entry *chartrepo.Entry) { entry.URLs[0] = elsewhere.URL + "/" + entry.URLs[0] }))
	redirecting := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, elsewhere.URL+r.URL.Path, http.StatusFound)
	}))
	t.Cleanup(redirecting.Close)
	for _, url := range []string{linking.URL, redirecting.URL} {
		f, source := fetchtest.New(), shopFrom(helmRepository(url), "")
		source.Chart.Repository.Spec.SecretRef = f.AddSecret("login", map[string]string{"username": "reader", "password": "sesame"})
		f.Refused(t, source, "AuthenticationFailed", "only with spec.passCredentials")
		source.Chart.Repository.Spec.PassCredentials = true
		f.Fetch(t, source)
	}
}

func TestChartServerThatMisbehaves(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path, "/large") {
			w.Header().Set("Content-Length", fmt.Sprint(200<<20))
			return
		}
		<-r.Context().Done()
	}))
	t.Cleanup(server.Close)
	fetchtest.New().Refused(t, sourcespec.Source{HelmRepository: helmRepository(server.URL + "/large")}, "ArchiveOperationFailed", "the index is over the limit of 128 MiB")

	silent := helmRepository(server.URL + "?token=sesame")
	silent.Spec.Timeout = &metav1.Duration{Duration: time.Millisecond}
	_, err := fetchtest.New().Try(t, sourcespec.Source{HelmRepository: silent})
	require.ErrorContains(t, err, "spec.timeout")
	require.NotContains(t, err.Error(), "sesame")
}

func TestARegistryOfChartsSpeaksHTTPOnlyIfAllowed(t *testing.T) {
	source := shopFrom(helmRepository(fetchtest.StartRegistry(t, registry.Options{}).Repository("charts")), "1.0.0")
	source.Chart.Repository.Spec.Insecure = false
	_, err := fetchtest.New().Try(t, source)
	require.ErrorContains(t, err, "HTTP needs spec.insecure")
}

func TestUnsupportedChartFieldsAreRefusedByName(t *testing.T) {
	keys := &meta.LocalObjectReference{Name: "keys"}
	for field, verify := range map[string]sourcev1.HelmChartVerification{
		"spec.verify.provider notation":     {Provider: "notation", SecretRef: keys},
		"not from a HelmRepository of type": {SecretRef: keys},
	} {
		source := shopFrom(helmRepository(""), "")
		source.Chart.Spec.Verify = &verify
		fetchtest.New().Refused(t, source, "Unsupported", field)
	}
}
