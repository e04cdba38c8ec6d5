package e2e

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/fluxcd/pkg/apis/meta"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/sluice-gitops/sluice/api/fleet"
	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/store"
	"github.com/sluice-gitops/sluice/test/kit/program"
)

// addCluster registers the team's own API server as one more cluster, behind
// a door. While that is locked, requests get no answer.
func (e *team) addCluster(name string, labels ...string) (lock *sync.RWMutex) {
	e.t.Helper()
	path := filepath.Join(e.t.TempDir(), name)
	door, err := startProxy(e.Config, path)
	must(e.t, err)
	lock, open := &sync.RWMutex{}, door.upstream
	door.upstream = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		lock.RLock()
		lock.RUnlock() //nolint:staticcheck,gocritic // to pass is all
		open.ServeHTTP(w, r)
	})
	e.t.Cleanup(func() {
		door.Listener.Close()
		door.CloseClientConnections()
	})
	kubeconfig, err := os.ReadFile(path)
	must(e.t, err)
	e.addClusterSecret(name, map[string][]byte{"value": kubeconfig}, labels...)
	return lock
}

func (e *team) addClusterSecret(name string, data map[string][]byte, labels ...string) {
	secret := &corev1.Secret{ObjectMeta: e.named(name), Data: data}
	secret.Labels = map[string]string{fleet.ClusterLabel: ""}
	for _, label := range labels {
		key, value, _ := strings.Cut(label, "=")
		secret.Labels[key] = value
	}
	must(e.t, e.Client.Create(e.t.Context(), secret))
}

// fleetOf gives each of clusters its name as the variable "cluster". Each of spec is one more field.
func fleetOf(clusters []string, spec ...string) string {
	var overrides []string
	for _, name := range clusters {
		overrides = append(overrides, fmt.Sprintf("{clusters: [%s], variables: {cluster: %[1]s}}", name))
	}
	return fmt.Sprintf(`apiVersion: sluice.gitops/v1
kind: Fleet
metadata: {name: shop, namespace: NS}
spec:
  clusterSelector: {matchExpressions: [{key: out, operator: DoesNotExist}]}
  template:
    spec: {interval: 1h, prune: true, wait: true, path: ./app, sourceRef: {kind: GitRepository, name: repo}}
  overrides: [%s]
  %s
`, strings.Join(overrides, ", "), strings.Join(spec, "\n  "))
}

// awaitFleet waits for a phase of the last commit's rollout, and for its clusters' states, as "name=State".
func (e *team) awaitFleet(phase fleet.Phase, states ...string) *fleet.Fleet {
	e.t.Helper()
	f := &fleet.Fleet{ObjectMeta: e.named("shop")}
	e.await(f, func() bool {
		var got []string
		for _, cluster := range f.Status.Clusters {
			got = append(got, cluster.Name+"="+string(cluster.State))
		}
		return f.Status.ObservedGeneration == f.Generation && f.Status.Rollout.Revision == e.revision && f.Status.Phase == phase && fmt.Sprint(got) == fmt.Sprint(states)
	})
	return f
}

func perCluster(value string) files { return files{"app/a.yaml": configMap("'${cluster}'", value)} }

