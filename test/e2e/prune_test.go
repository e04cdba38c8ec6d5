package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/fluxcd/pkg/apis/meta"
)

func TestDeletingAKustomization(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		spec string
		left []string
	}{
		"keeps the objects without prune":        {"{prune: false}", []string{"a=1"}},
		"keeps them when suspended":              {"{suspend: true}", []string{"a=1"}},
		"keeps them by the policy Orphan":        {"{deletionPolicy: Orphan}", []string{"a=1"}},
		"deletes them by the policy MirrorPrune": {"{deletionPolicy: MirrorPrune}", nil},
		"deletes them by the policy Delete":      {"{prune: false, deletionPolicy: Delete}", nil},
		"deletes them though a field is refused": {"{healthCheckExprs: [{apiVersion: v1, kind: Pod, current: ')'}]}", nil},
	} {
		t.Run(name, func(t *testing.T) {
			team := newTeam(t, shared, files{"app/a.yaml": configMap("a", "1")})
			team.create(kustomization("app"))
			app := team.awaitReady("app")
			team.patch(app, "spec: "+test.spec)
			team.remove(app)
			team.wantConfigMaps(test.left...)
		})
	}
}

func TestWaitForTerminationOutlastsTheObjects(t *testing.T) {
	team := newTeam(t, shared, files{"app/a.yaml": configMap("a", "1")})
	team.create(kustomization("app", "deletionPolicy: WaitForTermination"))
	app, a := team.awaitReady("app"), team.configMap("a")
	team.patch(a, "metadata: {finalizers: [example.com/slow]}")
	deletion := team.proxy.hold("DELETE", team.configMapPath("a"))
	must(t, team.Client.Delete(t.Context(), app))
	deletion.await(t)
	lookingAgain := team.proxy.hold("GET", team.configMapPath("a"))
	deletion.release()
	lookingAgain.await(t)
	lookingAgain.release()
	team.await(app, func() bool { return app.DeletionTimestamp != nil })

	team.patch(a, "metadata: {finalizers: null}")
	must(t, team.AwaitGone(t.Context(), app))
}

func TestPruneSparesWhatIsNotOursToDelete(t *testing.T) {
	team := newTeam(t, shared, files{
		"app/kept.yaml": configMap("kept", "1"), "app/moved.yaml": configMap("moved", "1"),
		"app/raced.yaml": configMap("raced", "1"), "app/stale.yaml": configMap("stale", "1"), "app/new.yaml": configMap("new", "1"),
	})
	team.create(kustomization("app"))
	team.awaitReady("app")
	const newOwner = "metadata: {labels: {kustomize.toolkit.fluxcd.io/name: other}}"
	team.patch(team.configMap("kept"), "metadata: {annotations: {kustomize.toolkit.fluxcd.io/prune: disabled}}")
	team.patch(team.configMap("moved"), newOwner)

	deletion := team.proxy.hold("DELETE", team.configMapPath("raced"))
	team.push(nil, "app/kept.yaml", "app/moved.yaml", "app/raced.yaml", "app/stale.yaml")
	deletion.await(t)
	team.patch(team.configMap("raced"), newOwner)
	deletion.release()

	team.wantInventory(team.awaitReady("app"), "NS_new__ConfigMap")
	team.wantConfigMaps("kept=1", "moved=1", "new=1", "raced=1")
}

func TestAMarkerThatNeverReachesAnObjectStillKeepsIt(t *testing.T) {
	const keptOnce = "ssa: IfNotPresent, kustomize.toolkit.fluxcd.io/prune: disabled"
	markers := map[string]string{"ignored": "ssa: Ignore", "paused": "reconcile: disabled", "kept": keptOnce, "once": "ssa: IfNotPresent", "resumed": "ssa: Ignore", "moved": keptOnce}
	for ending, end := range map[string]func(*team){
		"its file goes": func(team *team) {
			team.push(files{"next/moved.yaml": steered("moved", "2", keptOnce)}, "app/ignored.yaml", "app/paused.yaml", "app/kept.yaml", "app/once.yaml", "app/resumed.yaml", "app/moved.yaml")
			moved := team.configMap("moved")
			team.await(moved, func() bool { return moved.Labels["kustomize.toolkit.fluxcd.io/name"] == "next" })
			team.awaitReady("app")
			team.wantInventory(team.awaitPruned("app"), "NS_stays__ConfigMap")
			team.wantConfigMaps("ignored=1", "kept=1", "moved=1", "next=1", "paused=1", "stays=1")
		},
		"its owner goes": func(team *team) {
			team.remove(team.kustomization("app"))
			team.wantConfigMaps("ignored=1", "kept=1", "moved=1", "next=1", "paused=1")
		},
	} {
		t.Run(ending, func(t *testing.T) {
			plain := files{"app/stays.yaml": configMap("stays", "1"), "next/next.yaml": configMap("next", "1")}
			marked := files{}
			for name, marker := range markers {
				plain["app/"+name+".yaml"] = configMap(name, "1")
				marked["app/"+name+".yaml"] = steered(name, "2", marker)
			}
			team := newTeam(t, shared, plain)
			team.create(kustomization("app"))
			team.create(kustomization("next"))
			team.awaitReady("next")
			team.awaitReady("app")
			team.push(marked)
			team.awaitReady("app")
			team.push(files{"app/resumed.yaml": configMap("resumed", "3")})
			team.awaitReady("app")
			end(team)
		})
	}
}

