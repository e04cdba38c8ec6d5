package e2e

import (
	"maps"
	"strings"
	"testing"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/test/kit/chartrepo"
)

// listChart renders a ConfigMap for each of .Values.names, and the claim "data" for that name.
func listChart() chartrepo.Files {
	return shop("1.0.0", chartrepo.Files{"templates/list.yaml": `{{ range .Values.names }}
---
{{ if eq . "data" }}` + chartClaim + `
{{ else if eq . "broken" }}{{ fail "a broken template" }}
{{ else }}{apiVersion: v1, kind: ConfigMap, metadata: {name: {{ . }} }, data: {value: helm}}
{{ end }}{{ end }}`})
}

func releaseWith(name, names string, spec ...string) string {
	return helmRelease(name, append(spec, noWait, "uninstall: {disableWait: true}", "values: {names: ["+names+"]}")...)
}

// newOwners starts a team with the Kustomizations "apps" and "raw", each with two objects beside those of content.
func newOwners(t *testing.T, content files, appsSpec ...string) *team {
	t.Helper()
	all := files{"apps/a.yaml": configMap("a1", "1") + "---\n" + configMap("a2", "1"), "raw/r.yaml": configMap("r1", "1") + "---\n" + configMap("r2", "1")}
	maps.Copy(all, content)
	team := newTeam(t, shared, all)
	team.serveCharts(listChart())
	team.create(kustomization("apps", appsSpec...))
	team.create(kustomization("raw"))
	team.awaitReady("apps")
	team.awaitReady("raw")
	return team
}

// follows returns a check that an object is still the same, once its owner labels name only the given Kustomization or HelmRelease.
func (e *team) follows(object client.Object) func(kustomization, release string) {
	e.t.Helper()
	e.await(object, func() bool { return true })
	uid := object.GetUID()
	return func(kustomization, release string) {
		e.t.Helper()
		e.await(object, func() bool {
			labels := object.GetLabels()
			return labels["kustomize.toolkit.fluxcd.io/name"] == kustomization && labels["helm.toolkit.fluxcd.io/name"] == release
		})
		require.Equal(e.t, uid, object.GetUID(), "%s was deleted on its way", object.GetName())
		require.Nil(e.t, object.GetDeletionTimestamp())
	}
}

func TestAnObjectMovesToAReleaseAndBackInTwoCommitsEach(t *testing.T) {
	team := newOwners(t, files{"raw/x.yaml": configMap("x", "1"), "apps/app.yaml": releaseWith("app", "")})
	team.awaitRelease("app", 1)
	wantOwner := team.follows(team.configMap("x"))

	team.push(files{"apps/app.yaml": releaseWith("app", "x")})
	app := team.awaitRelease("app", 2)
	moved := team.configMap("x")
	team.await(moved, func() bool { return moved.Data["value"] == "1" }) // the Kustomization has repaired it
	team.push(nil, "raw/x.yaml")
	team.wantInventory(team.awaitPruned("raw"), "NS_r1__ConfigMap", "NS_r2__ConfigMap")
	require.True(t, team.exists(team.configMap("x")))
	wantOwner("", "app")
	team.await(moved, func() bool { return moved.Data["value"] == "helm" })
	team.await(app, func() bool { return app.Annotations[api.ReapplyAnnotation] == "" })

	team.push(files{"raw/x.yaml": configMap("x", "1")})
	team.awaitReady("raw")
	team.push(files{"apps/app.yaml": releaseWith("app", "")})
	team.awaitRelease("app", 3)
	wantOwner("raw", "")

	team.push(nil, "raw/x.yaml")
	must(t, team.AwaitGone(t.Context(), team.configMap("x")))
}

