package e2e

import (
	"strings"
	"syscall"
	"testing"

	"github.com/fluxcd/pkg/apis/meta"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api/fleet"
	"github.com/sluice-gitops/sluice/test/kit/chartrepo"
)

const (
	brokenYAML    = "oops: ["
	driftRepaired = "DriftRepaired"
	correctsDrift = "driftDetection: {mode: enabled}"
)

// driftAndAwait edits a ConfigMap, and waits until it has its value again.
func (e *team) driftAndAwait(name, value string) {
	e.t.Helper()
	e.patch(e.configMap(name), "data: {value: drifted}")
	e.awaitValue(name, value)
}

func TestDriftIsRepairedWhileARenderFails(t *testing.T) {
	team := newTeam(t, shared, files{
		"app/a.yaml": configMap("a", "1"), "app/dropped.yaml": configMap("dropped", "1"), "app/moved.yaml": configMap("moved", "1"),
		"app/claim.yaml": strings.Replace(chartClaim, "name: data", "name: data, namespace: NS", 1),
	})
	set := team.install("v1")
	team.create(withLivePatches(probePatch))
	team.awaitReady("app")
	claim := team.unprotectClaim()
	team.push(nil, "app/claim.yaml")
	held := team.awaitHeld("app", "PersistentVolumeClaim/NS/data").Status

	team.push(files{"app/a.yaml": configMap("a", "2"), "app/b.yaml": brokenYAML}, "app/dropped.yaml")
	app := team.awaitNotReady("app", meta.BuildFailedReason, "b.yaml")
	failed := app.Status.DeepCopy()
	team.patch(team.configMap("moved"), "{metadata: {labels: {kustomize.toolkit.fluxcd.io/name: other}}, data: {value: theirs}}")
	team.driftAndAwait("a", "1")
	team.await(app, func() bool { return isTrue(app.Status.Conditions, driftRepaired) })
	team.awaitEventSaying("DriftCorrected", "ConfigMap/NS/a configured")
	require.Contains(t, team.ask("log", "--kustomization", team.expand("NS/app")), "KustomizationRepair")

	t.Log("a deleted object and a live patch come back")
	must(t, team.Client.Delete(t.Context(), team.configMap("dropped")))
	team.awaitValue("dropped", "1")
	team.install("v2")
	team.await(set, func() bool { return describeAgent(set) == "[--quiet] v2 3" })

	t.Log("nothing is pruned or taken from another owner, and the status keeps the failure and the held deletion")
	team.wantConfigMaps("a=1", "dropped=1", "moved=theirs")
	require.Equal(t, claim, team.claimUID())
	require.True(t, team.exists(app))
	require.Equal(t, condition(failed.Conditions, meta.ReadyCondition), condition(app.Status.Conditions, meta.ReadyCondition))
	require.Equal(t, failed.LastFinishedRun, app.Status.LastFinishedRun)
	require.Equal(t, held.Deletions, app.Status.Deletions)

	t.Log("the source is gone")
	team.patch(app, "spec: {sourceRef: {name: absent}}")
	team.awaitNotReady("app", meta.ArtifactFailedReason, "absent")
	team.driftAndAwait("a", "1")

	team.push(nil, "app/b.yaml")
	team.patch(app, "spec: {sourceRef: {name: repo}}")
	require.Empty(t, condition(team.awaitReady("app").Status.Conditions, driftRepaired))
	require.Equal(t, "2", team.valueOf("a"))
}

func TestARepairKeepsARollbackAcrossARestartAndASuspension(t *testing.T) {
	t.Parallel()
	own := ownCluster(t)
	own.run(t, "install")
	own.serve(t, "--data-dir", own.dataDir)
	team := newTeam(t, own, files{"app/a.yaml": configMap("a", "good"), "other/o.yaml": configMap("o", "1")})
	team.create(kustomization("app"))
	team.create(kustomization("other", "dependsOn: [{name: app}]"))
	good := team.awaitReady("app").Status.LastFinishedRun
	team.push(files{"app/a.yaml": configMap("a", "bad")})
	team.awaitReady("other")
	own.run(t, "rollback", team.expand("NS/app"))
	team.awaitRolledBack("app", good)
	team.push(files{"app/b.yaml": brokenYAML, "other/o.yaml": configMap("o", "2")})
	app := team.awaitNotReady("app", meta.BuildFailedReason, "b.yaml")
	team.awaitNotReady("other", meta.DependencyNotReadyReason, "NS/app")

	must(t, own.server.Stop(syscall.SIGTERM))
	team.patch(team.configMap("a"), "data: {value: drifted}")
	own.serve(t, "--data-dir", own.dataDir)
	team.awaitValue("a", "good")
	team.await(app, func() bool { return isTrue(app.Status.Conditions, driftRepaired) })

	t.Log("a suspended object is left alone, while its dependent, which waits at the gate, is repaired")
	team.patch(app, "spec: {suspend: true}")
	team.reconcile("app")
	team.patch(team.configMap("a"), "data: {value: mine}")
	team.driftAndAwait("o", "1")
	team.wantConfigMaps("a=mine", "o=1")

	team.patch(app, "spec: {suspend: false}")
	team.awaitValue("a", "good")
	require.NotNil(t, team.awaitNotReady("app", meta.BuildFailedReason, "b.yaml").Status.Rollback)
	own.run(t, "verify", "--data-dir", own.dataDir, "--cluster")
}