func TestAMarkerCountsThoughItsCommitIsNotInTheCluster(t *testing.T) {
	for name, withhold := range map[string]func(team *team, marked files, before string){
		"the commit fails to apply": func(team *team, marked files, _ string) {
			marked["app/bad.yaml"] = configMap("Not_A_Name", "1")
			team.push(marked)
			team.awaitNotReady("app", meta.ReconciliationFailedReason, "Not_A_Name")
			team.commit(nil, "app/bad.yaml")
		},
		"the commit is rolled back": func(team *team, marked files, before string) {
			team.push(marked)
			team.awaitReady("app")
			team.run(team.t, "rollback", team.expand("NS/app"))
			team.awaitRolledBack("app", before)
		},
	} {
		t.Run(name, func(t *testing.T) {
			content := files{}
			for _, name := range []string{"a", "b", "c", "ignored", "kept", "plain"} {
				content["app/"+name+".yaml"] = configMap(name, "1")
			}
			team := newTeam(t, shared, content)
			team.create(kustomization("app"))
			before := team.awaitReady("app").Status.LastFinishedRun
			withhold(team, files{"app/ignored.yaml": steered("ignored", "1", "ssa: Ignore"), "app/kept.yaml": steered("kept", "1", "prune: disabled")}, before)

			team.push(nil, "app/ignored.yaml", "app/kept.yaml", "app/plain.yaml")
			team.wantInventory(team.awaitPruned("app"), "NS_a__ConfigMap", "NS_b__ConfigMap", "NS_c__ConfigMap")
			team.wantConfigMaps("a=1", "b=1", "c=1", "ignored=1", "kept=1")
		})
	}
}

func TestARollbackToAMarkedObjectDoesNotCostItsMarker(t *testing.T) {
	team := newTeam(t, shared, files{"app/a.yaml": configMap("a", "1"), "app/b.yaml": configMap("b", "1")})
	team.create(kustomization("app"))
	team.awaitReady("app")
	team.push(files{"app/b.yaml": steered("b", "1", "ssa: Ignore")})
	marked := team.awaitReady("app").Status.LastFinishedRun
	team.push(nil, "app/b.yaml")
	team.awaitPruned("app")
	team.run(t, "rollback", team.expand("NS/app"))
	team.awaitRolledBack("app", marked)

	team.push(files{"app/a.yaml": configMap("a", "2")})
	team.wantInventory(team.awaitPruned("app"), "NS_a__ConfigMap")
	team.wantConfigMaps("a=2", "b=1")
}

func TestPruneOffForgetsObjects(t *testing.T) {
	team := newTeam(t, shared, files{"app/a.yaml": configMap("a", "1"), "app/b.yaml": configMap("b", "1")})
	team.create(strings.Replace(kustomization("app"), "prune: true", "prune: false", 1))
	team.awaitReady("app")
	team.push(nil, "app/b.yaml")
	team.wantInventory(team.awaitReady("app"), "NS_a__ConfigMap")
	team.wantConfigMaps("a=1", "b=1")
}

func TestFailedDeleteStaysInTheInventory(t *testing.T) {
	team := newTeam(t, shared, files{"app/a.yaml": configMap("a", "1"), "app/b.yaml": configMap("b", "1"), "app/c.yaml": configMap("c", "1")})
	team.create(kustomization("app"))
	team.awaitReady("app")
	team.proxy.once("DELETE", team.configMapPath("c"), func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "denied by policy", http.StatusForbidden)
	})
	team.push(nil, "app/b.yaml", "app/c.yaml")
	team.wantInventory(team.awaitNotReady("app", meta.PruneFailedReason, "ConfigMap/NS/c delete failed"), "NS_a__ConfigMap", "NS_c__ConfigMap")

	team.wantInventory(team.reconcile("app"), "NS_a__ConfigMap")
	team.wantConfigMaps("a=1")
}

