package e2e

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/sluice-gitops/sluice/api/fleet"
	"github.com/sluice-gitops/sluice/test/kit/browser"
)

// page returns the address of the server's --listen.
func (c *cluster) page(t *testing.T) string {
	t.Helper()
	return listenerOf(t, c.server, "health probe") + "/"
}

// link returns the link to the page that the server has logged.
func (c *cluster) link(t *testing.T) string {
	t.Helper()
	line, err := c.server.AwaitLine("open the web page")
	must(t, err)
	var logged struct{ Link string }
	must(t, json.Unmarshal([]byte(line), &logged))
	return logged.Link
}

// readAPI returns what a route of the API answers to the holder of the server's link.
func (c *cluster) readAPI(t *testing.T, route string) []byte {
	t.Helper()
	address, header := openLink(c.link(t))
	status, body := send(t, http.MethodGet, address+"api/v1/"+route, "", header)
	require.NotEqual(t, http.StatusUnauthorized, status)
	return body
}

// readerToken returns that of a ServiceAccount which may read ConfigMaps, and what rules add, in the team's namespace.
func (e *team) readerToken(rules string) string {
	e.t.Helper()
	e.create("{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: reader, namespace: NS}, rules: [" + rules + "]}")
	e.create(`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: reader, namespace: NS},
  roleRef: {kind: Role, name: reader}, subjects: [{kind: ServiceAccount, name: tenant, namespace: NS}]}`)
	e.admitTenant("get")
	request := &authenticationv1.TokenRequest{}
	must(e.t, e.Client.SubResource("token").Create(e.t.Context(), &corev1.ServiceAccount{ObjectMeta: e.named("tenant")}, request))
	return request.Status.Token
}

const readsFlux = "{apiGroups: [kustomize.toolkit.fluxcd.io, helm.toolkit.fluxcd.io, sluice.gitops], resources: ['*'], verbs: [get, list]}"

func TestThePageOfACluster(t *testing.T) {
	team := newTeam(t, shared, files{"app/a.yaml": configMap("'${cluster}'", "1"), "web/a.yaml": configMap("a", "1"), "web/b.yaml": configMap("b", "1"), "late/c.yaml": configMap("c", "1")})
	team.addCluster("canary", "ring=0")
	team.addCluster("eu")
	team.addCluster("us")
	team.create(fleetOf([]string{"canary", "eu", "us"}, "waves: [{name: first, selector: {matchLabels: {ring: '0'}}}, {name: second, needsApproval: true}]"))
	team.create(kustomization("web"))
	token := team.readerToken(readsFlux)
	team.awaitReady("web")
	team.awaitFleet(fleet.AwaitingApproval, "canary=Healthy", "eu=Pending", "us=Pending")

	t.Log("a token that is refused, and one that is not")
	tab := browser.Open(t, team.page(t))
	tab.Await(".sign-in", "")
	tab.Type("guess" + browser.Enter)
	tab.Await(".sign-in .problem", "the cluster does not accept this token")
	tab.Screenshot("sign-in")
	tab.Eval(`document.querySelector("#token").value = "` + token + `"`)
	tab.Type(browser.Enter)
	require.Contains(t, tab.Await(".row", team.namespace+"/web"), "ready")

	t.Log("a fleet's waves, which follow the rollout")
	tab.Await(".wave.current", "second0 of 2 healthyeuPending")
	approve := strings.Fields(tab.Await(".command code", "sluice fleet approve"))
	tab.Screenshot("fleet")
	team.run(t, approve[1:]...)
	tab.Await(".wave", "second2 of 2 healthy")

	t.Log("held deletions, with a command that works")
	tab.Type("h")
	tab.Await(".empty", "No deletion is held")
	team.push(files{"web/kustomization.yaml": "resources: [a.yaml, b.yaml]\npatches: [{target: {}, patch: '{$patch: delete, kind: ConfigMap, metadata: {name: b}}'}]"})
	require.Contains(t, tab.Await(".deletion", team.expand("ConfigMap/NS/b")), "web/kustomization.yaml:2")
	tab.Await("#held-count", "2")
	tab.Screenshot("held")
	team.run(t, strings.Fields(tab.Await(".command code", "sluice approve"))[1:]...)
	tab.Await(".empty", "No deletion is held")

	t.Log("a run from the log, with the patch that deleted")
	tab.Type("o")
	tab.Click(".row a", "/web")
	tab.Await(".list", "DeletionsDue")
	tab.Screenshot("runs")
	tab.Click(".facts a", "")
	tab.Await(".timeline", "apply")
	tab.Click(".cell", "")
	tab.Await(".detail .removed", "kind: ConfigMap")
	tab.Screenshot("run")

	t.Log("a run under way keeps the focus when the overview changes")
	team.create(kustomization("late", "dependsOn: [{name: absent}]", "patches: [{target: {}, patch: '{kind: x, metadata: {name: x}}'}]"))
	tab.Type("o")
	tab.Await(".row", "absent")
	tab.Click(".row a", "/late")
	tab.Click(".list a", "")
	tab.Await(".cell", "")
	tab.Eval(`(document.querySelector(".cell").focus(), document.querySelector("h1").className = "stale")`)
	team.create(kustomization("idle", "suspend: true"))
	tab.Await("h1:not(.stale)", "Run ")
	require.Equal(t, "true", tab.Eval(`document.activeElement.matches(".cell")`))
}