func TestAnObjectThatBothOwnersDropIsDeleted(t *testing.T) {
	team := newOwners(t, files{"raw/x.yaml": configMap("x", "1"), "apps/p.yaml": releaseWith("p", "x, z"), "apps/q.yaml": releaseWith("q", "z")})
	team.awaitRelease("p", 1)
	team.awaitRelease("q", 1)
	team.push(files{"apps/p.yaml": releaseWith("p", ""), "apps/q.yaml": releaseWith("q", "")}, "raw/x.yaml")
	must(t, team.AwaitGone(t.Context(), team.configMap("x")))
	must(t, team.AwaitGone(t.Context(), team.configMap("z")))
}

func TestTwoReleasesSwapObjects(t *testing.T) {
	team := newOwners(t, files{"apps/p.yaml": releaseWith("p", "x, data"), "apps/q.yaml": releaseWith("q", "z")})
	team.awaitRelease("p", 1)
	team.awaitRelease("q", 1)
	wantX := team.follows(team.configMap("x"))
	wantZ := team.follows(team.configMap("z"))
	wantClaim := team.follows(&corev1.PersistentVolumeClaim{ObjectMeta: team.named("data")})

	team.push(files{"apps/p.yaml": releaseWith("p", "z"), "apps/q.yaml": releaseWith("q", "x, data")})
	team.awaitRelease("p", 2)
	team.awaitRelease("q", 2)
	wantX("", "q")
	wantZ("", "p")
	wantClaim("", "q")
}

func TestAnObjectMovesToAReleaseAndBackInOneCommitEach(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct{ folder, apps, release string }{
		"of another Kustomization":        {folder: "raw"},
		"of the release's waiting parent": {folder: "apps", apps: "wait: true"},
		"that the release depends on":     {folder: "raw", release: "dependsOn: [{kind: Kustomization, name: raw}]"},
		"that the parent depends on":      {folder: "raw", apps: "dependsOn: [{name: raw}]"},
	} {
		t.Run(name, func(t *testing.T) {
			file := test.folder + "/x.yaml"
			team := newOwners(t, files{file: configMap("x", "1"), "apps/app.yaml": releaseWith("app", "", test.release)}, test.apps)
			team.awaitRelease("app", 1)
			wantOwner := team.follows(team.configMap("x"))

			team.push(files{"apps/app.yaml": releaseWith("app", "x", test.release)}, file)
			wantOwner("", "app")
			team.awaitPruned(test.folder)

			team.push(files{"apps/app.yaml": releaseWith("app", "", test.release), file: configMap("x", "1")})
			team.awaitRelease("app", 3)
			wantOwner(test.folder, "")
		})
	}
}

func TestAReleaseHandsAnObjectToAKustomizationThatDependsOnIt(t *testing.T) {
	team := newOwners(t, files{"apps/app.yaml": releaseWith("app", "x, gone")})
	team.patch(team.kustomization("raw"), "spec: {dependsOn: [{kind: HelmRelease, name: app}]}")
	team.awaitRelease("app", 1)
	team.create(releaseWith("later", "", "dependsOn: [{name: app}]"))
	team.awaitRelease("later", 1)
	wantOwner := team.follows(team.configMap("x"))

	team.push(files{"apps/app.yaml": releaseWith("app", ""), "raw/x.yaml": configMap("x", "1"), "apps/later.yaml": releaseWith("later", "more", "dependsOn: [{name: app}]")})
	team.awaitRelease("later", 2)
	wantOwner("raw", "")
	must(t, team.AwaitGone(t.Context(), team.configMap("gone")))
}

