package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func TestCommitChangePruneDelete(t *testing.T) {
	team := newTeam(t, shared, files{"app/a.yaml": configMap("a", "1"), "app/b.yaml": configMap("b", "1")})
	team.create(kustomization("app"))
	app := team.awaitReady("app")
	team.wantConfigMaps("a=1", "b=1")
	team.wantInventory(app, "NS_a__ConfigMap", "NS_b__ConfigMap")
	if all := app.Status.Conditions; len(all) != 1 || all[0].Reason != "ReconciliationSucceeded" || all[0].Message != "Applied revision: "+team.revision {
		t.Errorf("conditions = %+v", all)
	}
	source := team.source()
	team.await(source, func() bool { return isTrue(source.Status.Conditions, meta.ReadyCondition) })
	if artifact := source.Status.Artifact; artifact.Revision != team.revision || artifact.Digest == "" || source.Status.ObservedGeneration != 1 {
		t.Errorf("the source's status = %+v", source.Status)
	}
	if a := team.configMap("a"); !team.exists(a) || a.Labels["kustomize.toolkit.fluxcd.io/name"] != "app" || a.ManagedFields[0].Manager != "kustomize-controller" {
		t.Errorf("the object does not look like one of Flux's: %+v", a.ObjectMeta)
	}

	team.push(files{"app/a.yaml": configMap("a", "2")})
	team.awaitReady("app")
	team.wantConfigMaps("a=2", "b=1")

	team.push(nil, "app/b.yaml")
	app = team.awaitReady("app")
	team.wantConfigMaps("a=2")
	team.wantInventory(app, "NS_a__ConfigMap")
	if history := app.Status.History; len(history) != 3 || history[0].Metadata["revision"] != team.revision || history[0].TotalReconciliations != 1 {
		t.Errorf("history = %+v", history)
	}
	if log := team.run(t, "log", "--data-dir", team.dataDir, app.Status.LastFinishedRun); !strings.Contains(log, "1 unchanged, 1 deleted") {
		t.Errorf("sluice log does not show the prune:\n%s", log)
	}

	team.remove(team.source())
	team.awaitNotReady("app", meta.ArtifactFailedReason, "Source 'GitRepository/NS/repo' not found")
	team.wantConfigMaps("a=2")
	team.remove(app)
	team.wantConfigMaps()
}

func TestBrokenCommitHarmsNothing(t *testing.T) {
	team := newTeam(t, shared, files{"app/a.yaml": configMap("a", "1"), "app/b.yaml": configMap("b", "1"), "other/c.yaml": configMap("c", "1")})
	team.create(kustomization("app"))
	team.create(kustomization("other"))
	good := team.awaitReady("app").Status.LastAppliedRevision

	team.push(files{"app/a.yaml": "kind: [", "other/c.yaml": configMap("c", "2")}, "app/b.yaml")
	app := team.awaitNotReady("app", meta.BuildFailedReason, "a.yaml")
	team.awaitReady("other")
	team.wantConfigMaps("a=1", "b=1", "c=2")
	team.wantInventory(app, "NS_a__ConfigMap", "NS_b__ConfigMap")
	if app.Status.LastAppliedRevision != good || app.Status.LastAttemptedRevision != team.revision {
		t.Errorf("applied %s and attempted %s", app.Status.LastAppliedRevision, app.Status.LastAttemptedRevision)
	}

	team.push(files{"app/a.yaml": configMap("a", "2")})
	team.awaitReady("app")
	team.wantConfigMaps("a=2", "c=2")
	failures := slices.DeleteFunc(slices.Clone(team.server.Log()), func(line string) bool {
		return !strings.Contains(line, team.namespace+"/app") || !strings.Contains(line, "build failed")
	})
	if len(failures) != 1 {
		t.Errorf("the broken commit was built %d times, want once", len(failures))
	}
}

