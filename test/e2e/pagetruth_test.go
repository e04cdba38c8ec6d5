package e2e

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/fluxcd/pkg/apis/meta"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/sluice-gitops/sluice/api/fleet"
	"github.com/sluice-gitops/sluice/test/kit/browser"
)

// openPage signs in at an address with a Kubernetes token.
func openPage(t *testing.T, address, token string) *browser.Tab {
	t.Helper()
	tab := browser.Open(t, address)
	tab.Await(".sign-in", "")
	tab.Eval(`document.querySelector("#token").value = "` + token + `"`)
	tab.Type(browser.Enter)
	tab.Await(".tiles", "All")
	return tab
}

const readsAll = "{apiGroups: ['*'], resources: ['*'], verbs: [get, list]}"

// front is a TLS proxy that serves the page below a prefix. While intercept is set, that may answer instead.
type front struct {
	address   string
	intercept atomic.Pointer[func(http.ResponseWriter, *http.Request) (answered bool)]
}

// startFront sends each request to the next of the pages.
func startFront(t *testing.T, pages ...string) *front {
	t.Helper()
	const prefix = "/tools/sluice"
	f := &front{}
	var requests atomic.Int64
	proxy := &httputil.ReverseProxy{
		Rewrite: func(request *httputil.ProxyRequest) {
			target, _ := url.Parse(pages[int(requests.Add(1))%len(pages)])
			request.SetURL(target)
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) },
	}
	server := httptest.NewTLSServer(http.StripPrefix(prefix, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if intercept := f.intercept.Load(); intercept == nil || !(*intercept)(w, r) {
			proxy.ServeHTTP(w, r)
		}
	})))
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	f.address = server.URL + prefix + "/"
	return f
}

func TestThePageSaysWhatFailsAndWhatIsApplied(t *testing.T) {
	content := files{"app/a.yaml": configMap("a", "one"), "cart/cart.yaml": cart("cart:1.0"), "web/w.yaml": configMap("w", "one"), "after/z.yaml": configMap("z", "1")}
	for i := range 8 {
		content[fmt.Sprintf("data/%d.yaml", i)] = configMap(fmt.Sprint("data", i), "1")
	}
	team := newTeam(t, shared, content)
	team.create(kustomization("cart", "wait: true", "retryInterval: 1s"))
	team.create(kustomization("after", "dependsOn: [{name: cart}]"))
	team.rollOutCart(1, rolledOut)
	for _, name := range []string{"app", "web", "data"} {
		team.create(kustomization(name))
		team.awaitReady(name)
	}
	team.awaitReady("after")
	good := team.revision[10:18]
	tab := openPage(t, team.page(t), team.readerToken(readsAll))

	t.Log("a broken build, a refused render, a failed health check, and a source that cannot be fetched")
	team.addPod("cart-new", cannotPull)
	culprit := team.commitAs("Second Author", "Upgrade the cart", files{"cart/cart.yaml": cart("cart:2.O")})
	team.push(files{"app/a.yaml": configMap("a", "one") + "  stray: [\n", "web/w.yaml": configMap("w", "two") + "immutable: maybe\n", "data/kustomization.yaml": "resources: []"})
	bad := team.revision[10:18]
	team.rollOutCart(2, stuck)
	team.create("{apiVersion: source.toolkit.fluxcd.io/v1, kind: GitRepository, metadata: {name: gone, namespace: NS}, spec: {interval: 1h, url: '" + team.repository.URL + "', secretRef: {name: git}}}")
	require.Contains(t, tab.Await(".row.failed", "/app"), "failed at main@"+bad+"main@"+good+" is still applied")
	tab.Await(".sources .row.failed", `no branch "master"`)
	tab.Await(".attention.sources", "/gone")
	tab.Await(".row.failed", "/web")
	tab.Await(".attention.failures .suspects", culprit+" by Second Author")
	tab.Await(".attention.failures .blocked", "/after")
	tab.Await(".attention.held", "8 deletions held")
	tab.Await(".tile.bad", "4Failed")
	tab.Screenshot("failures")
	require.Equal(t, "true", tab.Eval(`[...document.querySelectorAll(".row.failed .message")].every((e) => e.scrollWidth <= e.clientWidth)`), "no reason is cut")

	t.Log("a health check that takes long to fail is failing, and retrying")
	team.rollOutCart(2, `status: {observedGeneration: 1, conditions: [{type: Progressing, status: "True", reason: ReplicaSetUpdated}]}`)
	require.Contains(t, tab.Await(".row.failed", "failing, retrying"), "/cart")

	t.Log("search gives what is applied, and the refused render is marked")
	tab.Type("/configmap " + team.namespace + "/w")
	tab.Await("#matches a", "as applied; a newer render was refused")
	tab.Type(browser.Enter)
	tab.Await(".blame", "value: one")
	columns, err := strconv.ParseFloat(tab.Eval(`document.querySelector(".yaml").clientWidth / (parseFloat(getComputedStyle(document.querySelector(".yaml")).fontSize) * 0.61)`), 64)
	must(t, err)
	require.Greater(t, columns, 80.0)
	tab.Screenshot("applied")
	tab.Click(".notice a", "")
	tab.Await(".notice.refused", "not applied in full: its run failed in apply")
	tab.Await(".blame", "value: two")

	t.Log("what a run did stands apart from what it rendered")
	whatItDid := func(run string) string {
		tab.Go(team.page(t) + "#/compare?to=" + run)
		return tab.Await(".effects", "What run "+run+" did")
	}
	require.Contains(t, whatItDid(team.awaitNotReady("web", meta.ReconciliationFailedReason, "").Status.LastFinishedRun), "It applied nothing")
	tab.Await(".part", "1 object differs")
	require.Contains(t, tab.Await("select option:checked", "failed in apply"), bad)
	team.run(t, "approve", team.expand("NS/data"), "--reason", "unused")
	did := whatItDid(team.awaitPruned("data").Status.LastChangingRun)
	require.Contains(t, did, "8 deleted")
	require.Contains(t, did, "Deletions approved by admin (claimed): unused")
	tab.Await(".part", "0 objects differ")
	team.push(files{"app/a.yaml": configMap("a", "one")})
	team.awaitReady("app")
	drifted := team.configMap("a")
	team.patch(drifted, "data: {value: by-hand}")
	team.await(drifted, func() bool { return drifted.Data["value"] == "one" })
	require.Contains(t, whatItDid(team.reconcile("app").Status.LastChangingRun), `1 repaired`)
	tab.Await(".effect .values", `"by-hand" → "one"`)
	tab.Screenshot("effects")
}