func TestAMemberIsRepairedWhileItsRenderFails(t *testing.T) {
	team := newTeam(t, shared, perCluster("1"))
	team.addCluster("eu")
	team.create(strings.Replace(fleetOf([]string{"eu"}), "interval: 1h", "interval: 2s, retryInterval: 1h", 1))
	team.awaitFleet(fleet.Complete, "eu=Healthy")
	team.push(files{"app/b.yaml": brokenYAML})
	team.awaitFleet(fleet.Halted, "eu=Failed")
	team.driftAndAwait("eu", "1")

	t.Log("what no watch reports is undone at the interval")
	eu := team.configMap("eu")
	must(t, team.Client.Patch(t.Context(), eu, team.mergePatch("data: {extra: hand}"), client.FieldOwner("kubectl-edit")))
	team.await(eu, func() bool { return eu.Data["extra"] == "" })
	team.awaitFleet(fleet.Halted, "eu=Failed")
}

func TestAReleaseIsRepairedOnAWatch(t *testing.T) {
	team := newTeam(t, shared, nil)
	team.serveCharts(shop("1.0.0", chartrepo.Files{
		"templates/more.yaml": `{{ if .Values.broken }}{{ fail "broken" }}{{ end }}{{ if not .Values.bare }}` + "\n" + chartClaim + "\n{{ end }}",
	}))
	team.create(helmRelease("app", noWait, correctsDrift))
	app := team.awaitRelease("app", 1)
	claim := team.unprotectClaim()
	team.driftAndAwait("app", "1.0.0 default")
	team.awaitEvent(team.namespace, "DriftCorrected", "ConfigMap/NS/app configured")
	team.driftAndAwait("app", "1.0.0 default") // the field is now the correction's, which is no apply
	team.awaitRelease("app", 1)

	t.Log("while a new render fails")
	team.patch(app, "spec: {values: {word: new, broken: true}}")
	team.awaitReleaseFailure("app", "UpgradeFailed", "broken")
	must(t, team.Client.Delete(t.Context(), team.configMap("app")))
	team.awaitValue("app", "1.0.0 default")
	team.await(app, func() bool { return isTrue(app.Status.Conditions, driftRepaired) })
	team.awaitReleaseFailure("app", "UpgradeFailed", "broken")

	t.Log("while an upgrade is held")
	team.patch(app, "spec: {values: {broken: false, bare: true}}")
	team.awaitReleaseHeld("app", "PersistentVolumeClaim/NS/data")
	team.driftAndAwait("app", "1.0.0 default")
	team.awaitReleaseHeld("app", "PersistentVolumeClaim/NS/data")
	require.Equal(t, claim, team.claimUID())
	team.wantHistory("app", "deployed shop-1.0.0")
}

func TestARolledBackReleaseIsRepaired(t *testing.T) {
	team := newTeam(t, shared, nil)
	team.serveCharts(shop("1.0.0", chartrepo.Files{"templates/more.yaml": `{{ if .Values.broken }}{{ fail "broken" }}{{ end }}`}))
	team.create(helmRelease("app", correctsDrift))
	app := team.awaitRelease("app", 1)
	good := app.Status.LastFinishedRun
	team.patch(app, "spec: {values: {word: bad}}")
	team.awaitRelease("app", 2)
	team.run(t, "rollback", team.expand("HelmRelease/NS/app"))
	team.awaitReleaseRolledBack("app", good, "")
	team.driftAndAwait("app", "1.0.0 default")

	team.patch(app, "spec: {values: {broken: true}}")
	team.awaitReleaseFailure("app", "UpgradeFailed", "broken")
	team.driftAndAwait("app", "1.0.0 default")
	require.NotNil(t, team.awaitReleaseFailure("app", "UpgradeFailed", "broken").Status.Rollback)
}