func TestRefusedObjectPrunesNothing(t *testing.T) {
	team := newTeam(t, shared, files{"app/a.yaml": configMap("a", "1")})
	team.create(kustomization("app"))
	team.awaitReady("app")

	team.push(files{"app/bad.yaml": "{apiVersion: v1, kind: Service, metadata: {name: web, namespace: NS}, spec: {ports: [{port: 99999}]}}"}, "app/a.yaml")
	team.awaitNotReady("app", meta.ReconciliationFailedReason, `Service/NS/web dry-run failed (Invalid): Service "web" is invalid: [spec.ports[0].port`)
	team.wantConfigMaps("a=1")

	// These enter the inventory, though they can never exist. They must not block the prune.
	team.push(files{
		"app/bad.yaml":     "{apiVersion: v1, kind: ConfigMap, metadata: {name: homeless}}",
		"app/slash.yaml":   configMap("a/b", "1"),
		"app/unknown.yaml": "{apiVersion: nowhere.example.com/v1, kind: Thing, metadata: {name: x, namespace: NS}}",
	})
	app := team.kustomization("app")
	team.await(app, func() bool { return len(app.Status.History) == 3 })
	team.wantConfigMaps("a=1")

	team.push(files{"app/b.yaml": configMap("b", "1")}, "app")
	team.wantInventory(team.awaitPruned("app"), "NS_b__ConfigMap") // of what exists, a sole object is replaced
	team.wantConfigMaps("b=1")
}

func TestRequestUndoesEditsButIgnoredOnes(t *testing.T) {
	team := newTeam(t, shared, files{"app/a.yaml": configMap("a", "git"), "app/b.yaml": configMap("b", "git")})
	team.create(kustomization("app", "ignore: [{paths: [/data/value], target: {name: b}}]"))
	team.awaitReady("app")
	for _, name := range []string{"a", "b"} {
		must(t, team.Client.Patch(t.Context(), team.configMap(name), team.mergePatch("data: {value: hand, extra: hand}"), client.FieldOwner("kubectl-edit")))
	}
	team.reconcile("app")
	team.wantConfigMaps("a=git", "b=hand")
	if a := team.configMap("a"); !team.exists(a) || a.Data["extra"] != "" {
		t.Errorf("the field that kubectl added is still there: %v", a.Data)
	}
}

func TestIntervalsFetchAndRepair(t *testing.T) {
	team := newTeam(t, shared, files{"app/a.yaml": configMap("a", "1")})
	team.create(kustomization("app"))
	team.patch(team.source(), "spec: {interval: 1s}")
	team.patch(team.kustomization("app"), "spec: {interval: 1s}")
	defer team.patch(team.source(), "spec: {suspend: true}")
	defer team.patch(team.kustomization("app"), "spec: {suspend: true}")
	team.awaitReady("app")

	team.commit(files{"app/a.yaml": configMap("a", "2")})
	team.awaitReady("app")
	a := team.configMap("a")
	must(t, team.Client.Delete(t.Context(), a))
	team.await(a, func() bool { return a.Data["value"] == "2" })
}

func TestRetryIntervalTriesAgain(t *testing.T) {
	team := newTeam(t, shared, files{"app/a.yaml": strings.Replace(configMap("a", "1"), "NS", "NS-late", 1)})
	team.create(kustomization("app", "retryInterval: 1s"))
	team.awaitNotReady("app", meta.ReconciliationFailedReason, `namespaces "NS-late" not found`)
	team.create("{apiVersion: v1, kind: Namespace, metadata: {name: NS-late}}")
	team.awaitReady("app")
}

func TestSuspendHoldsChangesBack(t *testing.T) {
	team := newTeam(t, shared, files{"app/a.yaml": configMap("a", "1"), "other/b.yaml": configMap("b", "1")})
	team.create(kustomization("app"))
	team.create(kustomization("other"))
	team.awaitReady("app")
	team.patch(team.kustomization("app"), "spec: {suspend: true}")
	team.awaitReady("app")

	team.push(files{"app/a.yaml": configMap("a", "2"), "other/b.yaml": configMap("b", "2")})
	team.awaitReady("other")
	team.reconcile("app")
	team.wantConfigMaps("a=1", "b=2")

	team.patch(team.kustomization("app"), "spec: {suspend: false}")
	team.awaitReady("app")
	team.wantConfigMaps("a=2", "b=2")
}

