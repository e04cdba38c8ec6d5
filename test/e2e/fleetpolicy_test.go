package e2e

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/fluxcd/pkg/apis/meta"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/api/changepolicy"
	"github.com/sluice-gitops/sluice/api/fleet"
	"github.com/sluice-gitops/sluice/test/kit/program"
)

// awaitFleetChange waits until the Fleet holds the last commit, with each text in the message.
func (e *team) awaitFleetChange(texts ...string) *fleet.Fleet {
	e.t.Helper()
	f := &fleet.Fleet{ObjectMeta: e.named("shop")}
	e.await(f, func() bool {
		message := condition(f.Status.Conditions, meta.ReadyCondition).Message
		lacks := func(text string) bool { return !strings.Contains(message, text) }
		isCurrent := f.Status.ObservedGeneration == f.Generation && f.Status.Change.IsHeld() && f.Status.Change.Revision == e.revision
		return isCurrent && !slices.ContainsFunc(texts, lacks)
	})
	return f
}

func (e *team) setTimeZone(cluster, zone string) {
	e.patch(&corev1.Secret{ObjectMeta: e.named(cluster)}, fmt.Sprintf("metadata: {annotations: {%s: %s}}", changepolicy.TimeZoneAnnotation, zone))
}

// alsoIn returns the team in another cluster, which gets its namespace.
func (e *team) alsoIn(other *cluster) *team {
	there := *e
	there.cluster = other
	there.create("{apiVersion: v1, kind: Namespace, metadata: {name: NS}}")
	return &there
}