func TestAnObjectMovesWithAChartInGit(t *testing.T) {
	chart := func(version string) string { return "{apiVersion: v2, name: shop, version: " + version + "}" }
	release := strings.NewReplacer("chart: shop", "chart: ./chart", "HelmRepository, name: charts", "GitRepository, name: repo").Replace(releaseWith("app", ""))
	team := newOwners(t, files{
		"chart/Chart.yaml": chart("1.0.0"), "chart/templates/own.yaml": configMap("own", "1"), "apps/app.yaml": release, "raw/x.yaml": configMap("x", "1"),
	})
	team.awaitRelease("app", 1)
	wantOwner := team.follows(team.configMap("x"))

	team.push(files{"chart/Chart.yaml": chart("1.1.0"), "chart/templates/x.yaml": configMap("x", "1")}, "raw/x.yaml")
	wantOwner("", "app")
	team.push(files{"chart/Chart.yaml": chart("1.2.0"), "raw/x.yaml": configMap("x", "1")}, "chart/templates/x.yaml")
	wantOwner("raw", "")

	team.awaitLeftovers("app", 0)
	team.push(files{"chart/templates/x.yaml": configMap("x", "1")}, "raw/x.yaml")
	raw := team.kustomization("raw")
	team.await(raw, func() bool { return len(raw.Status.Deletions.In(api.DeletionUndecided)) > 0 })
	require.Contains(t, raw.Status.Deletions.Groups[0].Reason, "not packaged with a new version")
	team.push(files{"chart/Chart.yaml": chart("1.3.0")})
	wantOwner("", "app")
}

func TestAMoveIntoABrokenChartLosesNothing(t *testing.T) {
	team := newOwners(t, files{"raw/x.yaml": configMap("x", "1"), "apps/app.yaml": releaseWith("app", "")})
	team.awaitRelease("app", 1)
	wantOwner := team.follows(team.configMap("x"))

	team.push(files{"apps/app.yaml": releaseWith("app", "x, broken")}, "raw/x.yaml")
	raw := team.kustomization("raw")
	team.await(raw, func() bool { return len(raw.Status.Deletions.In(api.DeletionUndecided)) > 0 })
	require.Equal(t, []string{team.expand("HelmRelease/NS/app")}, raw.Status.Deletions.WaitsFor)

	team.push(files{"apps/app.yaml": releaseWith("app", "x")})
	wantOwner("", "app")
}

func TestAnObjectThatOnlyValuesFromGivesToAStuckReleaseStays(t *testing.T) {
	values := func(names string) string {
		return "{apiVersion: v1, kind: ConfigMap, metadata: {name: values, namespace: NS}, data: {values.yaml: 'names: [" + names + "]'}}"
	}
	release := func(spec ...string) string {
		return helmRelease("app", append(spec, noWait, "valuesFrom: [{kind: ConfigMap, name: values}]")...)
	}
	team := newOwners(t, files{"raw/x.yaml": configMap("x", "1"), "apps/values.yaml": values(""), "apps/app.yaml": release()})
	team.awaitRelease("app", 1)
	wantOwner := team.follows(team.configMap("x"))
	for _, commit := range []files{{"apps/app.yaml": release("suspend: true")}, {"apps/values.yaml": values("x")}, {"README.md": "no object"}} {
		team.push(commit)
		team.awaitReady("apps")
		team.awaitReady("raw")
	}

	team.push(nil, "raw/x.yaml")
	require.Equal(t, []string{team.expand("HelmRelease/NS/app")}, team.awaitHeld("raw", "ConfigMap/NS/x").Status.Deletions.WaitsFor)
	team.push(files{"apps/app.yaml": release()})
	wantOwner("", "app")
}