func TestAFleetRollsOutInWaves(t *testing.T) {
	team := newTeam(t, shared, perCluster("1"))
	team.addCluster("canary", "ring=0")
	team.addCluster("eu", "ring=1")
	team.addCluster("us", "ring=1")
	team.create(fleetOf([]string{"canary", "eu", "us"}, "maxInFlight: 1", "waves: [{name: first, selector: {matchLabels: {ring: '0'}}}, {name: second, needsApproval: true}]"))
	shop := team.expand("NS/shop")

	team.awaitFleet(fleet.AwaitingApproval, "canary=Healthy", "eu=Pending", "us=Pending")
	team.wantConfigMaps("canary=1")
	team.wantExit(t, 1, "none to go back to", "fleet", "rollback", shop)
	team.run(t, "fleet", "approve", shop)
	f := team.awaitFleet(fleet.Complete, "canary=Healthy", "eu=Healthy", "us=Healthy")
	require.True(t, isTrue(f.Status.Conditions, meta.ReadyCondition))
	require.Regexp(t, `second +eu +Healthy +`+team.revision[:18]+"\n", team.run(t, "fleet", shop))

	t.Log("an approval is for one rollout, and those who wait keep up the old revision")
	team.push(perCluster("2"))
	team.awaitFleet(fleet.AwaitingApproval, "canary=Healthy", "eu=Pending", "us=Pending")
	team.remove(team.configMap("eu"))
	team.await(team.configMap("eu"), func() bool { return true })
	team.patch(team.kustomization("shop.us"), "spec: {timeout: 9m}")
	team.reconcile("shop.us")
	team.wantConfigMaps("canary=2", "eu=1", "us=1")

	t.Log("a pause holds an approved wave")
	team.run(t, "fleet", "approve", shop)
	team.awaitFleet(fleet.Complete, "canary=Healthy", "eu=Healthy", "us=Healthy")
	team.run(t, "fleet", "pause", shop)
	team.push(perCluster("3"))
	team.awaitFleet(fleet.Paused, "canary=Pending", "eu=Pending", "us=Pending")
	team.run(t, "fleet", "resume", shop)
	team.awaitFleet(fleet.AwaitingApproval, "canary=Healthy", "eu=Pending", "us=Pending")

	t.Log("a bad commit stops at the first wave")
	team.push(files{"app/bad.yaml": "{apiVersion: v1, kind: Service, metadata: {name: web, namespace: NS}, spec: {ports: [{port: 99999}]}}"})
	f = team.awaitFleet(fleet.Halted, "canary=Failed", "eu=Pending", "us=Pending")
	require.Contains(t, condition(f.Status.Conditions, meta.ReadyCondition).Message, "1 cluster failed in wave first. canary: Service/")
	team.wantConfigMaps("canary=3", "eu=2", "us=2")

	t.Log("a rollback goes to the last rollout that reached all waves")
	team.run(t, "fleet", "rollback", shop)
	team.awaitFleet(fleet.RolledBack, "canary=Healthy", "eu=Pending", "us=Pending")
	team.wantConfigMaps("canary=2", "eu=2", "us=2")
	team.push(perCluster("4"), "app/bad.yaml")
	f = team.awaitFleet(fleet.AwaitingApproval, "canary=Healthy", "eu=Pending", "us=Pending")
	require.NotContains(t, f.Annotations, fleet.RollbackAnnotation)
	team.wantConfigMaps("canary=4", "eu=2", "us=2")
}

func TestAFleetTakesAFailedRolloutBack(t *testing.T) {
	team := newTeam(t, shared, perCluster("1"))
	team.addCluster("a")
	team.addCluster("b")
	team.create(fleetOf([]string{"a", "b"}, "maxInFlight: 1", "rollbackOnFailure: true"))
	team.awaitFleet(fleet.Complete, "a=Healthy", "b=Healthy")
	team.push(files{"app/a.yaml": configMap("'${cluster}'", "2"), "app/b.yaml": configMap("'only-for-${cluster/b/B}'", "2")})
	team.awaitFleet(fleet.RolledBack, "a=Healthy", "b=Healthy")
	team.wantConfigMaps("a=1", "b=1")
}

func TestAnUnreachableClusterDelaysNoOtherAndCatchesUp(t *testing.T) {
	team := newTeam(t, shared, perCluster("1"))
	door := team.addCluster("away", "ring=0")
	team.addCluster("here", "ring=0")
	team.addCluster("later")
	team.create(fleetOf([]string{"away", "here", "later"}, "waves: [{name: first, maxInFlight: 1, selector: {matchLabels: {ring: '0'}}}]"))
	team.awaitFleet(fleet.Complete, "away=Healthy", "here=Healthy", "later=Healthy")

	door.Lock()
	team.push(perCluster("2"))
	team.awaitFleet(fleet.Complete, "away=Unreachable", "here=Healthy", "later=Healthy")
	team.wantConfigMaps("away=1", "here=2", "later=2")
	door.Unlock()
	team.awaitFleet(fleet.Complete, "away=Healthy", "here=Healthy", "later=Healthy")
	team.wantConfigMaps("away=2", "here=2", "later=2")
}

func TestAClusterThatReturnsToAHaltedRolloutStaysBehind(t *testing.T) {
	team := newTeam(t, shared, perCluster("1"))
	door := team.addCluster("away")
	team.addCluster("here")
	team.create(fleetOf([]string{"away", "here"}))
	team.awaitFleet(fleet.Complete, "away=Healthy", "here=Healthy")

	door.Lock()
	team.push(files{"app/a.yaml": configMap("'${cluster/here/Here}'", "2")})
	team.awaitNotReady("shop.away", "ClusterUnreachable", "when the rollout goes on")
	door.Unlock()
	team.awaitFleet(fleet.Halted, "away=Unreachable", "here=Failed")
	team.push(perCluster("3"))
	team.awaitFleet(fleet.Complete, "away=Healthy", "here=Healthy")
	require.Len(t, team.awaitReady("shop.away").Status.History, 2)
}

