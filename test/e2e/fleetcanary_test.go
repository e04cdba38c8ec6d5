package e2e

import (
	"strings"
	"sync"
	"testing"

	"github.com/fluxcd/pkg/apis/meta"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice-gitops/sluice/api/fleet"
)

const (
	canaryFirst    = "waves: [{name: first, selector: {matchLabels: {ring: '0'}}}]"
	canaryApproval = "waves: [{name: first, selector: {matchLabels: {ring: '0'}}}, {name: second, needsApproval: true}]"
)

func (e *team) approveFleet(states ...string) *fleet.Fleet {
	e.t.Helper()
	e.run(e.t, "fleet", "approve", e.expand("NS/shop"))
	return e.awaitFleet(fleet.Complete, states...)
}

// twoWaves creates a Fleet whose cluster eu waits for approval, and rolls it out. Template replaces its "wait: true".
func (e *team) twoWaves(template string) *fleet.Fleet {
	e.t.Helper()
	e.addCluster("canary", "ring=0")
	e.addCluster("eu")
	e.create(strings.Replace(fleetOf([]string{"canary", "eu"}, canaryApproval), "wait: true", template, 1))
	e.awaitCanary()
	return e.approveFleet("canary=Healthy", "eu=Healthy")
}

func (e *team) awaitCanary() *fleet.Fleet {
	e.t.Helper()
	return e.awaitFleet(fleet.AwaitingApproval, "canary=Healthy", "eu=Pending")
}

func TestWorkloadsThatNeverStartStopAtTheCanary(t *testing.T) {
	team := newTeam(t, shared, perCluster("1"))
	team.twoWaves("timeout: 5s")
	// The test's cluster runs no pods.
	team.push(files{"app/web.yaml": `{apiVersion: apps/v1, kind: Deployment, metadata: {name: web, namespace: NS}, spec: {selector: {matchLabels: {app: web}},
  template: {metadata: {labels: {app: web}}, spec: {containers: [{name: web, image: web}]}}}}`})
	f := &fleet.Fleet{ObjectMeta: team.named("shop")}
	team.await(f, func() bool { return f.Status.Rollout.Revision == team.revision && f.Status.Phase != fleet.Progressing })
	require.Equal(t, fleet.Halted, f.Status.Phase)
	require.Contains(t, f.Status.Clusters[0].Message, "health check failed")

	team.patch(f, "spec: {waves: [{name: first, disableWait: true, selector: {matchLabels: {ring: '0'}}}]}")
	require.Equal(t, f.Status.Rollout.ID, team.awaitFleet(fleet.Complete, "canary=Healthy", "eu=Healthy").Status.Rollout.ID)
}

func TestACanaryThatGoesSilentAfterItsApplyHoldsTheRollout(t *testing.T) {
	team := newTeam(t, shared, perCluster("${cluster}"))
	door := team.addCluster("a", "ring=0")
	team.addCluster("b", "ring=0")
	team.addCluster("eu")
	neverInA := `wait: true, healthCheckExprs: [{apiVersion: v1, kind: ConfigMap, current: "data.value != 'a'"}]`
	team.create(strings.Replace(fleetOf([]string{"a", "b", "eu"}, canaryFirst), "wait: true", neverInA, 1))
	member := team.kustomization("shop.a")
	team.await(member, func() bool {
		return condition(member.Status.Conditions, meta.HealthyCondition).Status == metav1.ConditionUnknown
	})
	door.Lock()
	defer door.Unlock()
	f := team.awaitFleet(fleet.Progressing, "a=Unreachable", "b=Healthy", "eu=Pending")
	require.Contains(t, condition(f.Status.Conditions, meta.ReadyCondition).Message, "later waves wait for a")

	team.patch(member, "spec: {suspend: true}")
	team.awaitFleet(fleet.Complete, "a=Suspended", "b=Healthy", "eu=Healthy")
}

func TestAFailedCommitStopsThoughTheCanaryGoes(t *testing.T) {
	team := newTeam(t, shared, perCluster("1"))
	team.addCluster("canary", "ring=0")
	team.addCluster("eu")
	team.create(fleetOf([]string{"canary", "eu"}, canaryFirst))
	shop := team.expand("NS/shop")
	team.awaitFleet(fleet.Complete, "canary=Healthy", "eu=Healthy")
	failsInCanary := configMap("'${cluster/canary/Canary}'", "2")
	team.push(files{"app/a.yaml": failsInCanary})
	f := team.awaitFleet(fleet.Halted, "canary=Failed", "eu=Pending")
	require.Equal(t, team.revision, f.Status.Clusters[0].Revision)
	team.wantExit(t, 1, "canary still fails", "fleet", "skip", shop)

	t.Log("its Secret is replaced")
	team.remove(&corev1.Secret{ObjectMeta: team.named("canary")})
	team.awaitFleet(fleet.Halted, "eu=Pending")
	team.addCluster("canary", "ring=0")
	team.awaitFleet(fleet.Halted, "canary=Failed", "eu=Pending")

	t.Log("it leaves the selector, and commits follow that render the same")
	team.labelCluster("canary", "out: ''")
	team.awaitFleet(fleet.Halted, "eu=Pending")
	for _, commit := range []files{{"README.md": "hello"}, {"app/a.yaml": "# a comment\n" + failsInCanary}} {
		team.push(commit)
		require.Equal(t, f.Status.Rollout.ID, team.awaitFleet(fleet.Halted, "eu=Pending").Status.Rollout.ID)
	}
	team.wantConfigMaps("canary=1", "eu=1")

	team.run(t, "fleet", "skip", shop)
	team.awaitFleet(fleet.Complete, "eu=Healthy")
	team.wantConfigMaps("canary=1", "eu=2")
}