func TestThePagePagesRunsAndFoldsRetries(t *testing.T) {
	const recursive = `patches: [{recursive: true, target: {kind: ConfigMap}, patch: "- {op: add, path: /data/x, value: x}"}]`
	team := newTeam(t, shared, files{"app/a.yaml": configMap("a", "1"), "top/app.yaml": kustomization("app")})
	team.create(kustomization("top", recursive))
	team.create(kustomization("absent", "retryInterval: 1s"))
	first := team.awaitReady("app").Status.LastFinishedRun
	for range 31 {
		team.reconcile("app")
	}
	tab := openPage(t, team.page(t), team.readerToken(readsAll))
	tab.Click(".row a", "/app")
	tab.Await(".card header", "30 runs")
	tab.Click("button", "Older runs")
	tab.Await(".runs", first)
	require.Equal(t, "null", tab.Eval(`document.querySelector("[data-row=older]")`))

	tab.Type("o")
	tab.Click(".row a", "/absent")
	tab.Await(".folded", "more retries that failed alike")
	tab.Screenshot("retries")
	require.Equal(t, "3", tab.Eval(`document.querySelectorAll(".runs tbody tr:has(.bad), .folded").length`))
	tab.Click(".folded button", "")
	tab.Await(".runs:not(:has(.folded))", "Retry")

	t.Log("a recursive patch shows its work in the run that declares it")
	tab.Go(team.page(t) + "#/runs/" + team.awaitReady("top").Status.LastFinishedRun)
	require.Contains(t, tab.Await(".legend tr", "applied below"), team.expand("in NS/app: ConfigMap/NS/a"))
	tab.Screenshot("recursive")
}

