package e2e

import (
	"strings"
	"testing"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/apis/meta"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/test/kit/chartrepo"
)

// awaitLeftovers waits until a release is Ready, and shows that many objects as waiting for a person.
func (e *team) awaitLeftovers(name string, count int) *api.HelmRelease {
	e.t.Helper()
	release := e.helmRelease(name)
	e.await(release, func() bool {
		status := release.Status
		isShown := isTrue(status.Conditions, api.DeletionsHeldCondition) == (count > 0)
		return isTrue(status.Conditions, meta.ReadyCondition) && isShown && len(status.Leftovers) == count && status.Deletions.CountHeld() == count
	})
	return release
}

func TestObjectsMoveToAReleaseThatDependsOnTheirOwner(t *testing.T) {
	const after = "dependsOn: [{name: app}]"
	team := newOwners(t, files{"apps/app.yaml": releaseWith("app", "x, data, gone, stays"), "apps/later.yaml": releaseWith("later", "", after)})
	team.awaitRelease("later", 1)
	wantX := team.follows(team.configMap("x"))
	wantClaim := team.follows(&corev1.PersistentVolumeClaim{ObjectMeta: team.named("data")})

	team.push(files{"apps/app.yaml": releaseWith("app", "stays"), "apps/later.yaml": releaseWith("later", "x, data", after)})
	team.awaitRelease("later", 2)
	wantX("", "later")
	wantClaim("", "later")
	must(t, team.AwaitGone(t.Context(), team.configMap("gone")))
	require.Nil(t, team.awaitLeftovers("app", 0).Status.Deletions)
}

func TestAnObjectLeavesAReleaseForAnOwnerThatCannotRender(t *testing.T) {
	team := newOwners(t, files{"apps/app.yaml": releaseWith("app", "x, gone, approved")})
	team.awaitRelease("app", 1)
	wantOwner := team.follows(team.configMap("x"))

	team.push(files{"apps/app.yaml": releaseWith("app", "approved"), "raw/x.yaml": configMap("x", "1"), "raw/broken.yaml": "kind: ["})
	team.awaitRelease("app", 2)
	require.Equal(t, []string{team.expand("NS/raw")}, team.awaitLeftovers("app", 2).Status.Deletions.WaitsFor)
	team.awaitEvent(team.namespace, api.DeletionsHeldCondition, "cannot take it yet: NS/raw")
	team.push(nil, "raw/broken.yaml")
	wantOwner("raw", "")
	must(t, team.AwaitGone(t.Context(), team.configMap("gone")))
	team.awaitLeftovers("app", 0)

	team.patch(team.kustomization("raw"), "spec: {suspend: true}")
	team.push(files{"apps/app.yaml": releaseWith("app", ""), "raw/new.yaml": configMap("new", "1")})
	team.awaitRelease("app", 3)
	team.awaitLeftovers("app", 1)
	require.Contains(t, team.run(t, "approve", team.expand("NS/app")), team.expand("ConfigMap/NS/approved"))
	must(t, team.AwaitGone(t.Context(), team.configMap("approved")))
	team.awaitLeftovers("app", 0)
}

func TestAnObjectThatItsNewOwnerNeverAppliedIsPruned(t *testing.T) {
	team := newOwners(t, files{"apps/app.yaml": releaseWith("app", "x, stays")})
	app := team.awaitRelease("app", 1)
	team.patch(team.kustomization("raw"), "spec: {dependsOn: [{name: absent}]}")

	team.push(files{"apps/app.yaml": releaseWith("app", "stays"), "raw/x.yaml": configMap("x", "1")})
	team.awaitRelease("app", 2)
	team.await(app, func() bool { return len(app.Status.Deletions.In(api.DeletionMoving)) > 0 })
	team.push(nil, "raw/x.yaml")
	must(t, team.AwaitGone(t.Context(), team.configMap("x")))
	team.awaitLeftovers("app", 0)
}