func TestAnObjectThatWasAddedFirstToAStuckReleaseStays(t *testing.T) {
	for way, stuck := range map[string]string{"suspended": releaseWith("app", "x", "suspend: true"), "failing": releaseWith("app", "x, broken")} {
		t.Run(way, func(t *testing.T) {
			team := newOwners(t, files{"raw/x.yaml": configMap("x", "1"), "raw/z.yaml": configMap("z", "1"), "apps/app.yaml": releaseWith("app", "")})
			app := team.awaitRelease("app", 1)
			wantOwner := team.follows(team.configMap("x"))
			team.push(files{"apps/app.yaml": releaseWith("app", "", "suspend: true")})
			team.awaitReady("apps")
			team.push(files{"README.md": "a commit that changes no object"})
			team.awaitReady("apps")
			team.awaitReady("raw")
			team.push(nil, "raw/z.yaml")
			must(t, team.AwaitGone(t.Context(), team.configMap("z"))) // the release has no new inputs

			team.push(files{"apps/app.yaml": stuck})
			team.awaitReady("apps")
			team.await(app, func() bool { return app.Spec.Suspend || controller.Ready(app).Status == metav1.ConditionFalse })
			team.push(files{"README.md": "another"})
			team.awaitReady("apps")
			raw := team.awaitReady("raw")
			team.push(nil, "raw/x.yaml")
			team.await(raw, func() bool { return isTrue(raw.Status.Conditions, api.DeletionsHeldCondition) })
			require.Contains(t, condition(raw.Status.Conditions, api.DeletionsHeldCondition).Message, "mend or resume the new owner")

			team.push(files{"apps/app.yaml": releaseWith("app", "x")})
			wantOwner("", "app")
		})
	}
}

func TestAMoveIntoARolledBackReleaseLosesNothing(t *testing.T) {
	team := newOwners(t, files{"raw/x.yaml": configMap("x", "1"), "apps/app.yaml": releaseWith("app", "")})
	team.awaitRelease("app", 1)
	team.push(files{"apps/app.yaml": releaseWith("app", "rejected")})
	team.awaitRelease("app", 2)
	team.run(t, "rollback", team.expand("NS/app"))
	team.awaitRelease("app", 3)
	wantOwner := team.follows(team.configMap("x"))

	team.push(files{"apps/app.yaml": releaseWith("app", "x")}, "raw/x.yaml")
	wantOwner("", "app")
}

func TestARemediationLeavesAnObjectThatWasMovingIn(t *testing.T) {
	release := func(values string) string {
		return helmRelease("app", "install: {disableWait: true}", "upgrade: {disableWait: true, remediation: {remediateLastFailure: true}}", "values: {"+values+"}")
	}
	team := newOwners(t, files{"raw/x.yaml": configMap("x", "1"), "apps/app.yaml": release("")})
	app := team.awaitRelease("app", 1)
	wantOwner := team.follows(team.configMap("x"))

	team.push(files{"apps/app.yaml": release("names: [x], key: 'not a key'")}, "raw/x.yaml")
	team.await(app, func() bool { return isTrue(app.Status.Conditions, helmv2.RemediatedCondition) })
	wantOwner("raw", "")

	team.push(files{"apps/app.yaml": release("names: [x]")})
	wantOwner("", "app")
}

func TestTheHoldOnAClaimLiftsOnceItHasANewOwner(t *testing.T) {
	team := newOwners(t, files{"raw/data.yaml": claim, "apps/app.yaml": releaseWith("app", "")})
	team.awaitRelease("app", 1)
	volume := &corev1.PersistentVolumeClaim{ObjectMeta: team.named("data")}
	wantOwner := team.follows(volume)

	team.push(nil, "raw/data.yaml")
	team.awaitHeld("raw", "PersistentVolumeClaim/NS/data")
	team.push(files{"apps/app.yaml": releaseWith("app", "data")})
	wantOwner("", "app")
	team.awaitPruned("raw")

	team.push(files{"apps/app.yaml": releaseWith("app", "")})
	team.awaitReleaseHeld("app", "PersistentVolumeClaim/NS/data")
	team.push(files{"raw/data.yaml": claim})
	require.Nil(t, team.awaitRelease("app", 3).Status.Deletions)
	wantOwner("raw", "")
	require.NotContains(t, volume.Annotations, "helm.sh/resource-policy")
	require.NotContains(t, volume.Annotations, "kustomize.toolkit.fluxcd.io/prune")
}