func TestAClusterThatWaitsForItsWaveKeepsWhatItHas(t *testing.T) {
	team := newTeam(t, shared, files{"app/a.yaml": configMap("'${cluster}'", "1"), "app/b.yaml": configMap("'${cluster}-b'", "1"), "infra/a.yaml": configMap("infra", "1")})
	team.addCluster("canary", "ring=0")
	team.addCluster("eu")
	team.create(kustomization("infra"))
	team.create(strings.Replace(fleetOf([]string{"canary", "eu"}, "waves: [{name: first, selector: {matchLabels: {ring: '0'}}}, {name: second, needsApproval: true}]"),
		"wait: true", "wait: true, dependsOn: [{name: infra}]", 1))
	awaitApproval := func() { team.awaitFleet(fleet.AwaitingApproval, "canary=Healthy", "eu=Pending") }
	approve := func() string {
		awaitApproval()
		team.run(t, "fleet", "approve", team.expand("NS/shop"))
		team.awaitFleet(fleet.Complete, "canary=Healthy", "eu=Healthy")
		return team.awaitReady("shop.eu").Status.LastFinishedRun
	}
	first := approve()

	t.Log("though its dependency has a newer revision")
	team.push(perCluster("2"))
	awaitApproval()
	team.remove(team.configMap("eu"))
	team.await(team.configMap("eu"), func() bool { return true })
	approve()

	t.Log("though the files change under one revision, and it is suspended and resumed")
	team.patch(team.source(), "spec: {ignore: app/b.yaml}")
	awaitApproval()
	team.patch(team.kustomization("shop.eu"), "spec: {suspend: true}")
	team.patch(team.kustomization("shop.eu"), "spec: {suspend: false}")
	team.reconcile("shop.eu")
	team.wantConfigMaps("canary=2", "eu=2", "eu-b=1", "infra=1")

	t.Log("and a rollback of its own lasts until its turn")
	team.run(t, "rollback", "--data-dir", team.dataDir, first)
	team.awaitRolledBack("shop.eu", first)
	team.push(perCluster("3"))
	awaitApproval()
	require.NotNil(t, team.reconcile("shop.eu").Status.Rollback)
	approve()
	team.wantConfigMaps("canary=3", "eu=3", "infra=1")
}

func TestEqualRendersAreMadeOnce(t *testing.T) {
	patched := strings.Replace(fleetOf(nil), "overrides: []", `overrides:
    - selector: {matchLabels: {size: big}}
      patches:
        - target: {kind: ConfigMap}
          patch: |
            - {op: add, path: /data/size, value: big}
            - {op: replace, path: /metadata/name, value: big}`, 1)
	team := newTeam(t, shared, files{"app/a.yaml": configMap("a", "1"), "hub/fleet.yaml": patched})
	team.addCluster("a")
	team.addCluster("b")
	team.addCluster("c", "size=big")
	team.addCluster("d", "size=big")
	team.addCluster("e")
	team.create(kustomization("hub"))
	team.awaitFleet(fleet.Complete, "a=Healthy", "b=Healthy", "c=Healthy", "d=Healthy", "e=Healthy")

	visited, err := bus.Visit(t.Context(), team.dataDir)
	must(t, err)
	defer visited.Close()
	builds := 0
	for entry, err := range store.NewLog(visited).Events(t.Context(), bus.Key{Namespace: team.namespace}, 0) {
		if must(t, err); entry.Stage == "build" && entry.Object.Cluster != store.LocalCluster {
			builds++
		}
	}
	require.Equal(t, 2, builds)
	for _, name := range []string{"shop.c", "shop.d"} {
		run := team.awaitReady(name).Status.LastFinishedRun
		require.Regexp(t, `hub/fleet.yaml:11 .*size: big`, team.run(t, "blame", "--data-dir", team.dataDir, "--run", run, team.expand("ConfigMap/NS/big")))
		team.run(t, "replay", "--data-dir", team.dataDir, run)
	}
}