func TestAFleetUnderAPolicyOnThreeAPIServers(t *testing.T) {
	t.Parallel()
	hub := ownCluster(t)
	hub.run(t, "install")
	hub.serve(t, "--data-dir", hub.dataDir)
	team := newTeam(t, hub, files{"app/a.yaml": configMap("a", "1"), "app/cart.yaml": cart("cart:1")})
	tokyo := team.alsoIn(ownCluster(t))
	edge := team.alsoIn(shared)
	edge.create(configMap("foreign", "theirs"))
	tokyo.create(configMap("foreign", "theirs"))
	door := filepath.Join(t.TempDir(), "tokyo")
	proxy, err := startProxy(tokyo.Config, door)
	must(t, err)
	t.Cleanup(func() {
		proxy.Listener.Close()
		proxy.CloseClientConnections()
	})
	kubeconfig, err := os.ReadFile(door)
	must(t, err)
	team.addClusterSecret("tokyo", map[string][]byte{"value": kubeconfig})
	key := []byte(rand.Text() + rand.Text())
	keyFile := filepath.Join(t.TempDir(), "key")
	must(t, os.WriteFile(keyFile, key, 0o600))
	team.addClusterSecret("edge", map[string][]byte{"key": key}, fleet.AgentLabel+"=true", "ring=0")
	team.setTimeZone("edge", "UTC")

	// The window is the two hours around now, which is another time of day in Tokyo.
	start := time.Now().UTC().Add(-time.Hour)
	team.addPolicy("review", "selector: {}", "needsApproval: true",
		fmt.Sprintf("windows: [{type: allow, schedule: '%d %d * * *', duration: 2h, timeZone: UTC, useClusterTimeZone: true}]", start.Minute(), start.Hour()))
	url, err := os.ReadFile(filepath.Join(hub.dataDir, "endpoint"))
	must(t, err)
	startAgent := func() *program.Server {
		agent, err := shared.sluice.Start(t.Context(), "agent", "--nats", string(url), "--cluster", team.expand("NS/edge"), "--key-file", keyFile)
		must(t, err)
		return agent
	}
	agent := startAgent()
	const live = `patches: [{live: true, target: {kind: ConfigMap, name: foreign, namespace: NS}, patch: '[{"op": "replace", "path": "/data/value", "value": "ours"}]'}], `
	team.create(strings.Replace(fleetOf(nil, "waves: [{name: canary, selector: {matchLabels: {ring: '0'}}, soak: 1h}]"), "prune: true, ", "prune: true, "+live, 1))

	t.Log("the rollout is approved once, before any cluster has it")
	held := team.awaitFleetChange("review: it needs approval").Status.Change
	require.Contains(t, team.ask("approve", team.expand("NS/shop"), "--change", "--dry-run"), "+kind: Deployment")
	require.False(t, team.exists(team.kustomization("shop.edge")))
	team.approveChange("Fleet/NS/shop", "--code", held.Digest, "--reason", "first")
	edge.rollOutCart(1, rolledOut)
	f := team.awaitFleet(fleet.Progressing, "edge=Soaking", "tokyo=Pending")

	t.Log("the agent's cluster has live patches, and drift by watch")
	edge.wantConfigMaps("a=1", "foreign=ours")
	edge.driftAndAwait("foreign", "ours")
	edge.driftAndAwait("a", "1")

	t.Log("a shorter soak needs approval")
	edge.rollOutCart(1, "status: {observedGeneration: 1, readyReplicas: 0, availableReplicas: 0}")
	team.awaitHealthCheck("shop.edge")
	team.setTimeZone("tokyo", "UTC")
	team.patch(f, "spec: {waves: [{name: canary, selector: {matchLabels: {ring: '0'}}, soak: 10s}]}")
	shorter := team.awaitFleetChange("it needs approval").Status.Change
	require.Equal(t, "canary (ring=0, soak 1h0m0s) → canary (ring=0, soak 10s)", shorter.Changes[0].Values)
	member := team.kustomization("shop.edge")
	require.True(t, team.exists(member))
	require.Equal(t, "1h0m0s", member.Annotations[api.SoakAnnotation])
	team.approveChange("Fleet/NS/shop")
	team.await(member, func() bool { return member.Annotations[api.SoakAnnotation] == "10s" })
	team.setTimeZone("tokyo", "null")

	t.Log("a soak starts again if a check finds an object unhealthy")
	recovered := time.Now()
	edge.rollOutCart(1, rolledOut)
	team.await(member, func() bool { return member.Status.Soak.HasLasted(f.Status.Rollout.ID, 10*time.Second) })
	require.True(t, member.Status.Soak.Since.After(recovered))

	t.Log("the next cluster goes by its own time zone")
	team.awaitFleetChange("the annotation sluice.gitops/time-zone on the Secret of the cluster tokyo must name a time zone")
	team.setTimeZone("tokyo", "Asia/Tokyo")
	f = team.awaitFleetChange("it allows changes only", "in Asia/Tokyo")
	require.Equal(t, start.Truncate(time.Minute).Add(15*time.Hour), f.Status.Change.Until.UTC())
	tokyo.wantConfigMaps("foreign=theirs")

	t.Log("a newer commit is held, and the approved rollout goes on meanwhile")
	team.push(files{"app/a.yaml": configMap("a", "2")})
	team.awaitFleetChange("it needs approval")
	team.setTimeZone("tokyo", "UTC")
	tokyo.rollOutCart(1, rolledOut)
	team.await(f, func() bool { return f.Status.Phase == fleet.Complete })
	tokyo.wantConfigMaps("a=1", "foreign=ours")
	require.Contains(t, team.ask("log", "--cluster", "tokyo", "--applied"), "change "+held.Digest+" approved under review by admin (claimed): first")
	require.Regexp(t, `-  value: "1"\n.*\+  value: "2"`, team.ask("approve", team.expand("NS/shop"), "--change", "--dry-run"))

	t.Log("the watch outlasts a restart of the agent")
	must(t, agent.Stop(syscall.SIGTERM))
	startAgent()
	edge.driftAndAwait("a", "1")

	t.Log("a revert needs no approval")
	team.push(files{"app/a.yaml": configMap("a", "1")})
	require.Nil(t, team.awaitFleet(fleet.Complete, "edge=Healthy", "tokyo=Healthy").Status.Change)
}