func TestALeftoverOutlastsARemediationAndHoldsItsReleasesRemoval(t *testing.T) {
	release := func(values string) string {
		return helmRelease("app", "install: {disableWait: true}", "uninstall: {disableWait: true}",
			"upgrade: {disableWait: true, remediation: {remediateLastFailure: true}}", "rollback: {disableWait: true}", "values: {"+values+"}")
	}
	team := newOwners(t, files{"apps/app.yaml": release("names: [x]")})
	app := team.awaitRelease("app", 1)
	wantOwner := team.follows(team.configMap("x"))
	team.patch(team.kustomization("raw"), "spec: {suspend: true}")

	team.push(files{"apps/app.yaml": release("key: 'not a key'"), "raw/x.yaml": configMap("x", "1")})
	team.await(app, func() bool { return isTrue(app.Status.Conditions, helmv2.RemediatedCondition) })
	team.push(files{"apps/app.yaml": release("")})
	team.awaitLeftovers("app", 1)
	wantOwner("", "app")

	team.push(nil, "apps/app.yaml")
	team.awaitEvent(team.namespace, api.DeletionsHeldCondition, "sluice approve NS/apps")
	team.patch(team.kustomization("raw"), "spec: {suspend: false}")
	wantOwner("raw", "")
}

func TestWhatOnlyAFailedRevisionCreatedIsPruned(t *testing.T) {
	team := newTeam(t, shared, nil)
	const more = "{{ if .Values.more }}\n" + chartClaim + `
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: added}, data: {value: '1'}}
---
{apiVersion: v1, kind: Service, metadata: {name: invalid}, spec: {ports: [{port: 0}]}}
{{ end }}`
	team.serveCharts(shop("1.0.0", chartrepo.Files{"templates/more.yaml": more}))
	team.create(helmRelease("app", noWait))
	app := team.awaitRelease("app", 1)
	good := app.Status.LastFinishedRun
	team.patch(app, "spec: {values: {more: true}}")
	team.awaitReleaseFailure("app", helmv2.UpgradeFailedReason, "invalid")
	require.True(t, team.exists(team.configMap("added")))
	claim := team.unprotectClaim()

	team.run(t, "rollback", team.expand("NS/app"))
	team.awaitReleaseRolledBack("app", good, "")
	team.wantConfigMaps("app=1.0.0 default")
	team.awaitLeftovers("app", 1)
	require.Equal(t, claim, team.claimUID())

	team.run(t, "approve", team.expand("NS/app"))
	team.awaitLeftovers("app", 0)
	require.Empty(t, team.claimUID())
}

func TestAFailedUpgradeLosesTrackOfNoObject(t *testing.T) {
	release := func(name, values string) string {
		return helmRelease(name, noWait, "uninstall: {disableWait: true}", "values: {"+values+"}")
	}
	const fails = ", key: 'not a key'"
	team := newOwners(t, files{"apps/p.yaml": release("p", "names: [x]"), "apps/q.yaml": release("q", "names: [z]")})
	team.awaitRelease("p", 1)
	q := team.awaitRelease("q", 1)
	wantOwner := team.follows(team.configMap("x"))
	created := team.configMap("x")
	require.True(t, team.exists(created))
	time.Sleep(time.Until(created.CreationTimestamp.Add(time.Second))) // an object's age is known only to the second

	team.push(files{"apps/p.yaml": release("p", ""), "apps/q.yaml": release("q", "names: [x, z]"+fails)})
	team.awaitRelease("p", 2)
	team.awaitReleaseFailure("q", helmv2.UpgradeFailedReason, "not a key")
	team.push(files{"apps/q.yaml": release("q", "names: [z]")})
	team.awaitLeftovers("q", 1)
	wantOwner("", "q")

	team.push(files{"apps/q.yaml": release("q", "names: []"+fails)})
	team.await(q, func() bool { return len(q.Status.Leftovers) == 2 })
	team.patch(team.kustomization("apps"), "spec: {suspend: true}")
	team.remove(q)
	team.awaitEvent(team.namespace, api.LeftInPlaceReason, "stay with no owner: ConfigMap/NS/x, ConfigMap/NS/z")
	require.True(t, team.exists(team.configMap("z")))
	wantOwner("", "q")
}

