package e2e

import (
	"strings"
	"syscall"
	"testing"

	"github.com/fluxcd/pkg/apis/meta"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/test/kit/chartrepo"
)

// admitGuest gives another team's tenant the rights of this one's.
func (e *team) admitGuest(guest *team) {
	e.t.Helper()
	e.create(`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: guest, namespace: NS},
  roleRef: {kind: Role, name: tenant}, subjects: [{kind: ServiceAccount, name: tenant, namespace: ` + guest.namespace + `}]}`)
	e.awaitRightsOf(guest, true)
}

func (e *team) dismissGuest(guest *team) {
	e.t.Helper()
	e.remove(&rbacv1.RoleBinding{ObjectMeta: e.named("guest")})
	e.awaitRightsOf(guest, false)
}

// admitReleases makes the ServiceAccount "tenant" with all rights in its namespace, where Helm keeps its releases.
func (e *team) admitReleases() {
	e.t.Helper()
	e.create("{apiVersion: v1, kind: ServiceAccount, metadata: {name: tenant, namespace: NS}}")
	e.create(`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: admin, namespace: NS},
  roleRef: {kind: ClusterRole, name: cluster-admin}, subjects: [{kind: ServiceAccount, name: tenant, namespace: NS}]}`)
	e.awaitTenantRights(true)
}

func (e *team) awaitReleaseMessage(name, text string) {
	e.t.Helper()
	release := e.helmRelease(name)
	e.await(release, func() bool {
		return strings.Contains(condition(release.Status.Conditions, meta.ReadyCondition).Message, text)
	})
}

func TestATenantCannotClaimAnObjectByNamingIt(t *testing.T) {
	team := newTeam(t, shared, files{"app/a.yaml": configMap("a", "1"), "app/b.yaml": configMap("b", "1"), "app/c.yaml": configMap("c", "1")})
	ignored := "{apiVersion: v1, kind: ConfigMap, metadata: {name: b, namespace: NS, annotations: {kustomize.toolkit.fluxcd.io/ssa: Ignore}}}"
	tenant := addTeam(t, shared, files{"refused/a.yaml": team.expand(configMap("a", "2")), "ignored/b.yaml": team.expand(ignored)})
	tenant.admitTenant("get, create, patch")
	tenant.create(kustomization("refused", asTenant))
	tenant.create(kustomization("ignored", asTenant))
	tenant.awaitNotReady("refused", meta.ReconciliationFailedReason, "forbidden")
	tenant.awaitReady("ignored")
	tenant.create(changePolicy("freeze", "selector: {}", frozen))
	tenant.awaitPolicy("freeze")

	team.create(kustomization("app"))
	require.Empty(t, team.awaitReady("app").Status.Rivals)
	team.push(nil, "app/a.yaml")
	team.awaitReady("app")
	team.push(nil, "app/b.yaml")
	team.wantInventory(team.awaitReady("app"), "NS_c__ConfigMap")
	team.wantConfigMaps("c=1")
	require.Empty(t, tenant.awaitReady("ignored").Status.Rivals)

	t.Log("it recovers once it takes its mistakes back")
	tenant.remove(tenant.policy("freeze"))
	tenant.push(files{"refused/own.yaml": configMap("one", "1"), "ignored/own.yaml": configMap("two", "1")}, "refused/a.yaml", "ignored/b.yaml")
	tenant.wantInventory(tenant.awaitReady("refused"), "NS_one__ConfigMap")
	tenant.wantInventory(tenant.awaitReady("ignored"), "NS_two__ConfigMap")

	t.Log("nor is it held by the owner's policy, which would show how the object differs")
	team.addPolicy("review", "selector: {}", "needsApproval: true")
	tenant.push(files{"refused/a.yaml": team.expand(configMap("c", "2"))})
	tenant.awaitNotReady("refused", meta.ReconciliationFailedReason, "/c is forbidden: the ServiceAccount may not patch it")
}