func TestAWholeOwnerIsReplaced(t *testing.T) {
	team := newOwners(t, files{"apps/app.yaml": releaseWith("app", "x, data"), "child/x.yaml": configMap("x", "1"), "child/data.yaml": claim})
	team.awaitRelease("app", 1)
	wantX := team.follows(team.configMap("x"))
	wantClaim := team.follows(&corev1.PersistentVolumeClaim{ObjectMeta: team.named("data")})
	replace := func(former client.Object, by, kustomization, release string) {
		t.Helper()
		team.push(files{"apps/app.yaml": by})
		must(t, team.AwaitGone(t.Context(), former))
		wantX(kustomization, release)
		wantClaim(kustomization, release)
	}

	replace(team.helmRelease("app"), releaseWith("other", "x, data"), "", "other")
	replace(team.helmRelease("other"), kustomization("child"), "child", "")
	replace(team.kustomization("child"), releaseWith("app", "x, data"), "", "app")
	replace(team.helmRelease("app"), configMap("x", "1")+"---\n"+claim, "apps", "")
	require.Empty(t, team.helm("list", "--short"))
}

func TestAReleaseThatWasNeverAdoptedIsReported(t *testing.T) {
	team := newTeam(t, shared, nil)
	team.serveCharts(storeChart())
	team.create(helmRelease("old", noWait))
	old := team.awaitRelease("old", 1)
	team.create(strings.Replace(helmRelease("new", "releaseName: old"), "chart: shop", "chart: shpo", 1))
	successor := team.awaitReleaseFailure("new", "SourceNotReady", "shpo")

	team.remove(old)
	team.remove(successor)
	team.awaitEvent(team.namespace, "LeftInPlace", "HelmRelease/NS/new never adopted the Helm release NS/old")
	require.NotEmpty(t, team.claimUID())
}

func TestAReleaseThatIsNoLongerAskedForIsReported(t *testing.T) {
	team := newTeam(t, shared, nil)
	team.serveCharts(listChart())
	team.create(releaseWith("old", ""))
	team.create(releaseWith("new", "data"))
	old := team.awaitRelease("old", 1)
	successor := team.awaitRelease("new", 1)
	team.patch(successor, "spec: {releaseName: old}")
	team.awaitReleaseFailure("new", api.DeletionsHeldCondition, "PersistentVolumeClaim")

	team.remove(old)
	team.patch(successor, "spec: {releaseName: null}")
	team.awaitEvent(team.namespace, "LeftInPlace", "HelmRelease/NS/new never adopted the Helm release NS/old")
}

func TestARenameWithABrokenChartKeepsTheOldHelmRelease(t *testing.T) {
	team := newOwners(t, files{"apps/app.yaml": releaseWith("old", "data")})
	team.awaitRelease("old", 1)
	team.push(files{"apps/app.yaml": strings.Replace(releaseWith("new", "data", "releaseName: old"), "chart: shop", "chart: shpo", 1)})
	team.awaitEvent(team.namespace, api.DeletionsHeldCondition, "cannot take it yet: HelmRelease/NS/new")

	team.push(nil, "apps/app.yaml")
	must(t, team.AwaitGone(t.Context(), team.helmRelease("new")))
	team.awaitHeld("apps", "HelmRelease/NS/old", "ConfigMap/NS/old", "PersistentVolumeClaim/NS/data")
}

func TestAHeldHelmReleaseIsHandedOverOnceTheRenameIsMended(t *testing.T) {
	team := newOwners(t, files{"apps/app.yaml": releaseWith("old", "data")})
	old := team.awaitRelease("old", 1)
	wantClaim := team.follows(&corev1.PersistentVolumeClaim{ObjectMeta: team.named("data")})
	team.push(files{"apps/app.yaml": releaseWith("new", "")})
	team.awaitEvent(team.namespace, api.DeletionsHeldCondition, "HelmRelease/NS/old")
	team.awaitRelease("new", 1)

	team.push(files{"apps/app.yaml": releaseWith("new", "data", "releaseName: old")})
	must(t, team.AwaitGone(t.Context(), old))
	team.awaitEvent(team.namespace, "ReleaseHandedOver", "to the HelmRelease NS/new")
	team.awaitPruned("apps")
	wantClaim("", "old")
}