func TestClustersOfClusterAPIAndOfAgents(t *testing.T) {
	const refusedValue = "no-label-may-hold-this"
	t.Parallel()
	hub := ownCluster(t)
	hub.run(t, "install")
	team := newTeam(t, hub, files{"app/a.yaml": configMap("'${cluster}'", "v${value}")})
	team.create(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: clusters.cluster.x-k8s.io}, spec: {
  group: cluster.x-k8s.io, scope: Namespaced, names: {kind: Cluster, plural: clusters},
  versions: [{name: v1beta2, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}`)
	hub.run(t, "install") // which waits for CRDs to be served
	listing := hub.proxy.hold(http.MethodGet, "/apis/cluster.x-k8s.io/v1beta2/clusters")
	hub.serve(t, "--data-dir", hub.dataDir)
	team.create("{apiVersion: v1, kind: Secret, metadata: {name: vars, namespace: NS}, stringData: {value: alue-one, refused: " + refusedValue + "}}")
	team.create("{apiVersion: cluster.x-k8s.io/v1beta2, kind: Cluster, metadata: {name: managed, namespace: NS, labels: {ring: '0'}}}")
	kubeconfig, err := os.ReadFile(hub.Kubeconfig)
	must(t, err)
	for _, name := range []string{"managed-kubeconfig", "managed-ca"} {
		secret := &corev1.Secret{ObjectMeta: team.named(name), Data: map[string][]byte{"value": kubeconfig}}
		secret.Labels = map[string]string{"cluster.x-k8s.io/cluster-name": "managed"}
		must(t, hub.Client.Create(t.Context(), secret))
	}

	// The agent's cluster is the shared one, of which this hub knows nothing.
	edge := *team
	edge.cluster = shared
	edge.create("{apiVersion: v1, kind: Namespace, metadata: {name: NS}}")
	key := rand.Text() + rand.Text()
	team.addClusterSecret("edge", map[string][]byte{"key": []byte(key)}, fleet.AgentLabel+"=true")
	startAgent := func(key string) *program.Server {
		keyFile := filepath.Join(t.TempDir(), "key")
		must(t, os.WriteFile(keyFile, []byte(key), 0o600))
		url, err := os.ReadFile(filepath.Join(hub.dataDir, "endpoint"))
		must(t, err)
		agent, err := shared.sluice.Start(t.Context(), "agent", "--nats", string(url), "--cluster", team.expand("NS/edge"), "--key-file", keyFile)
		must(t, err)
		return agent
	}
	team.create(strings.Replace(fleetOf([]string{"managed", "edge"}, "waves: [{name: first, selector: {matchLabels: {ring: '0'}}}]"),
		"wait: true", "wait: true, postBuild: {substituteFrom: [{kind: Secret, name: vars}]}", 1))
	t.Log("Clusters that cannot be listed hold up their Fleet, and not the source that it has waited for")
	f := &fleet.Fleet{ObjectMeta: team.named("shop")}
	team.await(f, func() bool {
		return strings.Contains(condition(f.Status.Conditions, meta.ReadyCondition).Message, "cannot be listed")
	})
	listing.release()
	f = team.awaitFleet(fleet.Complete, "managed=Healthy", "edge=Unreachable")
	require.Equal(t, "first", f.Status.Clusters[0].Wave)

	t.Log("another cluster's key opens nothing")
	impostor := startAgent(rand.Text() + rand.Text())
	_, err = impostor.AwaitLine("the hub has another key")
	must(t, err)
	must(t, impostor.Stop(syscall.SIGTERM))
	edge.wantConfigMaps()

	agent := startAgent(key)
	team.awaitFleet(fleet.Complete, "managed=Healthy", "edge=Healthy")
	edge.wantConfigMaps("edge=value-one")
	team.wantConfigMaps("managed=value-one")

	t.Log("it prunes, and takes more than one message holds")
	large := files{"app/a.yaml": configMap("'${cluster}-2'", "2")}
	for i := range 3 {
		var noise strings.Builder
		for noise.Len() < 600_000 {
			noise.WriteString(strings.ToLower(rand.Text()))
		}
		large[fmt.Sprintf("app/large%d.yaml", i)] = fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {name: large%d, namespace: NS}, stringData: {a: %s}}", i, noise.String())
	}
	team.push(large)
	team.awaitFleet(fleet.Complete, "managed=Healthy", "edge=Healthy")
	edge.wantConfigMaps("edge-2=2")
	require.True(t, edge.exists(&corev1.Secret{ObjectMeta: team.named("large2")}))

	t.Log("the hub masks what the agent reports")
	team.patch(team.kustomization("shop.edge"), `spec: {patches: [{target: {kind: ConfigMap}, patch: '- {op: add, path: /metadata/labels, value: {a: "${refused} !"}}'}]}`)
	member := team.awaitNotReady("shop.edge", meta.ReconciliationFailedReason, "*** !")
	must(t, agent.Stop(syscall.SIGTERM))
	require.NotContains(t, fmt.Sprint(member.Status, agent.Log()), refusedValue)

	t.Log("without its key, the cluster is let go")
	team.patch(f, "spec: {template: {spec: {deletionPolicy: Delete}}}")
	team.remove(&corev1.Secret{ObjectMeta: team.named("edge")})
	must(t, team.AwaitGone(t.Context(), member))
}