func TestATenantsReleaseCannotClaimAnObjectByNamingIt(t *testing.T) {
	team := newTeam(t, shared, files{"app/a.yaml": configMap("a", "1"), "app/b.yaml": configMap("b", "1")})
	team.create(kustomization("app"))
	team.awaitReady("app")
	tenant := addTeam(t, shared, files{"README.md": "Nothing reads this."})
	tenant.serveCharts(shop("1.0.0", chartrepo.Files{"templates/other.yaml": team.expand(configMap("a", "2"))}))
	tenant.admitReleases()
	tenant.create(helmRelease("shop", asTenant))
	tenant.awaitReleaseMessage("shop", `"a" is forbidden`)

	team.push(nil, "app/a.yaml")
	team.wantInventory(team.awaitReady("app"), "NS_b__ConfigMap")
	team.wantConfigMaps("b=1")
}

func TestObjectsMoveBetweenTenantsWithTheRightToThem(t *testing.T) {
	const ifNotPresent = "{apiVersion: v1, kind: ConfigMap, metadata: {name: b, namespace: NS, annotations: {kustomize.toolkit.fluxcd.io/ssa: IfNotPresent}}}"
	team := newTeam(t, shared, files{"app/a.yaml": configMap("a", "1"), "app/b.yaml": ifNotPresent, "app/c.yaml": configMap("c", "1")})
	team.create(kustomization("app"))
	app := team.awaitReady("app")
	tenant := addTeam(t, shared, files{"next/a.yaml": team.expand(configMap("a", "2")), "next/b.yaml": team.expand(ifNotPresent)})
	team.admitTenant("get, create, patch")
	team.admitGuest(tenant)
	tenant.admitTenant("get")
	tenant.create(kustomization("next", asTenant, "retryInterval: 1s"))
	team.await(app, func() bool { return len(app.Status.Rivals) == 1 })
	moving := []*corev1.ConfigMap{team.configMap("a"), team.configMap("b")}
	for _, object := range moving {
		require.True(t, team.exists(object))
	}

	team.push(nil, "app/a.yaml", "app/b.yaml")
	for _, object := range moving {
		uid := object.UID
		team.await(object, func() bool { return object.Labels["kustomize.toolkit.fluxcd.io/name"] == "next" })
		require.Equal(t, uid, object.UID)
	}
}

func TestAnObjectStaysIfItsNewOwnerLosesTheRightDuringTheMove(t *testing.T) {
	once := steered("once", "1", "ssa: IfNotPresent")
	team := newTeam(t, shared, files{"app/a.yaml": configMap("a", "1"), "app/once.yaml": once, "app/b.yaml": configMap("b", "1"), "app/c.yaml": configMap("c", "1")})
	team.create(kustomization("app"))
	app := team.awaitReady("app")
	tenant := addTeam(t, shared, files{"next/a.yaml": team.expand(configMap("a", "2")), "next/once.yaml": team.expand(once)})
	team.admitTenant("get, create, patch")
	team.admitGuest(tenant)
	tenant.admitTenant("get, create, patch")
	tenant.create(kustomization("next", asTenant))
	tenant.awaitReady("next")
	team.await(app, func() bool { return len(app.Status.Rivals) == 1 })
	team.dismissGuest(tenant)
	tenant.reconcile("next")
	tenant.awaitNotReady("next", meta.ReconciliationFailedReason, "forbidden")

	team.push(nil, "app/a.yaml", "app/once.yaml")
	require.Len(t, team.awaitReady("app").Status.Deletions.In(api.DeletionMoving), 1)
	team.wantConfigMaps("a=1", "b=1", "c=1", "once=1")

	t.Log("the tenant can give up on what it never wrote")
	tenant.push(files{"next/own.yaml": configMap("own", "1")}, "next/a.yaml", "next/once.yaml")
	tenant.wantInventory(tenant.awaitReady("next"), "NS_own__ConfigMap")
}

// oldOwner has the ConfigMap a. Its functions return the deletions in its status.
type oldOwner struct {
	dropObject func() *api.Deletions
	reconcile  func() *api.Deletions
}

