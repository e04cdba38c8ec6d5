package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/fluxcd/pkg/apis/meta"
	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/api"
)

// keeps returns a check that a ConfigMap is still the same object, and is now owner's.
func (e *team) keeps(name string) func(owner string) {
	e.t.Helper()
	before := e.configMap(name)
	require.True(e.t, e.exists(before))
	return func(owner string) {
		e.t.Helper()
		after := e.configMap(name)
		e.await(after, func() bool { return after.Labels["kustomize.toolkit.fluxcd.io/name"] == owner })
		require.Equal(e.t, before.UID, after.UID, "%s was deleted on its way to %s", name, owner)
	}
}

func TestAnObjectMovesWhoeverRunsFirst(t *testing.T) {
	t.Parallel()
	for name, specs := range map[string]struct{ from, to string }{
		"the old owner": {to: "dependsOn: [{name: from}]"},
		"the new owner": {from: "dependsOn: [{name: to}]"},
		"either":        {},
	} {
		t.Run(name, func(t *testing.T) {
			team := newTeam(t, shared, files{"from/a.yaml": configMap("a", "1"), "from/x.yaml": configMap("x", "1"), "to/b.yaml": configMap("b", "1")})
			team.create(kustomization("from", specs.from))
			team.create(kustomization("to", specs.to))
			team.awaitReady("from")
			team.awaitReady("to")
			wantOwner := team.keeps("x")

			team.push(files{"to/x.yaml": configMap("x", "2")}, "from/x.yaml")
			wantOwner("to")
			team.wantInventory(team.awaitPruned("from"), "NS_a__ConfigMap")
			to := team.awaitReady("to")
			team.wantInventory(to, "NS_b__ConfigMap", "NS_x__ConfigMap")
			require.Empty(t, to.Status.Warnings)
			team.wantConfigMaps("a=1", "b=1", "x=2")
		})
	}
}

func TestAnObjectMovesToANewChild(t *testing.T) {
	team := newTeam(t, shared, files{"root/x.yaml": configMap("x", "1"), "root/y.yaml": configMap("y", "1"), "root/gone.yaml": configMap("gone", "1")})
	team.create(kustomization("root", "wait: true"))
	team.awaitReady("root")
	wantOwnerOfX, wantOwnerOfY := team.keeps("x"), team.keeps("y")

	team.push(files{
		"root/mid.yaml": kustomization("mid"), "mid/x.yaml": configMap("x", "1"),
		"mid/leaf.yaml": kustomization("leaf"), "leaf/y.yaml": configMap("y", "1"),
	}, "root/x.yaml", "root/y.yaml", "root/gone.yaml")
	wantOwnerOfX("mid")
	wantOwnerOfY("leaf")
	team.wantInventory(team.awaitPruned("root"), "NS_mid_kustomize.toolkit.fluxcd.io_Kustomization")
	team.wantConfigMaps("x=1", "y=1")
}

func TestAnObjectMovesToTheNewChildOfAParentThatWaitsForItsOwner(t *testing.T) {
	team := newTeam(t, shared, files{"infra/a.yaml": configMap("a", "1"), "infra/x.yaml": configMap("x", "1"), "apps/b.yaml": configMap("b", "1")})
	team.create(kustomization("infra"))
	team.create(kustomization("apps", "dependsOn: [{name: infra}]"))
	team.awaitReady("apps")
	wantOwner := team.keeps("x")
	team.push(files{"apps/new.yaml": kustomization("new"), "new/x.yaml": configMap("x", "1")}, "infra/x.yaml")
	wantOwner("new")
	team.wantInventory(team.awaitPruned("infra"), "NS_a__ConfigMap")
}

func TestARenamedKustomizationKeepsItsObjects(t *testing.T) {
	team := newTeam(t, shared, files{
		"root/child.yaml": kustomization("old"), "old/x.yaml": configMap("x", "1"),
		"old/leaf.yaml": kustomization("leaf"), "leaf/y.yaml": configMap("y", "1"),
	})
	team.create(kustomization("root"))
	leaf := team.awaitReady("leaf")
	wantOwnerOfX, wantOwnerOfY := team.keeps("x"), team.keeps("y")

	team.push(files{"root/child.yaml": kustomization("new"), "new/x.yaml": configMap("x", "1"), "new/leaf.yaml": kustomization("leaf")}, "old")
	must(t, team.AwaitGone(t.Context(), team.kustomization("old")))
	team.wantInventory(team.awaitPruned("root"), "NS_new_kustomize.toolkit.fluxcd.io_Kustomization")
	wantOwnerOfX("new")
	wantOwnerOfY("leaf")
	require.Equal(t, leaf.UID, team.awaitReady("leaf").UID)
}

