package e2e

import (
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/fluxcd/pkg/apis/meta"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/sluice-gitops/sluice/api"
)

func (e *team) awaitRolledBack(name, run string) *api.Kustomization {
	e.t.Helper()
	object := e.kustomization(name)
	e.await(object, func() bool {
		ready := condition(object.Status.Conditions, meta.ReadyCondition)
		return isTrue(object.Status.Conditions, meta.ReadyCondition) && strings.HasSuffix(ready.Message, "rolled back to run "+run)
	})
	return object
}

func TestRollback(t *testing.T) {
	team := newTeam(t, shared, files{"app/a.yaml": configMap("a", "1"), "other/o.yaml": configMap("o", "1")})
	team.create(kustomization("app", "wait: true"))
	team.create(kustomization("other", "dependsOn: [{name: app}]"))
	good, goodRevision := team.awaitReady("app").Status.LastFinishedRun, team.revision
	team.push(files{"app/a.yaml": configMap("a", "2"), "app/b.yaml": configMap("b", "1")})
	others := team.awaitReady("other").Status.LastFinishedRun

	team.run(t, "rollback", "--data-dir", team.dataDir, good)
	app := team.awaitRolledBack("app", good)
	team.wantConfigMaps("a=1", "o=1")
	require.Equal(t, goodRevision, app.Status.LastAppliedRevision)
	require.Equal(t, good+" while "+team.revision, app.Status.Rollback.String())
	log := team.run(t, "log", "--data-dir", team.dataDir, app.Status.LastFinishedRun)
	require.Contains(t, log, "Rollback")
	require.NotContains(t, log, "postbuild")

	t.Log("it outlasts a reconcile and drift, and its dependents go on")
	team.reconcile("app")
	team.patch(team.configMap("a"), "data: {value: drifted}")
	a := team.configMap("a")
	team.await(a, func() bool { return a.Data["value"] == "1" })
	team.awaitRolledBack("app", good)
	team.reconcile("other")
	team.awaitReady("other")

	t.Log("it ends by hand")
	team.run(t, "rollback", "--release", team.expand("NS/app"))
	require.Nil(t, team.awaitReady("app").Status.Rollback)
	team.wantConfigMaps("a=2", "b=1", "o=1")
	team.wantExit(t, 1, "is not rolled back", "rollback", "--release", team.expand("NS/app"))

	t.Log("but not with a broken revision")
	team.run(t, "rollback", "--data-dir", team.dataDir, good)
	team.awaitRolledBack("app", good)
	team.push(files{"app/b.yaml": "oops: ["})
	app = team.awaitNotReady("app", meta.BuildFailedReason, "b.yaml")
	require.NotNil(t, app.Status.Rollback)
	team.wantExit(t, 1, "it did not apply a render", "rollback", "--data-dir", team.dataDir, app.Status.LastFinishedRun)

	t.Log("it cannot borrow another Kustomization's render")
	team.patch(app, "metadata: {annotations: {"+api.RollbackAnnotation+": '"+api.Rollback{Run: others, While: team.revision}.String()+"'}}")
	team.awaitNotReady("app", "RollbackFailed", "no such run of this Kustomization")

	t.Log("it needs no source")
	team.remove(team.source())
	team.remove(team.configMap("a"))
	team.run(t, "rollback", "--data-dir", team.dataDir, good)
	team.awaitNotReady("app", api.InputMissingReason, "the rollback to run "+good)
	team.wantConfigMaps("a=1", "o=1")
}

// awaitHoldFor waits until a rollback has outlasted the newest commit.
func (e *team) awaitHoldFor(name string) *api.Kustomization {
	e.t.Helper()
	object := e.kustomization(name)
	e.await(object, func() bool {
		held := object.Status.Rollback
		return held != nil && held.While == e.revision && isTrue(object.Status.Conditions, meta.ReadyCondition)
	})
	return object
}

