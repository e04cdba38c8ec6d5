package e2e

import (
	"encoding/base64"
	"fmt"
	"maps"
	"net/http"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/sluice-gitops/sluice/api/fleet"
)

// awaitCost repeats a change until it costs the requests wanted, each as "METHOD path". A cache or a watch that
// is behind, or a run that is slow, adds some.
func (e *team) awaitCost(want map[string]int, change func(try int)) {
	e.t.Helper()
	count := func() map[string]int {
		got := map[string]int{}
		for request := range want {
			method, path, _ := strings.Cut(e.expand(request), " ")
			got[request] = e.proxy.count(method, path)
		}
		return got
	}
	waiting := patience(e.t)
	for try := 1; ; try++ {
		count()
		change(try)
		got := count()
		if maps.Equal(got, want) {
			return
		}
		require.NoError(e.t, waiting.Err(), "the last change cost %v", got)
	}
}

const kustomizationsPath = "/apis/kustomize.toolkit.fluxcd.io/v1/namespaces/NS/kustomizations/"

func TestAFirstSyncReadsNoObject(t *testing.T) {
	team := newTeam(t, shared, files{"app/a.yaml": configMap("a", "1"), "app/b.yaml": configMap("b", "1")})
	write := team.proxy.hold(http.MethodPatch, team.configMapPath("a"))
	team.create(kustomization("app"))
	write.await(t)
	require.Zero(t, team.proxy.count(http.MethodGet, team.configMapPath("a")))
	require.Equal(t, []string{"a", "b"}, team.compared("a", "b"))
	write.release()
	team.awaitReady("app")
}

func TestACommitToAFleetCostsWhatItChanges(t *testing.T) {
	team := newTeam(t, shared, files{"app/a.yaml": configMap("a", "0"), "app/b.yaml": configMap("b", "0")})
	kubeconfig, err := os.ReadFile(shared.sluice.Kubeconfig)
	must(t, err)
	team.addClusterSecret("eu", map[string][]byte{"value": kubeconfig})
	team.create(strings.Replace(fleetOf(nil), "wait: true, ", "", 1))
	team.awaitFleet(fleet.Complete, "eu=Healthy")
	const (
		readSecret  = "GET /api/v1/namespaces/NS/secrets/eu"
		readMember  = "GET " + kustomizationsPath + "shop.eu"
		writeStatus = "PUT " + kustomizationsPath + "shop.eu/status"
		readA       = "GET /api/v1/namespaces/NS/configmaps/a"
		readB       = "GET /api/v1/namespaces/NS/configmaps/b"
	)
	push := func(content files) {
		team.compared("a", "b")
		team.push(content)
		team.awaitReady("shop.eu")
		team.awaitFleet(fleet.Complete, "eu=Healthy")
	}

	t.Log("only apply reads the Secret and the member, and it sends only what has changed")
	team.awaitCost(map[string]int{readSecret: 1, readMember: 2, writeStatus: 2, readA: 1, readB: 0}, func(try int) {
		push(files{"app/a.yaml": configMap("a", strconv.Itoa(try))})
	})
	require.Equal(t, []string{"a"}, team.compared("a", "b"))

	t.Log("a commit that the render did not read is not applied")
	team.awaitCost(map[string]int{readSecret: 0, readMember: 0, writeStatus: 1, readA: 0, readB: 0}, func(int) { push(unread()) })

	t.Log("drift is still repaired, and another change of the spec compares everything")
	b := team.configMap("b")
	team.patch(b, "data: {value: edited}")
	team.await(b, func() bool { return b.Data["value"] == "0" })
	team.compared("a", "b")
	team.patch(team.kustomization("shop.eu"), "spec: {timeout: 9m}")
	team.awaitReady("shop.eu")
	require.Equal(t, []string{"a", "b"}, team.compared("a", "b"))

	t.Log("a changed Secret takes effect with no commit")
	secret := &corev1.Secret{ObjectMeta: team.named("eu")}
	team.patch(secret, "data: {value: "+base64.StdEncoding.EncodeToString([]byte("["))+"}")
	team.awaitNotReady("shop.eu", "ClusterUnreachable", "it cannot be parsed")
	secret.Data["value"] = append(kubeconfig, "# rotated\n"...)
	must(t, team.Client.Update(t.Context(), secret))
	team.awaitReady("shop.eu")
}

func TestOnlyTheStagesOfAnUpgradeReadItsHelmRelease(t *testing.T) {
	team := newTeam(t, shared, unread())
	team.serveCharts(shop("1.0.0", nil))
	team.create(helmRelease("web"))
	team.awaitRelease("web", 1)
	// Lookup and apply read it as they start, and apply again before each of Helm's four writes. The controller asks who has edited the spec.
	team.awaitCost(map[string]int{"GET /apis/helm.toolkit.fluxcd.io/v2/namespaces/NS/helmreleases/web": 7}, func(try int) {
		team.patch(team.helmRelease("web"), fmt.Sprintf("spec: {maxHistory: 0, values: {word: try-%d}}", try))
		team.awaitRelease("web", 1+try)
	})
}