func TestTheNameOfALeftoverIsMasked(t *testing.T) {
	const secret = "leftover-canary"
	release := func(names string) string {
		return helmRelease("app", noWait, "valuesFrom: [{kind: Secret, name: token, valuesKey: token, targetPath: token}]", "values: {named: "+names+"}")
	}
	team := newTeam(t, shared, files{"apps/app.yaml": release("true"), "raw/r.yaml": configMap("r", "1")})
	team.serveCharts(shop("1.0.0", chartrepo.Files{
		"templates/named.yaml": "{{ if .Values.named }}\n{apiVersion: v1, kind: ConfigMap, metadata: {name: s-{{ .Values.token }} }}\n{{ end }}",
	}))
	team.create("{apiVersion: v1, kind: Secret, metadata: {name: token, namespace: NS}, stringData: {token: " + secret + "}}")
	team.create(kustomization("apps"))
	team.create(kustomization("raw"))
	team.awaitReady("raw")
	team.awaitRelease("app", 1)

	team.push(files{"apps/app.yaml": release("false"), "raw/broken.yaml": "kind: ["})
	app := team.awaitLeftovers("app", 1)
	shown := team.run(t, "log", "--data-dir", team.dataDir, app.Status.LastReleasingRun) + team.run(t, "approve", "--dry-run", team.expand("NS/app"))
	require.Contains(t, shown, "s-*** is left alone")
	require.NotContains(t, shown+strings.Join(team.server.Log(), "\n"), secret)
}

// The test plays helm-controller's part.
func TestAPruneWaitsForAChangedReleaseThatIsLeftToFlux(t *testing.T) {
	t.Parallel()
	own := ownCluster(t)
	own.run(t, "install")
	own.serve(t, "--data-dir", own.dataDir)
	const valuesFrom = "valuesFrom: [{kind: ConfigMap, name: values}]"
	values := func(names string) string {
		return "{apiVersion: v1, kind: ConfigMap, metadata: {name: values, namespace: NS}, data: {values.yaml: 'names: [" + names + "]'}}"
	}
	team := newTeam(t, own, files{
		"apps/a.yaml": configMap("a", "1"), "apps/x.yaml": configMap("x", "1"), "apps/y.yaml": configMap("y1", "1"),
		"apps/app.yaml": releaseWith("app", ""), "apps/values.yaml": values(""),
	})
	team.create(kustomization("apps"))
	apps := team.awaitReady("apps")
	app := team.helmRelease("app")
	takeOver := func(name string) {
		t.Helper()
		wantOwner := team.follows(team.configMap(name))
		team.await(apps, func() bool { return len(apps.Status.Deletions.In(api.DeletionWaiting)) > 0 })
		team.await(app, func() bool {
			return app.Annotations[meta.ReconcileRequestAnnotation] != app.Status.LastHandledReconcileAt
		})
		team.patch(team.configMap(name), "metadata: {labels: {helm.toolkit.fluxcd.io/name: app, helm.toolkit.fluxcd.io/namespace: NS}}")
		team.patchStatus(app, `status:
  lastHandledReconcileAt: "`+app.Annotations[meta.ReconcileRequestAnnotation]+`"
  conditions: [{type: Ready, status: "True", reason: UpgradeSucceeded, message: theirs, observedGeneration: 2, lastTransitionTime: "2020-01-01T00:00:00Z"}]`)
		wantOwner("", "app")
		team.awaitPruned("apps")
	}

	team.push(files{"apps/app.yaml": releaseWith("app", "x", valuesFrom)}, "apps/x.yaml")
	takeOver("x")
	team.push(files{"apps/values.yaml": values("y1")}, "apps/y.yaml")
	takeOver("y1")
}