func TestAPolicyCoversEveryChangeOfAFleet(t *testing.T) {
	team := newTeam(t, shared, perCluster("1"))
	team.addCluster("one")
	team.create(strings.Replace(fleetOf([]string{"one", "two"}), "prune: true", "prune: true, deletionPolicy: Delete", 1))
	f := team.awaitFleet(fleet.Complete, "one=Healthy")
	team.addPolicy("review", "selector: {}", "needsApproval: true", "rollbackOnFailure: true")

	t.Log("a template that changes no object passes, and one that does is held")
	team.patch(f, "spec: {template: {spec: {interval: 2h}}}")
	team.awaitFleet(fleet.Complete, "one=Healthy")
	team.patch(f, "spec: {template: {spec: {nameSuffix: -x}}}")
	team.awaitFleetChange("it needs approval")
	team.driftAndAwait("one", "1")
	team.patch(f, "spec: {template: {spec: {nameSuffix: null}}}")
	team.await(f, func() bool {
		return f.Status.ObservedGeneration == f.Generation && isTrue(f.Status.Conditions, meta.ReadyCondition)
	})

	t.Log("so is a cluster that joins")
	team.addCluster("two")
	require.Equal(t, "the workloads of the cluster two", team.awaitFleetChange().Status.Change.Changes[0].Object)
	team.wantConfigMaps("one=1")
	team.approveChange("NS/shop")
	team.awaitFleet(fleet.Complete, "one=Healthy", "two=Healthy")

	t.Log("and a member that is edited by hand")
	member := team.kustomization("shop.one")
	team.patch(member, "spec: {namePrefix: x-}")
	team.awaitChange(member, "it needs approval")
	team.patch(member, "spec: {namePrefix: null}")
	team.awaitReady("shop.one")

	t.Log("a render that fails reaches no cluster")
	team.push(files{"app/b.yaml": brokenYAML})
	team.await(f, func() bool {
		return condition(f.Status.Conditions, meta.ReadyCondition).Reason == meta.BuildFailedReason
	})
	require.Equal(t, fleet.Complete, f.Status.Phase)

	t.Log("an approved rollout waits out a freeze, unless it is overridden")
	team.editPolicy("review", frozen)
	team.push(files{"app/a.yaml": configMap("'${cluster}'", "2")}, "app/b.yaml")
	team.awaitFleetChange("it needs approval")
	team.approveChange("NS/shop")
	team.await(f, func() bool { return !f.Status.Change.IsHeldFor(api.NeedsApproval) })
	team.wantConfigMaps("one=1", "two=1")
	team.approveChange("NS/shop", "--override", "--reason", "urgent")
	team.awaitFleet(fleet.Complete, "one=Healthy", "two=Healthy")
	team.wantConfigMaps("one=2", "two=2")

	t.Log("a rollout that fails is rolled back")
	team.editPolicy("review", "windows: []")
	team.push(files{"app/a.yaml": configMap("'${cluster}'", "3"), "app/cart.yaml": cart("cart:1")})
	team.awaitFleetChange()
	team.approveChange("NS/shop")
	team.rollOutCart(1, stuck)
	team.await(f, func() bool { return f.Status.Phase == fleet.RolledBack })
	team.wantConfigMaps("one=2", "two=2")
	team.wantExit(t, 1, "a ChangePolicy with rollbackOnFailure", "fleet", "resume", team.expand("NS/shop"))

	t.Log("its deletion needs approval too")
	must(t, team.Client.Delete(t.Context(), f))
	team.await(f, func() bool { return f.Status.Change.IsHeld() && f.Status.Change.Changes[0].Action == "delete" })
	team.wantConfigMaps("one=2", "two=2")
	team.approveChange("NS/shop")
	team.remove(f)
	team.wantConfigMaps()
}

func TestAFleetWaitsForAnotherClusterByCluster(t *testing.T) {
	content := perCluster("1")
	content["base/a.yaml"] = configMap("'base-${cluster}'", "1")
	team := newTeam(t, shared, content)
	team.addCluster("canary", "ring=0")
	team.addCluster("eu")
	names := []string{"canary", "eu"}
	team.create(fleetOf(names, "dependsOn: [{name: base}]"))
	f := team.awaitFleet(fleet.Progressing, "canary=Pending", "eu=Pending")
	require.Contains(t, f.Status.Clusters[0].Message, "the Fleet base, which does not exist")
	printed, fails := team.status()
	require.True(t, fails, printed)

	base := fleetOf(names, "waves: [{name: first, selector: {matchLabels: {ring: '0'}}}, {name: second, needsApproval: true}]")
	team.create(strings.NewReplacer("name: shop", "name: base", "./app", "./base").Replace(base))
	approveBase := func() {
		other := &fleet.Fleet{ObjectMeta: team.named("base")}
		team.await(other, func() bool { return other.Status.Phase == fleet.AwaitingApproval })
		team.run(t, "fleet", "approve", team.expand("NS/base"))
		team.awaitFleet(fleet.Complete, "canary=Healthy", "eu=Healthy")
	}
	team.awaitFleet(fleet.Progressing, "canary=Healthy", "eu=Pending")
	approveBase()

	t.Log("one commit changes both")
	team.push(files{"base/a.yaml": configMap("'base-${cluster}'", "2"), "app/a.yaml": configMap("'${cluster}'", "2")})
	f = team.awaitFleet(fleet.Progressing, "canary=Healthy", "eu=Pending")
	require.Equal(t, "it waits for the Fleet base, where this cluster is Pending", f.Status.Clusters[1].Message)
	other := &fleet.Fleet{ObjectMeta: team.named("base")}
	team.await(other, func() bool { return other.Status.Phase == fleet.AwaitingApproval })
	printed, fails = team.status()
	require.False(t, fails, printed)
	require.Regexp(t, `waiting: Fleet/NS/base\n(?s:.*)blocks +Fleet/NS/shop`, printed)
	team.wantConfigMaps("base-canary=2", "base-eu=1", "canary=2", "eu=1")
	approveBase()
}