func TestASuspendedCanaryHaltsTheRolloutUntilItIsSkipped(t *testing.T) {
	team := newTeam(t, shared, perCluster("1"))
	team.twoWaves("wait: true")
	shop := team.expand("NS/shop")
	team.push(files{"app/a.yaml": configMap("'${cluster/canary/Canary}'", "2")})
	team.awaitFleet(fleet.Halted, "canary=Failed", "eu=Pending")
	team.wantExit(t, 1, "this rollout is halted: 1 cluster failed", "fleet", "resume", shop)

	team.patch(team.kustomization("shop.canary"), "spec: {suspend: true}")
	f := team.awaitFleet(fleet.Halted, "canary=Suspended", "eu=Pending")
	require.Contains(t, condition(f.Status.Conditions, meta.ReadyCondition).Message, "sluice fleet skip "+shop)
	team.run(t, "fleet", "skip", shop)
	team.awaitFleet(fleet.AwaitingApproval, "canary=Suspended", "eu=Pending")
	team.approveFleet("canary=Suspended", "eu=Healthy")
}

func TestAWaveWaitsForTheDeletionsThatItHolds(t *testing.T) {
	team := newTeam(t, shared, perCluster("1"))
	team.addCluster("canary", "ring=0")
	team.addCluster("eu")
	team.create(fleetOf([]string{"canary", "eu"}, canaryFirst))
	team.awaitFleet(fleet.Complete, "canary=Healthy", "eu=Healthy")
	team.push(files{"app/kustomization.yaml": "resources: []"})
	team.awaitFleet(fleet.AwaitingApproval, "canary=DeletionsHeld", "eu=Pending")
	team.wantExit(t, 1, team.expand("sluice approve NS/shop.canary"), "fleet", "approve", team.expand("NS/shop"))

	team.approve("shop.canary")
	team.awaitFleet(fleet.AwaitingApproval, "canary=Healthy", "eu=DeletionsHeld")
	team.wantConfigMaps("eu=1")
	team.approve("shop.eu")
	team.awaitFleet(fleet.Complete, "canary=Healthy", "eu=Healthy")
}

func TestARolloutIsAChangeOfWhatIsRendered(t *testing.T) {
	team := newTeam(t, shared, perCluster("v${value}"))
	team.addCluster("canary", "ring=0")
	team.addCluster("eu")
	team.create("{apiVersion: v1, kind: Secret, metadata: {name: vars, namespace: NS}, stringData: {value: alue-one}}")
	team.create(strings.Replace(fleetOf([]string{"canary", "eu", "us"}, canaryApproval), "wait: true", "wait: true, postBuild: {substituteFrom: [{kind: Secret, name: vars}]}", 1))
	team.awaitFleet(fleet.AwaitingApproval, "canary=Healthy", "eu=Pending")
	team.approveFleet("canary=Healthy", "eu=Healthy")
	variables := &corev1.Secret{ObjectMeta: team.named("vars")}

	t.Log("a variable goes wave by wave, and a cluster that joins gets what its wave runs")
	team.patch(variables, "stringData: {value: alue-two}")
	team.awaitFleet(fleet.AwaitingApproval, "canary=Healthy", "eu=Pending")
	team.reconcile("shop.eu")
	team.addCluster("us")
	team.awaitReady("shop.us")
	team.wantConfigMaps("canary=value-two", "eu=value-one", "us=value-one")
	team.awaitFleet(fleet.AwaitingApproval, "canary=Healthy", "eu=Pending", "us=Pending")
	healthy := []string{"canary=Healthy", "eu=Healthy", "us=Healthy"}
	id := team.approveFleet(healthy...).Status.Rollout.ID

	t.Log("what renders the same needs no approval")
	team.patch(variables, "stringData: {unused: anything}")
	for _, commit := range []files{{"README.md": "hello"}, {"app/README.md": "hello"}} {
		team.push(commit)
		f := team.awaitFleet(fleet.Complete, healthy...)
		require.Equal(t, id, f.Status.Rollout.ID)
		require.Equal(t, team.revision, f.Status.Clusters[1].Revision)
	}

	t.Log("and a rollback undoes the last change, until the render changes")
	team.run(t, "fleet", "rollback", team.expand("NS/shop"))
	team.awaitFleet(fleet.RolledBack, healthy...)
	team.push(files{"README.md": "hello again"})
	team.awaitFleet(fleet.RolledBack, healthy...)
	team.wantConfigMaps("canary=value-one", "eu=value-one", "us=value-one")

	t.Log("a change that shows in only one cluster is a rollout")
	team.push(perCluster("${cluster/us/other}"))
	team.awaitFleet(fleet.AwaitingApproval, "canary=Healthy", "eu=Pending", "us=Pending")
	team.approveFleet(healthy...)
	team.push(perCluster("${cluster}"))
	team.awaitFleet(fleet.AwaitingApproval, "canary=Healthy", "eu=Pending", "us=Pending")
}