// widgets is a CRD that serves versions, and stores the first.
func widgets(scope string, versions ...string) string {
	var crd strings.Builder
	crd.WriteString(`apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.NS.example.com}
spec:
  group: NS.example.com
  names: {kind: Widget, plural: widgets}
  scope: ` + scope + "\n  versions:\n")
	for i, version := range versions {
		fmt.Fprintf(&crd, "  - {name: %s, served: true, storage: %t, schema: {openAPIV3Schema: {type: object}}}\n", version, i == 0)
	}
	return crd.String()
}

func widget(version, name string) string {
	return fmt.Sprintf("{apiVersion: NS.example.com/%s, kind: Widget, metadata: {name: %s, namespace: NS}}", version, name)
}

func TestOneObjectUnderTwoNamesIsNotPruned(t *testing.T) {
	// The widget's namespace is in the render, and dropped by the server.
	team := newTeam(t, shared, files{"app/crd.yaml": widgets("Cluster", "v1", "v2"), "app/widget.yaml": widget("v1", "w")})
	team.create(kustomization("app"))
	team.awaitReady("app")
	before := team.parse(widget("v1", "w"))
	if !team.exists(before) {
		t.Fatal("the widget was pruned by the run that applied it")
	}
	team.push(files{"app/widget.yaml": widget("v2", "w")})
	team.wantInventory(team.awaitReady("app"), "_w_NS.example.com_Widget", "_widgets.NS.example.com_apiextensions.k8s.io_CustomResourceDefinition")
	if after := team.parse(widget("v2", "w")); !team.exists(after) || after.GetUID() != before.GetUID() {
		t.Fatal("the widget did not survive its change of apiVersion")
	}
}

func TestPruneFollowsAKindThroughItsVersions(t *testing.T) {
	team := newTeam(t, shared, files{
		"crds/crd.yaml": widgets("Namespaced", "v2", "v1"),
		"app/a.yaml":    configMap("a", "1"), "app/old.yaml": widget("v1", "old"), "app/new.yaml": widget("v2", "new"),
	})
	team.create(kustomization("crds"))
	team.create(kustomization("app", "dependsOn: [{name: crds}]"))
	team.awaitReady("app")

	team.push(files{"crds/crd.yaml": widgets("Namespaced", "v2")}, "app/old.yaml")
	team.awaitReady("app")
	if team.exists(team.parse(widget("v2", "old"))) {
		t.Error("an object whose recorded version is no longer served was left behind")
	}

	team.remove(team.parse(widgets("Namespaced", "v2")))
	team.remove(team.kustomization("app"))
	team.wantConfigMaps()
}

func TestBootstrappedRepositoryCannotHarmSluice(t *testing.T) {
	const (
		crd        = "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: kustomizations.kustomize.toolkit.fluxcd.io}}"
		namespace  = "{apiVersion: v1, kind: Namespace, metadata: {name: flux-system}}"
		controller = "{apiVersion: apps/v1, kind: Deployment, metadata: {name: kustomize-controller, namespace: flux-system}}"
	)
	team := newTeam(t, shared, files{"app/a.yaml": configMap("a", "1"), "app/crd.yaml": crd, "app/namespace.yaml": namespace, "app/controller.yaml": controller})
	team.create(kustomization("app", "wait: true"))
	app := team.awaitReady("app") // the CRD and the Deployment are invalid, so they were not sent
	if log := team.run(t, "log", "--data-dir", team.dataDir, app.Status.LastFinishedRun); !strings.Contains(log, "Deployment/flux-system/kustomize-controller is left alone") {
		t.Errorf("the run does not say what it left alone:\n%s", log)
	}

	// As Flux leaves it.
	team.patch(team.parse(crd), "metadata: {labels: {kustomize.toolkit.fluxcd.io/name: app, kustomize.toolkit.fluxcd.io/namespace: NS}}")
	team.push(nil, "app/crd.yaml", "app/namespace.yaml", "app/controller.yaml")
	team.wantInventory(team.awaitReady("app"), "NS_a__ConfigMap")
	if !team.exists(team.parse(crd)) || !team.exists(team.parse(namespace)) {
		t.Error("Sluice pruned its own CRD or namespace")
	}
}