func TestARenamedKustomizationStaysUntilItsHeirHasApplied(t *testing.T) {
	team := newTeam(t, shared, files{"root/child.yaml": kustomization("old"), "old/x.yaml": configMap("x", "1"), "old/y.yaml": configMap("y", "1")})
	team.create(kustomization("root"))
	team.awaitReady("old")
	wantOwner := team.keeps("x")

	team.push(files{"root/child.yaml": kustomization("new", "dependsOn: [{name: absent}]"), "new/x.yaml": configMap("x", "1"), "new/y.yaml": configMap("y", "1")}, "old")
	team.awaitHeld("root", "Kustomization/NS/old")
	team.push(files{"root/child.yaml": kustomization("new", "dependsOn: [{name: root}]")}, "new/y.yaml")
	wantOwner("new")
	must(t, team.AwaitGone(t.Context(), team.kustomization("old")))
	team.wantConfigMaps("x=1")
}

func TestAMoveDoesNotHideTheLossOfAllElse(t *testing.T) {
	team := newTeam(t, shared, files{"root/a.yaml": configMap("a", "1"), "root/b.yaml": configMap("b", "1"), "root/x.yaml": configMap("x", "1")})
	team.create(kustomization("root"))
	team.awaitReady("root")
	wantOwner := team.keeps("x")
	team.push(files{"root/child.yaml": kustomization("child"), "child/x.yaml": configMap("x", "1")}, "root/a.yaml", "root/b.yaml", "root/x.yaml")
	wantOwner("child")
	team.awaitHeld("root", "ConfigMap/NS/a", "ConfigMap/NS/b")
}

func TestAnOwnerThatHasBeenFailingStillWaitsForTheHeir(t *testing.T) {
	t.Parallel()
	for reason, fault := range map[string]string{meta.BuildFailedReason: "oops: [", meta.ReconciliationFailedReason: configMap("Invalid", "1")} {
		t.Run(reason, func(t *testing.T) {
			team := newTeam(t, shared, files{"from/a.yaml": configMap("a", "1"), "from/x.yaml": configMap("x", "1"), "to/b.yaml": configMap("b", "1")})
			team.create(kustomization("from"))
			team.create(kustomization("to"))
			team.awaitReady("from")
			team.push(files{"from/fault.yaml": fault})
			team.awaitNotReady("from", reason, "")
			team.awaitReady("to")
			team.push(files{"to/x.yaml": configMap("x", "1") + "oops: ["}, "from/x.yaml", "from/fault.yaml")
			team.awaitHeld("from", "ConfigMap/NS/x")
		})
	}
}

func TestAMoveIntoABrokenRenderLosesNothing(t *testing.T) {
	team := newTeam(t, shared, files{
		"from/a.yaml": configMap("a", "1"), "from/c.yaml": configMap("c", "1"), "from/x.yaml": configMap("x", "1"), "to/b.yaml": configMap("b", "1"),
	})
	team.create(kustomization("from"))
	team.create(kustomization("to"))
	team.awaitReady("from")
	team.awaitReady("to")
	wantOwner := team.keeps("x")

	team.push(files{"to/x.yaml": configMap("x", "1") + "oops: ["}, "from/x.yaml")
	from := team.awaitHeld("from", "ConfigMap/NS/x")
	require.Equal(t, []string{team.expand("NS/to")}, from.Status.Deletions.WaitsFor)
	team.patch(team.kustomization("to"), "spec: {suspend: true}")
	team.push(files{"from/a.yaml": configMap("a", "2")})
	team.awaitHeld("from", "ConfigMap/NS/x")
	team.patch(team.kustomization("to"), "spec: {suspend: false}")
	team.push(files{"to/x.yaml": configMap("x", "1")})
	wantOwner("to")
	team.awaitPruned("from")

	t.Log("one that was broken before holds up no one")
	team.push(files{"to/b.yaml": "oops: ["})
	team.awaitReady("from")
	team.awaitNotReady("to", meta.BuildFailedReason, "")
	team.push(nil, "from/c.yaml")
	team.wantInventory(team.awaitHeld("from"), "NS_a__ConfigMap")
}

func TestTwoThatClaimOneObjectDoNotFight(t *testing.T) {
	team := newTeam(t, shared, files{
		"first/a.yaml": configMap("a", "1"), "first/x.yaml": configMap("x", "first"),
		"second/b.yaml": configMap("b", "1"), "second/x.yaml": configMap("x", "second"),
	})
	awaitWarnings := func(name string, want ...api.Warning) {
		object := team.kustomization(name)
		team.await(object, func() bool { return len(object.Status.Warnings) == len(want) })
		for i, warning := range object.Status.Warnings {
			require.Equal(t, want[i].Code, warning.Code)
			require.Equal(t, team.expand(want[i].Message), warning.Message)
		}
	}
	team.create(kustomization("first"))
	team.awaitReady("first")
	wantOwner, before, after := team.keeps("x"), team.configMap("x"), team.configMap("x")
	team.exists(before)
	team.create(kustomization("second", "wait: true"))
	team.awaitReady("second")
	awaitWarnings("first", api.Warning{Code: "object-contested", Message: "NS/second also renders ConfigMap/NS/x"})
	awaitWarnings("second", api.Warning{Code: "object-contested", Message: "NS/first also renders ConfigMap/NS/x"})
	team.reconcile("first")
	team.reconcile("second")
	team.exists(after)
	require.Equal(t, before.ResourceVersion, after.ResourceVersion)

	team.remove(team.kustomization("first"))
	wantOwner("second")
	awaitWarnings("second")
	team.wantConfigMaps("b=1", "x=second")
}