func TestThePageBehindAProxyOnASlowLink(t *testing.T) {
	content := files{"app/target.yaml": configMap("target", "1")}
	for i := range 51 {
		content[fmt.Sprintf("app/%d.yaml", i)] = configMap(fmt.Sprint("many", i), "1")
	}
	team := newTeam(t, shared, content)
	team.create(kustomization("app"))
	team.awaitReady("app")
	front := startFront(t, team.page(t))
	tab := openPage(t, front.address, team.readerToken(readsAll))

	tab.Type("/configmap/")
	tab.Await("#matches .more", "There are more")

	t.Log("Enter waits for the answer to what was typed last")
	release := make(chan struct{})
	front.intercept.Store(new(func(_ http.ResponseWriter, r *http.Request) bool {
		if strings.HasSuffix(r.URL.Path, "/objects") {
			<-release
		}
		return false
	}))
	tab.Type(" target" + browser.Enter)
	require.Equal(t, "", tab.Eval("location.hash"))
	close(release)
	tab.Await("h1", "/target")

	front.intercept.Store(new(func(w http.ResponseWriter, r *http.Request) bool {
		isSearch := strings.HasSuffix(r.URL.Path, "/objects")
		if isSearch {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		return isSearch
	}))
	tab.Type("/many")
	require.NotContains(t, tab.Await("#matches", "The search has failed: the server answered 503"), "Nothing matches")
}

func TestThePageSaysWhatATokenMayNotGet(t *testing.T) {
	team := newTeam(t, shared, files{"app/a.yaml": configMap("a", "1")})
	team.create(kustomization("app"))
	team.awaitReady("app")
	tab := openPage(t, team.page(t), team.readerToken("{apiGroups: [kustomize.toolkit.fluxcd.io], resources: [kustomizations], verbs: [list]}"))
	tab.Await(".notice", "Not checked: sources")
	tab.Click(".row a", "/app")
	tab.Await(".problem", "Not permitted")
	tab.Await(".facts", "1 object")
}

func TestThePageCountsFleetsThatNeedAPerson(t *testing.T) {
	team := newTeam(t, shared, perCluster("1"))
	team.addCluster("eu")
	team.addCluster("us")
	team.create(strings.Replace(fleetOf([]string{"eu", "us"}), "wait: true", "wait: true, deletionPolicy: Delete", 1))
	shop := team.awaitFleet(fleet.Complete, "eu=Healthy", "us=Healthy")
	tab := openPage(t, team.page(t), team.readerToken(readsAll))
	tab.Await(".tile.calm", "0Failed")

	team.patch(shop, "spec: {overrides: [{selector: {matchExpressions: [{key: a, operator: In}]}, variables: {cluster: x}}]}")
	tab.Await(".tile.bad", "1Failed")
	require.NotContains(t, tab.Await(".card > header", "InvalidFleet"), "Complete")
	team.patch(shop, "spec: {overrides: [{clusters: [eu], variables: {cluster: eu}}, {clusters: [us], variables: {cluster: us}}]}")
	team.awaitFleet(fleet.Complete, "eu=Healthy", "us=Healthy")

	team.push(perCluster("2"))
	team.awaitFleet(fleet.Complete, "eu=Healthy", "us=Healthy")
	team.run(t, "fleet", "rollback", team.expand("NS/shop"), "--reason", "slow")
	tab.Await(".attention.failures", "RolledBack")
	tab.Await(".attention.rollbacks article", "sluice fleet resume")
	tab.Await(".tile.bad", "1Failed")
	tab.Screenshot("fleet-rolled-back")
	require.Contains(t, team.ask("log", "-k", team.expand("NS/shop.eu")), "rolled back by admin (claimed): slow")
	team.run(t, "fleet", "resume", team.expand("NS/shop"))
	team.awaitFleet(fleet.Complete, "eu=Healthy", "us=Healthy")

	for _, name := range []string{"eu", "us"} {
		team.patch(&corev1.Secret{ObjectMeta: team.named(name)}, "metadata: {labels: {out: 'true'}}")
	}
	tab.Await("#held-count", "2")
	tab.Type("h")
	tab.Await(".deletion", "eu: its workloads would be deleted")
	tab.Screenshot("fleet-held")
	team.run(t, append(strings.Fields(tab.Await(".command code", "sluice fleet remove"))[1:], "--reason", "closed")...)
	tab.Await(".empty", "No deletion is held")
	must(t, team.AwaitGone(t.Context(), team.kustomization("shop.eu")))
	require.Contains(t, team.ask("log", "-k", team.expand("NS/shop.eu"), "-n", "1"), "removal approved by admin (claimed): closed")
}

// One installation shows all that takes a frozen process or a lost API server.
func TestThePageOfTwoReplicasAndAnAgent(t *testing.T) {
	t.Parallel()
	hub := ownCluster(t)
	hub.run(t, "install")
	var isDown atomic.Bool
	up := hub.proxy.upstream
	hub.proxy.upstream = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if isDown.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		up.ServeHTTP(w, r)
	})
	team := newTeam(t, hub, perCluster("1"))
	log := outsideStore(t)
	flags := append([]string{"--listen", "127.0.0.1:0", "--require-token", "--leader-election-lease-duration", "2m"}, log...)
	leader := hub.serveBeside(t, nil, flags...)
	_, err := leader.AwaitLine("leading the controllers")
	must(t, err)
	standby := hub.serveBeside(t, nil, flags...)
	pages := []string{listenerOf(t, leader, "health probe"), listenerOf(t, standby, "health probe")}
	awaitProbe(t, pages[1]+"/readyz", http.StatusOK)

	t.Log("a Fleet over the hub's API server and, through an agent, another")
	edge := *team
	edge.cluster = shared
	edge.create("{apiVersion: v1, kind: Namespace, metadata: {name: NS}}")
	keyFile := filepath.Join(t.TempDir(), "key")
	key := []byte(rand.Text() + rand.Text())
	must(t, os.WriteFile(keyFile, key, 0o600))
	team.addCluster("near")
	team.addClusterSecret("edge", map[string][]byte{"key": key}, fleet.AgentLabel+"=true")
	team.create(fleetOf([]string{"edge", "near"}))
	token := team.readerToken(readsAll)
	tab := openPage(t, startFront(t, pages...).address, token)
	tab.Await(".cluster", "edgeUnreachable")
	agent, err := shared.sluice.Start(t.Context(), "agent", "--nats", log[1], "--cluster", team.expand("NS/edge"), "--key-file", keyFile)
	must(t, err)
	t.Cleanup(func() { _ = agent.Stop(syscall.SIGKILL) })
	tab.Click(".cluster", "edgeHealthy")
	tab.Click(".facts a", "")
	tab.Click(".grid a", "ConfigMap/")
	tab.Await(".blame", "name: edge")
	edge.wantConfigMaps("edge=1")
	tab.Await("#link", "Live")

	t.Log("the API server is down")
	isDown.Store(true)
	require.Regexp(t, `^Stale since \d{4}-\d\d-\d\d \d\d:\d\d:\d\d: `, tab.Await("#stale", "the API server does not answer"))
	tab.Screenshot("stale")
	isDown.Store(false)
	tab.Await("#link", "Live")

	t.Log("the leader is frozen: its page gets no answer, and the standby's knows that nothing reconciles")
	ofLeader := openPage(t, pages[0]+"/", token)
	ofStandby := openPage(t, pages[1]+"/", token)
	must(t, syscall.Kill(leader.PID(), syscall.SIGSTOP))
	ofLeader.Await("#stale", "sluice does not answer")
	ofStandby.Await("#stale", "no sluice serve is reconciling")
	must(t, syscall.Kill(leader.PID(), syscall.SIGCONT))
	ofLeader.Await("#link", "Live")
	ofStandby.Await("#link", "Live")
}

func TestATypoKeepsTheEarlierRenders(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	must(t, os.CopyFS(dir, os.DirFS("../../docs/examples/shop")))
	apps := filepath.Join(dir, "clusters/production/apps.yaml")
	tab := browser.Open(t, startUI(t, dir, "clusters/production"))
	tab.Click(".row a", "flux-system/apps")
	tab.Await(".card header", "1 run")
	edit(t, apps, "minReadySeconds", "progressDeadlineSeconds")
	tab.Await(".card header", "2 runs")

	edit(t, apps, "kind: Kustomization", "kind: [Kustomization")
	tab.Await(".title .badge", "skipped")
	tab.Await(".card header", "2 runs")
	edit(t, apps, "kind: [Kustomization", "kind: Kustomization")
	tab.Await(".title .badge", "ready")
	tab.Click(".runs a", "Compare")
	tab.Await(".diff", "progressDeadlineSeconds")
}