func ownByKustomization(team *team) oldOwner {
	team.create(kustomization("app"))
	team.awaitReady("app")
	return oldOwner{
		dropObject: func() *api.Deletions {
			team.push(nil, "app/a.yaml")
			return team.awaitReady("app").Status.Deletions
		},
		reconcile: func() *api.Deletions { return team.reconcile("app").Status.Deletions },
	}
}

func ownByRelease(team *team) oldOwner {
	team.serveCharts(shop("1.0.0", chartrepo.Files{"templates/a.yaml": "{{ if not .Values.drop }}\n" + team.expand(configMap("a", "1")) + "{{ end }}"}))
	team.create(helmRelease("shop"))
	team.awaitRelease("shop", 1)
	return oldOwner{
		dropObject: func() *api.Deletions {
			team.patch(team.helmRelease("shop"), "spec: {values: {drop: true}}")
			return team.awaitRelease("shop", 2).Status.Deletions
		},
		reconcile: func() *api.Deletions { return team.reconcileRelease("shop").Status.Deletions },
	}
}

func renderInFailingKustomization(tenant *team, object string) {
	tenant.push(files{"next/a.yaml": object, "next/bad.yaml": configMap("Not_A_Name", "1")})
	tenant.create(kustomization("next", asTenant))
	tenant.awaitNotReady("next", meta.ReconciliationFailedReason, "Not_A_Name")
}

func renderInFailingRelease(tenant *team, object string) {
	const hook = "{apiVersion: v1, kind: ConfigMap, metadata: {name: Not_A_Name, annotations: {helm.sh/hook: pre-install}}}"
	tenant.serveCharts(shop("1.0.0", chartrepo.Files{"templates/a.yaml": object, "templates/hook.yaml": hook}))
	tenant.create(helmRelease("next", asTenant))
	tenant.awaitReleaseMessage("next", "Not_A_Name")
}

// A move between two releases has no such moment: even an install that fails marks the object as the new release's.
func TestAMoveGoesOnIfItsNewOwnerLosesTheRightBeforeItsFirstApply(t *testing.T) {
	for name, move := range map[string]struct {
		from func(*team) oldOwner
		to   func(tenant *team, object string)
	}{
		"between Kustomizations": {ownByKustomization, renderInFailingKustomization},
		"from a release":         {ownByRelease, renderInFailingKustomization},
		"to a release":           {ownByKustomization, renderInFailingRelease},
	} {
		t.Run(name, func(t *testing.T) {
			team := newTeam(t, shared, files{"app/a.yaml": configMap("a", "1"), "app/b.yaml": configMap("b", "1")})
			old := move.from(team)
			tenant := addTeam(t, shared, files{"README.md": "Nothing reads this."})
			tenant.admitReleases()
			team.admitTenant("get, create, patch")
			team.admitGuest(tenant)
			move.to(tenant, team.expand(configMap("a", "2")))
			require.Len(t, old.dropObject().In(api.DeletionMoving), 1)

			team.dismissGuest(tenant)
			require.Len(t, old.reconcile().In(api.DeletionMoving), 1)
			require.True(t, team.exists(team.configMap("a")))
		})
	}
}

func TestAnObjectStaysWithAReleaseThatHasLostTheRightToIt(t *testing.T) {
	team := newTeam(t, shared, files{"app/a.yaml": configMap("a", "1"), "app/b.yaml": configMap("b", "1")})
	team.create(kustomization("app"))
	team.awaitReady("app")
	tenant := addTeam(t, shared, files{"README.md": "Nothing reads this."})
	tenant.admitReleases()
	team.admitTenant("get, create, patch")
	team.admitGuest(tenant)
	tenant.serveCharts(shop("1.0.0", chartrepo.Files{"templates/other.yaml": team.expand(configMap("a", "2"))}))
	tenant.create(helmRelease("shop", asTenant))
	tenant.awaitRelease("shop", 1)
	team.dismissGuest(tenant)

	team.push(nil, "app/a.yaml")
	app := team.awaitReady("app")
	team.await(app, func() bool { return len(app.Status.Inventory.Entries) == 1 })
	require.True(t, team.exists(team.configMap("a")))
}

