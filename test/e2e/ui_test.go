package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/test/kit/browser"
	"github.com/sluice-gitops/sluice/test/kit/program"
	"github.com/sluice-gitops/sluice/test/kit/treegen"
)

// openLink returns the address in a link to the page, and the header that sends the link's token.
func openLink(link string) (address string, header http.Header) {
	address, token, _ := strings.Cut(link, "#token=")
	return address, http.Header{"Authorization": {"Bearer " + token}}
}

// startUI returns the link to the page for a path of the checkout dir.
func startUI(t *testing.T, dir, path string, flags ...string) string {
	t.Helper()
	server, err := program.Program{Binary: binary}.Start(t.Context(), append([]string{"ui", path, "--root", dir, "--listen", "127.0.0.1:0", "--offline"}, flags...)...)
	must(t, err)
	t.Cleanup(func() { _ = server.Stop(syscall.SIGKILL) })
	line, err := server.AwaitLine("Open ")
	must(t, err)
	return strings.TrimPrefix(line, "Open ")
}

func edit(t *testing.T, file, old, with string) {
	t.Helper()
	text, err := os.ReadFile(file)
	must(t, err)
	require.Contains(t, string(text), old)
	must(t, os.WriteFile(file, []byte(strings.Replace(string(text), old, with, 1)), 0o600))
}

func TestThePageOfACheckout(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	must(t, os.CopyFS(dir, os.DirFS("../../docs/examples/shop")))
	tab := browser.Open(t, startUI(t, dir, "clusters/production"))

	t.Log("the overview, by keyboard")
	require.Contains(t, tab.Await(".row", "flux-system/apps"), "1 warningpatch matches nothing")
	tab.Screenshot("overview")
	tab.Type("jj" + browser.Enter)
	tab.Await(".finding", `add "after: namespace" to this patch`)
	tab.Screenshot("owner")

	t.Log("a run, whose cell opens a diff and gives a link")
	tab.Type("j" + browser.Enter)
	tab.Await(".timeline", "postbuild")
	tab.Await(".legend tr", "clusters/production/apps.yaml:24unmatched")
	tab.Click(".cell.good", "")
	tab.Await(".detail .added", "replicas: ")
	tab.Screenshot("run")
	tab.Go(tab.Eval("location.href"))
	tab.Await(".detail .added", "replicas: ")
	first := strings.TrimPrefix(tab.Await("h1", "Run "), "Run ")

	t.Log("an object, found by search")
	tab.Type("/deploy cart")
	tab.Await("#matches [aria-selected=true]", "Deployment/shop/cart")
	tab.Type(browser.Enter)
	require.Contains(t, tab.Await(".blame tr", "minReadySeconds: 10"), "patchclusters/production/apps.yaml:18")
	tab.Screenshot("blame")
	tab.Click(".tabs a", "Stages")
	tab.Await(".detail h3", "created")
	tab.Type("]]")
	tab.Await(".detail .added", "minReadySeconds: 10")
	tab.Screenshot("stages")

	t.Log("a save arrives by itself, in the history, and between two runs")
	edit(t, filepath.Join(dir, "clusters/production/apps.yaml"), "10\n", "25\n")
	tab.Click(".notice a", "")
	tab.Await(".step", "")
	tab.Click(".tabs a", "History")
	tab.Await(".list tr", "spec.minReadySeconds10 → 25")
	tab.Screenshot("history")
	tab.Click(".trail a.code", "")
	tab.Click("a.button", "What it changed")
	tab.Await(".sides .facts", first)
	tab.Await(".split .removed", "minReadySeconds: 10")
	tab.Await(".split .added", "minReadySeconds: 25")

	t.Log("dark, which lasts")
	light := tab.Eval("getComputedStyle(document.body).backgroundColor")
	tab.Type("t")
	tab.Go(tab.Eval("location.href"))
	tab.Await(".split", "")
	require.NotEqual(t, light, tab.Eval("getComputedStyle(document.body).backgroundColor"))
	tab.Screenshot("compare")

	t.Log("a broken file fails its run, and says where")
	tab.Type("o")
	edit(t, filepath.Join(dir, "apps/base/cart.yaml"), "kind: Service", "kind: [Service")
	require.Contains(t, tab.Await(".row", "failed"), "apps/base/cart.yaml")
	require.Equal(t, "true", tab.Eval("performance.getEntriesByType('resource').every((entry) => entry.name.startsWith(location.origin))"))
}

func TestThePageKeepsTextAsText(t *testing.T) {
	t.Parallel()
	const hostile = `<img src=x onerror=alert(1)>#?%2F&'"` + "\u202e"
	dir := t.TempDir()
	must(t, treegen.Tree{
		"role.yaml":   fmt.Sprintf("{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: %q}}", hostile),
		"secret.yaml": "{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {password: hunter2}}",
		"kustomization.yaml": `resources: [role.yaml, secret.yaml]
patches:
  - {target: {kind: ClusterRole}, patch: '[{"op": "add", "path": "/note", "value": "<script>alert(2)</script>"}]'}
  - {target: {kind: Secret}, patch: '[{"op": "add", "path": "/stringData/pin", "value": "hunter3"}]'}`,
	}.Write(dir))
	tab := browser.Open(t, startUI(t, dir, dir))
	shown := strings.Replace(hostile, "\u202e", `\u202e`, 1)
	tab.Click(".row a", "")
	tab.Click(".facts a", "")
	tab.Click(".cell", "")
	tab.Await(".detail .added", "<script>alert(2)</script>")
	tab.Click(".grid a", shown)
	require.Equal(t, "ClusterRole/"+shown, tab.Await("h1", "ClusterRole"))
	tab.Await(".blame", "<script>alert(2)</script>")
	require.Equal(t, "0", tab.Eval("document.querySelectorAll('main img, main script').length"))

	tab.Type("/login")
	tab.Click("#matches a", "Secret/login")
	require.NotContains(t, tab.Await(".blame", "password: '***'"), "hunter")
}