func TestARollbackHoldsUntilTheRenderChanges(t *testing.T) {
	team := newTeam(t, shared, files{"app/a.yaml": configMap("a", "good"), "other/o.yaml": configMap("o", "1")})
	team.create(kustomization("app"))
	team.create(kustomization("other", "dependsOn: [{name: app}]"))
	team.awaitReady("other")
	name := team.expand("NS/app")
	team.wantExit(t, 1, "no earlier healthy render", "rollback", name)
	good := team.awaitReady("app").Status.LastFinishedRun
	team.push(files{"app/a.yaml": configMap("a", "bad")})
	team.awaitReady("other")

	require.Contains(t, team.run(t, "rollback", name, "--dry-run"), "would roll back to run "+good)
	require.NotContains(t, team.awaitReady("app").Annotations, api.RollbackAnnotation)
	team.run(t, "rollback", name, "--reason", "checkout is down")
	require.Equal(t, "checkout is down", team.awaitRolledBack("app", good).Status.Rollback.Reason)
	team.awaitEventSaying("RollbackStarted", "checkout is down")
	version := team.configMap("a")
	team.await(version, func() bool { return version.Data["value"] == "good" })

	t.Log("it outlasts a commit to the README, and a dependent ships that commit")
	team.push(files{"README": "hello", "other/o.yaml": configMap("o", "2")})
	team.awaitHoldFor("app")
	team.awaitReady("other")
	team.wantConfigMaps("a=good", "o=2")

	t.Log("and a broken commit that is then reverted, and a change to the spec that renders the same")
	team.push(files{"app/b.yaml": "oops: ["})
	team.awaitNotReady("app", meta.BuildFailedReason, "b.yaml")
	team.push(files{}, "app/b.yaml")
	team.patch(team.awaitHoldFor("app"), "spec: {retryInterval: 7m}")
	app := team.kustomization("app")
	team.await(app, func() bool { return app.Status.ObservedGeneration == app.Generation })
	require.NotNil(t, app.Status.Rollback)
	now := team.configMap("a")
	team.await(now, func() bool { return true })
	require.Equal(t, version.ResourceVersion, now.ResourceVersion, "the bad render was never written")

	t.Log("it ends with a new render")
	team.push(files{"app/a.yaml": configMap("a", "fixed")})
	app = team.awaitReady("app")
	require.Nil(t, app.Status.Rollback)
	require.Empty(t, app.Annotations)
	team.awaitEventSaying("RollbackEnded", good)
	team.wantConfigMaps("a=fixed", "o=2")
	require.Len(t, app.Status.HealthyRenders, 2, "the rejected render is no target")
}

func TestASuspendedKustomizationRollsBack(t *testing.T) {
	team := newTeam(t, shared, files{"app/a.yaml": configMap("a", "good")})
	team.create(kustomization("app"))
	good := team.awaitReady("app").Status.LastFinishedRun
	team.push(files{"app/a.yaml": configMap("a", "bad"), "app/b.yaml": configMap("b", "bad")})
	team.patch(team.awaitReady("app"), "spec: {suspend: true}")

	team.run(t, "rollback", team.expand("NS/app"))
	app := team.awaitRolledBack("app", good)
	team.wantConfigMaps("a=good")

	team.push(files{"README": "hello"})
	team.patch(app, "spec: {suspend: false}")
	team.awaitHoldFor("app")
	team.wantConfigMaps("a=good")
}

func TestALostLogDoesNotEndARollback(t *testing.T) {
	own := ownCluster(t)
	own.run(t, "install")
	own.serve(t, "--data-dir", own.dataDir)
	team := newTeam(t, own, files{"app/a.yaml": configMap("a", "good")})
	team.create(kustomization("app"))
	good := team.awaitReady("app").Status.LastFinishedRun
	team.push(files{"app/a.yaml": configMap("a", "bad")})
	team.awaitReady("app")
	own.run(t, "rollback", team.expand("NS/app"))
	team.awaitRolledBack("app", good)

	must(t, own.server.Stop(syscall.SIGTERM))
	own.serve(t, "--data-dir", t.TempDir())
	team.push(files{"README": "hello"})
	app := team.awaitNotReady("app", "RollbackFailed", "--release")
	require.NotNil(t, app.Status.Rollback)
	team.wantConfigMaps("a=good")
}

func TestRBACDecidesWhoRollsBackAndApproves(t *testing.T) {
	team := newTeam(t, shared, files{"app/a.yaml": configMap("a", "1")})
	team.create(kustomization("app"))
	first := team.awaitReady("app").Status.LastFinishedRun
	team.push(files{"app/README": ""}, "app/a.yaml")
	team.awaitHeld("app", "ConfigMap/NS/a")

	as := func(user, verbs string) *cluster {
		team.create(`{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: ` + user + `, namespace: NS}, rules: [
  {apiGroups: [kustomize.toolkit.fluxcd.io], resources: [kustomizations], resourceNames: [app], verbs: [` + verbs + `]},
  {apiGroups: [source.toolkit.fluxcd.io], resources: [gitrepositories], verbs: [get]}]}`)
		team.create(`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: ` + user + `, namespace: NS},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: ` + user + `}, subjects: [{kind: User, name: ` + user + `}]}`)
		config, err := clientcmd.LoadFromFile(team.Kubeconfig)
		must(t, err)
		for _, login := range config.AuthInfos {
			login.Impersonate = user
		}
		limited := *team.cluster
		limited.sluice.Kubeconfig = filepath.Join(t.TempDir(), user)
		must(t, clientcmd.WriteToFile(*config, limited.sluice.Kubeconfig))
		return &limited
	}
	viewer, operator := as("viewer", "get"), as("operator", "get, patch")
	viewer.wantExit(t, 1, "cannot patch resource", "approve", team.expand("NS/app"))
	viewer.wantExit(t, 1, "cannot patch resource", "rollback", "--data-dir", team.dataDir, first)
	team.wantConfigMaps("a=1")

	operator.run(t, "approve", team.expand("NS/app"))
	team.awaitPruned("app")
	team.wantConfigMaps()
	operator.run(t, "rollback", "--data-dir", team.dataDir, first)
	team.awaitRolledBack("app", first)
	team.wantConfigMaps("a=1")
}