func TestASeedGivesWayToAnOwner(t *testing.T) {
	seed := strings.Replace(configMap("x", "seed"), "namespace: NS", "namespace: NS, annotations: {kustomize.toolkit.fluxcd.io/ssa: IfNotPresent}", 1)
	team := newTeam(t, shared, files{"seed/x.yaml": seed, "owner/x.yaml": configMap("x", "owner")})
	team.create(kustomization("seed"))
	team.create(kustomization("owner", "dependsOn: [{name: seed}]"))
	require.Empty(t, team.awaitReady("owner").Status.Warnings)
	team.wantConfigMaps("x=owner")
}

func TestAnApplyThatFailsHalfwayForgetsNothing(t *testing.T) {
	team := newTeam(t, shared, files{"app/a.yaml": configMap("a", "1"), "app/old.yaml": configMap("old", "1")})
	team.create(kustomization("app"))
	team.awaitReady("app")
	team.proxy.once("PATCH", team.configMapPath("c"), func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "no", http.StatusForbidden) })
	team.push(files{"app/b.yaml": configMap("b", "1"), "app/c.yaml": configMap("c", "1")}, "app/old.yaml")
	team.awaitNotReady("app", meta.ReconciliationFailedReason, "ConfigMap/NS/c")
	team.wantConfigMaps("a=1", "b=1", "old=1")
	team.push(nil, "app/b.yaml", "app/c.yaml")
	team.wantInventory(team.awaitReady("app"), "NS_a__ConfigMap")
	team.wantConfigMaps("a=1")
}

func TestAMoveToASuspendedKustomizationLosesNothing(t *testing.T) {
	team := newTeam(t, shared, files{
		"from/a.yaml": configMap("a", "1"), "from/c.yaml": configMap("c", "1"), "from/x.yaml": configMap("x", "1"), "to/b.yaml": configMap("b", "1"),
	})
	team.create(kustomization("from"))
	team.create(kustomization("to"))
	team.awaitReady("from")
	team.awaitReady("to")
	wantOwner := team.keeps("x")
	team.patch(team.kustomization("to"), "spec: {suspend: true}")
	team.awaitReady("to")

	t.Log("a commit that leaves its files alone is pruned as usual")
	team.push(nil, "from/c.yaml")
	team.wantInventory(team.awaitPruned("from"), "NS_a__ConfigMap", "NS_x__ConfigMap")

	team.push(files{"to/x.yaml": configMap("x", "1")}, "from/x.yaml")
	require.Equal(t, []string{team.expand("NS/to")}, team.awaitHeld("from", "ConfigMap/NS/x").Status.Deletions.WaitsFor)
	team.patch(team.kustomization("to"), "spec: {suspend: false}")
	wantOwner("to")
	team.wantInventory(team.awaitPruned("from"), "NS_a__ConfigMap")
}

func TestABaseThatWasAddedFirstToASuspendedKustomizationStays(t *testing.T) {
	listing := func(resources string) string { return "resources: [" + resources + "]" }
	team := newTeam(t, shared, files{
		"shared/x.yaml": configMap("x", "1"), "shared/kustomization.yaml": listing("x.yaml"), "to/b.yaml": configMap("b", "1"),
		"from/a.yaml": configMap("a", "1"), "from/c.yaml": configMap("c", "1"), "from/kustomization.yaml": listing("a.yaml, c.yaml, ../shared"),
	})
	team.create(kustomization("from"))
	team.create(kustomization("to"))
	team.awaitReady("from")
	team.awaitReady("to")
	wantOwner := team.keeps("x")
	team.patch(team.kustomization("to"), "spec: {suspend: true}")
	for _, commit := range []files{{"to/kustomization.yaml": listing("b.yaml, ../shared")}, {"README.md": "no object"}} {
		team.push(commit)
		team.awaitReady("from")
	}

	team.push(files{"from/kustomization.yaml": listing("a.yaml, ../shared")})
	must(t, team.AwaitGone(t.Context(), team.configMap("c")))
	team.push(files{"from/kustomization.yaml": listing("a.yaml")})
	require.Equal(t, []string{team.expand("NS/to")}, team.awaitHeld("from", "ConfigMap/NS/x").Status.Deletions.WaitsFor)

	team.patch(team.kustomization("to"), "spec: {suspend: false}")
	wantOwner("to")
}