func TestThePageListsAThousandKustomizations(t *testing.T) {
	t.Parallel()
	var all []string
	for i := range 1000 { // their source is not at hand, so they need no render
		all = append(all, kustomization(fmt.Sprint("app-", i)))
	}
	all = append(all, "{apiVersion: source.toolkit.fluxcd.io/v1, kind: GitRepository, metadata: {name: repo, namespace: NS}, spec: {url: 'https://git.invalid/apps'}}")
	dir := t.TempDir()
	must(t, treegen.Tree{"all.yaml": strings.ReplaceAll(strings.Join(all, "---\n"), "NS", "apps")}.Write(dir))
	link := startUI(t, dir, dir)
	address, _ := openLink(link)
	tab := browser.Open(t, address)
	tab.Await(".sign-in", "open that link")
	tab.Go(link)
	tab.Await(".tile", "1,001All")
	require.NotContains(t, tab.Eval("location.href"), "token")
	require.Equal(t, "1001", tab.Eval("document.querySelectorAll('.row').length"))
	tab.Go(address + "#/?q=app-999")
	tab.Await(".row", "apps/app-999")
	require.Equal(t, "2", tab.Eval("document.querySelectorAll('.row').length"))
}

func TestTheAPIRefusesWrongCalls(t *testing.T) {
	t.Parallel()
	address, header := openLink(startUI(t, "../../docs/examples/shop", "clusters/production"))
	for route, want := range map[string]int{
		"overview": http.StatusOK, "runs?limit=0": http.StatusOK, "changes?object=Deployment/cart": http.StatusOK,
		"nothing": http.StatusNotFound, "runs/7": http.StatusNotFound, "runs/7/blame": http.StatusNotFound,
		"runs?limit=-1": http.StatusBadRequest, "runs?owner=apps": http.StatusBadRequest, "changes?since=March": http.StatusBadRequest, "objects": http.StatusBadRequest,
	} {
		status, body := send(t, http.MethodGet, address+"api/v1/"+route, "", header)
		assert.Equal(t, want, status, "%s: %s", route, body)
		assert.Equal(t, want != http.StatusOK, strings.HasPrefix(string(body), `{"error":`), "%s: %s", route, body)
	}
	status, _ := send(t, http.MethodPost, address+"api/v1/overview", "", nil)
	require.Equal(t, http.StatusMethodNotAllowed, status)

	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, address+"api/v1/overview", nil)
	must(t, err)
	request.Host = "localhost.example.com"
	response, err := http.DefaultClient.Do(request)
	must(t, err)
	defer response.Body.Close()
	require.Equal(t, http.StatusMisdirectedRequest, response.StatusCode)

	shared.wantExit(t, 2, "must stay on loopback", "ui", ".", "--listen", ":9441")
	shared.wantExit(t, 2, "give --server or --follow", "log", "--server", address, "--follow")
	shared.wantExit(t, 2, "--server takes --run", "blame", "--server", address, ".", "Service/cart")
}

func TestTheAPINeedsATokenOnLoopback(t *testing.T) {
	t.Parallel()
	own := ownCluster(t)
	own.run(t, "install")
	own.serve(t, "--data-dir", own.dataDir, "--listen", "127.0.0.1:0")
	for _, link := range []string{own.link(t), startUI(t, "../../docs/examples/shop", "clusters/production")} {
		address, header := openLink(link)
		for _, wrong := range []string{"", "Bearer ", "Bearer guess"} {
			status, _ := send(t, http.MethodGet, address+"api/v1/runs", "", http.Header{"Authorization": {wrong}})
			require.Equal(t, http.StatusUnauthorized, status, wrong)
		}
		status, _ := send(t, http.MethodGet, address+"api/v1/runs", "", header)
		require.Equal(t, http.StatusOK, status)
	}
}

func TestThePageKeepsEqualNamesInTwoClustersApart(t *testing.T) {
	t.Parallel()
	apps := func(path, more string) string {
		return `{apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, metadata: {name: apps, namespace: flux-system},
  spec: {interval: 1h, prune: true, sourceRef: {kind: GitRepository, name: flux-system}, path: ` + path + more + `}}`
	}
	dir := t.TempDir()
	must(t, treegen.Tree{
		"hub/apps.yaml":  apps("./edge", ", kubeConfig: {secretRef: {name: edge}}"),
		"edge/apps.yaml": apps("./shop", ""),
		"shop/a.yaml":    configMap("a", "1"),
	}.Write(dir))
	address := startUI(t, dir, "hub")
	tab := browser.Open(t, address)
	tab.Await(".tile", "3All")
	tab.Click(`.row a[href*="cluster="]`, "flux-system/apps")
	tab.Click(".list a", "")
	tab.Await(".grid a", "ConfigMap/NS/a")
}