func TestATokenSeesOnlyWhatItMayRead(t *testing.T) {
	content := func(text string) files {
		return files{
			"app/a.yaml":             configMap("a", "1"),
			"app/account.yaml":       "{apiVersion: v1, kind: ServiceAccount, metadata: {name: a, namespace: NS, annotations: {note: private-" + text + "}}}",
			"app/role.yaml":          "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: NS, namespace: NS, annotations: {note: private-" + text + "}}}",
			"app/kustomization.yaml": "resources: [a.yaml, account.yaml, role.yaml]\npatches: [{target: {}, patch: '{kind: x, metadata: {name: x, annotations: {note: " + text + "}}}'}]",
		}
	}
	team := newTeam(t, shared, content("one"))
	team.create(kustomization("app"))
	team.create(kustomization("other", "suspend: true"))
	team.addCluster("far")
	team.create(strings.Replace(kustomization("far", "kubeConfig: {secretRef: {name: far}}"), "./far", "./remote", 1))
	token := team.readerToken(`{apiGroups: [kustomize.toolkit.fluxcd.io], resources: [kustomizations], verbs: [get], resourceNames: [app, far, parent]},
  {apiGroups: [rbac.authorization.k8s.io], resources: [clusterroles], verbs: [get]}`)
	team.awaitReady("app")
	changed := content("two")
	changed["parent/child.yaml"], changed["child/c.yaml"] = kustomization("child"), configMap("private-child", "1")
	changed["remote/r.yaml"] = configMap("r", "private-remote")
	team.push(changed)
	run, far := team.awaitReady("app").Status.LastChangingRun, team.awaitReady("far").Status.LastChangingRun
	team.create(kustomization("parent", `patches: [{recursive: true, target: {kind: ConfigMap, name: privat-child}, patch: "- {op: add, path: /data/x, value: x}"}]`))
	team.awaitReady("child")
	parent := team.awaitReady("parent").Status.LastChangingRun
	require.Contains(t, team.ask("tree", "--run", parent, "-o", "json"), "ConfigMap/NS/private-child")
	source := team.expand("kind=GitRepository&namespace=NS")

	ask := func(route, token string) (int, string) {
		status, body := send(t, http.MethodGet, team.page(t)+team.expand(route), "", http.Header{"Authorization": {"Bearer " + token}})
		return status, string(body)
	}
	for _, c := range []struct {
		route, holds string
		status       int
	}{
		{"overview", `"owners":[]`, http.StatusOK},
		{"objects?q=NS", `"objects":[]`, http.StatusOK},
		{"runs?limit=1", `"namespace":"NS"`, http.StatusOK},
		{"runs?" + source, `{"runs":[]}`, http.StatusOK},
		{"runs/1", "may not get", http.StatusForbidden},
		{"changes?namespace=NS", `"from":"one","to":"two"`, http.StatusOK},
		{"runs/" + run + "/patches", `"ServiceAccount/NS/a":"applied"`, http.StatusOK},
		{"runs/" + run + "/patches/0?object=ConfigMap/NS/a", "note: two", http.StatusOK},
		{"runs/" + run + "/patches/0?object=ServiceAccount/NS/a", "may not get ServiceAccount/NS/a", http.StatusForbidden},
		{"runs/" + run + "/blame?object=ConfigMap/a", "note: two", http.StatusOK},
		{"runs/" + run + "/blame?object=ServiceAccount/a", "may not get", http.StatusForbidden},
		{"runs/" + run + "/blame?object=ClusterRole/NS", "may not get", http.StatusForbidden},
		{"runs/" + run + "/explain?subject=ServiceAccount/a", "may not get", http.StatusForbidden},
		{"runs/" + run + "/explain?subject=app/kustomization.yaml", "note: two", http.StatusOK},
		{"runs/" + run + "/diff", "note: two", http.StatusOK},
		{"runs/" + parent + "/patches?below=true", `"verdict":"idle"`, http.StatusOK},
		{"runs/" + parent + "/blame?below=true&object=ConfigMap/c", "no run renders", http.StatusNotFound},
		{"runs/" + far + "/blame?object=ConfigMap/r", "may not get", http.StatusForbidden},
	} {
		status, body := ask("api/v1/"+c.route, token)
		assert.Equal(t, c.status, status, "%s: %s", c.route, body)
		assert.Contains(t, body, team.expand(c.holds), c.route)
		assert.NotContains(t, body, "private-", c.route)
		assert.NotRegexp(t, `"object":"(ServiceAccount|ClusterRole)`, body, c.route)
		status, _ = ask("api/v1/"+c.route, "")
		assert.Equal(t, http.StatusUnauthorized, status, c.route)
	}
	for _, open := range []string{"healthz", "readyz", "metrics"} {
		status, _ := ask(open, "")
		assert.Equal(t, http.StatusOK, status, open)
	}

	t.Log("the commands print through the API what they print from the store")
	remote := team.sluice
	remote.Env = []string{"SLUICE_TOKEN=" + token}
	for _, args := range [][]string{
		{"log", run}, {"log", "-k", team.expand("NS/app"), "--since", "1h", "-n", "1"}, {"log", "--object", team.expand("ConfigMap/NS/a")},
		{"blame", "--run", run, "ConfigMap/a"}, {"explain", "--run", run, "ConfigMap/a", "-o", "json"}, {"diff", "--run", run, "--run", run},
	} {
		output, err := remote.Run(t.Context(), append(args, "--server", team.page(t))...)
		require.NoError(t, err, output)
		assert.Equal(t, team.expand(team.ask(args...)), output)
	}
	output, err := remote.Run(t.Context(), "log", "--server", "http://sluice.invalid")
	require.Error(t, err)
	require.Contains(t, output, "in the clear")
}