func TestFailedFetchKeepsTheLastArtifact(t *testing.T) {
	team := newTeam(t, shared, files{"app/a.yaml": configMap("a", "1")})
	source := team.source()
	team.await(source, func() bool { return source.Status.Artifact != nil })
	credentials := &corev1.Secret{ObjectMeta: team.named("git")}
	team.patch(credentials, "stringData: {password: wrong}")
	for range 2 {
		token := team.request(source)
		team.await(source, func() bool { return source.Status.LastHandledReconcileAt == token })
	}
	if !isTrue(source.Status.Conditions, sourcev1.FetchFailedCondition) || condition(source.Status.Conditions, meta.ReadyCondition).Status != metav1.ConditionFalse {
		t.Errorf("conditions = %+v", source.Status.Conditions)
	}
	team.create(kustomization("app"))
	team.awaitReady("app")

	team.commit(files{"app/a.yaml": configMap("a", "2")})
	team.patch(credentials, "stringData: {password: "+gitPassword+"}")
	team.awaitReady("app") // by the back-off, long before the interval
}

func TestChangeWaitsForTheApplyUnderWay(t *testing.T) {
	team := newTeam(t, shared, files{"app/a.yaml": configMap("a", "1"), "app/b.yaml": configMap("b", "1")})
	write := team.proxy.hold("PATCH", team.configMapPath("b"))
	team.create(kustomization("app"))
	write.await(t)
	team.push(files{"app/a.yaml": configMap("a", "2")}, "app/b.yaml")
	source := team.source()
	team.await(source, func() bool { return source.Status.Artifact != nil && source.Status.Artifact.Revision == team.revision })

	write.release()
	if history := team.awaitReady("app").Status.History; len(history) != 2 {
		t.Errorf("history = %+v, want both runs", history)
	}
	team.wantConfigMaps("a=2")
}

func TestAnInventoryThatEtcdCannotHoldFailsTheRun(t *testing.T) {
	var many strings.Builder
	for i := range 200 { // the API server puts no bound on the name of a ClusterRole
		fmt.Fprintf(&many, "---\n{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: r%d-%s}}\n", i, strings.Repeat("x", 9000))
	}
	team := newTeam(t, shared, files{"app/a.yaml": configMap("a", "1")})
	team.create(kustomization("app"))
	team.awaitReady("app")
	team.push(files{"app/many.yaml": many.String()})
	team.wantInventory(team.awaitNotReady("app", meta.ReconciliationFailedReason, "an inventory of 201 objects"), "NS_a__ConfigMap")
}

func TestAKustomizationThatRendersNothingBecomesReady(t *testing.T) {
	team := newTeam(t, shared, files{"bare/.gitkeep": "", "listless/kustomization.yaml": "resources: []\n"})
	for _, name := range []string{"bare", "listless"} {
		team.create(kustomization(name))
		team.wantInventory(team.awaitReady(name))
	}
	team.push(files{"README.md": "Nothing reads this."})
	team.wantInventory(team.awaitReady("bare"))
	team.push(files{"bare/a.yaml": configMap("a", "1")})
	team.wantInventory(team.awaitReady("bare"), "NS_a__ConfigMap")
}

func TestAnObjectWithNoNamespaceSaysWhereToSetOneAndContestsNoOther(t *testing.T) {
	team := newTeam(t, shared, files{"app/a.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}", "other/a.yaml": configMap("a", "1")})
	team.create(kustomization("app"))
	team.awaitNotReady("app", meta.ReconciliationFailedReason, "ConfigMap/a dry-run failed: namespace not specified: set metadata.namespace")

	team.create(kustomization("other"))
	other := team.awaitReady("other")
	require.Empty(t, other.Status.Rivals)
	require.Empty(t, other.Status.Warnings)
}