func TestAnObjectWaitsForAReleaseOfItsSourceToGetTheRight(t *testing.T) {
	team := newTeam(t, shared, files{"app/a.yaml": configMap("a", "1"), "app/b.yaml": configMap("b", "1")})
	team.create(kustomization("app"))
	team.awaitReady("app")
	before := team.uids("a")
	team.admitTenant("get, create, patch")
	tenant := addTeam(t, shared, files{"README.md": "Nothing reads this."})
	tenant.admitReleases()
	tenant.serveCharts(shop("1.0.0", chartrepo.Files{"templates/other.yaml": team.expand(configMap("a", "2"))}))

	team.push(files{"app/release.yaml": tenant.expand(helmRelease("shop", asTenant))}, "app/a.yaml")
	tenant.awaitReleaseMessage("shop", `"a" is forbidden`)
	app := team.kustomization("app")
	team.await(app, func() bool { return len(app.Status.Deletions.In(api.DeletionMoving)) == 1 })

	team.admitGuest(tenant)
	tenant.reconcileRelease("shop")
	tenant.awaitRelease("shop", 1)
	team.awaitPruned("app")
	require.Equal(t, before, team.uids("a"))
}

func TestAnObjectThatIsOnlyCreatedGoesToATenantOnlyWithTheRight(t *testing.T) {
	once := func(name string) string { return steered(name, "1", "ssa: IfNotPresent") }
	team := newTeam(t, shared, files{
		"app/moves.yaml": once("moves"), "app/dropped.yaml": once("dropped"), "app/a.yaml": configMap("a", "1"), "app/b.yaml": configMap("b", "1"),
	})
	team.create(kustomization("app"))
	team.awaitReady("app")
	team.admitTenant("get, create, patch")
	tenant := addTeam(t, shared, files{"README.md": "Nothing reads this."})
	tenant.admitTenant("get")
	ofTeamsSource := strings.Replace(tenant.expand(kustomization("next", asTenant)), "kind: GitRepository,", "kind: GitRepository, namespace: NS,", 1)
	team.push(files{"app/next.yaml": ofTeamsSource, "next/moves.yaml": once("moves"), "next/dropped.yaml": once("dropped")}, "app/moves.yaml", "app/dropped.yaml")
	tenant.awaitNotReady("next", meta.ReconciliationFailedReason, "forbidden")
	moves := team.configMap("moves")
	team.reconcile("app")
	require.True(t, team.exists(moves))
	require.Equal(t, "app", moves.Labels["kustomize.toolkit.fluxcd.io/name"])

	team.push(nil, "next/dropped.yaml")
	must(t, team.AwaitGone(patience(t), team.configMap("dropped")))

	uid := moves.UID
	team.admitGuest(tenant)
	tenant.reconcile("next")
	team.await(moves, func() bool { return moves.Labels["kustomize.toolkit.fluxcd.io/name"] == "next" })
	require.Equal(t, uid, moves.UID)
}

func TestALostLogPutsNoTenantUnderAnothersPolicy(t *testing.T) {
	t.Parallel()
	own := ownCluster(t)
	own.run(t, "install")
	own.serve(t, "--data-dir", own.dataDir)
	team := newTeam(t, own, files{"app/a.yaml": configMap("a", "1")})
	team.create(kustomization("app"))
	app := team.awaitReady("app")
	team.addPolicy("review", "selector: {}", "needsApproval: true")
	team.patch(app, "spec: {suspend: true}") // so that the new log has no apply of it
	must(t, own.server.Stop(syscall.SIGTERM))
	own.serve(t, "--data-dir", t.TempDir())

	tenant := addTeam(t, own, files{"next/a.yaml": team.expand(configMap("a", "2"))})
	tenant.admitTenant("get, create, patch")
	tenant.create(kustomization("next", asTenant))
	tenant.awaitNotReady("next", meta.ReconciliationFailedReason, "/a is forbidden: the ServiceAccount may not patch it")
}