func TestAClusterThatJoinsDoesNotWaitForItsDependencysRevision(t *testing.T) {
	team := newTeam(t, shared, files{"app/a.yaml": configMap("'${cluster}'", "1"), "infra/a.yaml": configMap("infra", "1")})
	team.addCluster("canary", "ring=0")
	team.create(kustomization("infra"))
	team.create(strings.Replace(fleetOf([]string{"canary", "eu"}, canaryApproval), "wait: true", "wait: true, dependsOn: [{name: infra}]", 1))
	team.awaitFleet(fleet.Complete, "canary=Healthy")
	team.push(perCluster("2"))
	team.awaitFleet(fleet.Complete, "canary=Healthy")
	team.addCluster("eu")
	team.await(team.configMap("eu"), func() bool { return true })
	team.wantConfigMaps("canary=2", "eu=1", "infra=1")
	team.awaitFleet(fleet.AwaitingApproval, "canary=Healthy", "eu=Pending")
}

func TestClustersThatReturnTakeTurns(t *testing.T) {
	team := newTeam(t, shared, perCluster("1"))
	doors := []*sync.RWMutex{team.addCluster("a"), team.addCluster("b")}
	team.addCluster("c")
	for _, door := range doors {
		door.Lock()
	}
	team.create(fleetOf([]string{"a", "b", "c"}, "maxInFlight: 1"))
	f := team.awaitFleet(fleet.Complete, "a=Unreachable", "b=Unreachable", "c=Healthy")
	team.run(t, "fleet", "pause", team.expand("NS/shop"))
	for i, name := range []string{"shop.a", "shop.b"} {
		doors[i].Unlock()
		team.awaitNotReady(name, "ClusterUnreachable", "answers again")
	}
	team.run(t, "fleet", "resume", team.expand("NS/shop"))
	team.await(f, func() bool {
		a := f.Status.Clusters[0]
		b := f.Status.Clusters[1]
		require.False(t, a.CatchUp == fleet.Granted && b.CatchUp == fleet.Granted)
		return a.State == fleet.Healthy && b.State == fleet.Healthy
	})
}

func TestABadClusterSecretHoldsUpNoOtherCluster(t *testing.T) {
	team := newTeam(t, shared, perCluster("1"))
	team.addCluster("good")
	team.addCluster("named", fleet.ClusterLabel+"=Bad_Name")
	team.addCluster("twin")
	team.addCluster("twin-too", fleet.ClusterLabel+"=twin")
	team.addClusterSecret("empty", map[string][]byte{"value": []byte("no kubeconfig")})
	team.create(fleetOf([]string{"good", "empty", "twin"}, "maxInFlight: 1"))
	team.awaitFleet(fleet.Complete, "Bad_Name=Invalid", "empty=Unreachable", "good=Healthy", "twin=Invalid")

	for _, name := range []string{"named", "twin-too", "empty"} {
		team.remove(&corev1.Secret{ObjectMeta: team.named(name)})
	}
	team.addCluster("empty")
	team.awaitFleet(fleet.Complete, "empty=Healthy", "good=Healthy", "twin=Healthy")
}

func TestTheLogOfAFleetsCluster(t *testing.T) {
	team := newTeam(t, shared, perCluster("1"))
	team.addCluster("a")
	team.addCluster("b")
	team.create(fleetOf([]string{"a", "b"}))
	team.awaitFleet(fleet.Complete, "a=Healthy", "b=Healthy")
	team.run(t, "verify", "--data-dir", team.dataDir, "--cluster", "-k", team.expand("NS/shop.a"))
	for _, name := range []string{"a", team.expand("NS/a")} {
		listed := team.run(t, "log", "--data-dir", team.dataDir, "--cluster", name, "--limit", "1000")
		require.Contains(t, listed, team.expand("NS/shop.a"))
		require.NotContains(t, listed, "shop.b")
	}
}
