package e2e

import (
	"strings"
	"testing"

	"github.com/fluxcd/pkg/apis/meta"
	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/test/kit/chartrepo"
)

// volatileTemplate differs in each render, and fails an upgrade that lacks the value "upgradable".
const volatileTemplate = `{{ if and .Release.IsUpgrade (not .Values.upgradable) }}{{ fail "no upgrade" }}{{ end }}
{apiVersion: v1, kind: ConfigMap, metadata: {name: token, labels: {revision: "r{{ .Release.Revision }}"}}, data: {value: t{{ randAlpha 12 }}}}`

// awaitReleaseRolledBack waits until a run other than earlier has confirmed the rollback for the present spec.
func (e *team) awaitReleaseRolledBack(name, to, earlier string) *api.HelmRelease {
	e.t.Helper()
	object := e.helmRelease(name)
	e.await(object, func() bool {
		ready := condition(object.Status.Conditions, meta.ReadyCondition)
		finished := object.Status.LastFinishedRun == object.Status.AdmittedRun && object.Status.LastFinishedRun != earlier
		return finished && ready.ObservedGeneration == object.Generation && strings.HasSuffix(ready.Message, "rolled back to run "+to)
	})
	return object
}

func (e *team) valueOf(configMap string) string {
	e.t.Helper()
	object := e.configMap(configMap)
	require.True(e.t, e.exists(object))
	return object.Data["value"]
}

func TestRollbackOfARelease(t *testing.T) {
	team := newTeam(t, shared, nil)
	team.serveCharts(shop("1.0.0", chartrepo.Files{
		"templates/token.yaml": volatileTemplate,
		"templates/extra.yaml": "{{ if .Values.extra }}\n{apiVersion: v1, kind: ConfigMap, metadata: {name: extra}, data: {value: '1'}}\n{{ end }}",
	}))
	team.create(helmRelease("app"))
	app := team.awaitRelease("app", 1)
	good := app.Status.LastFinishedRun
	token := team.valueOf("token")
	name := team.expand("HelmRelease/NS/app")
	team.wantExit(t, 1, "lists no earlier healthy render", "rollback", name)

	team.patch(app, "spec: {values: {word: bad, extra: true, upgradable: true}}")
	team.awaitRelease("app", 2)
	team.patch(app, "spec: {timeout: 2m}") // another render of the same release
	team.awaitRelease("app", 2)
	require.Contains(t, team.run(t, "rollback", team.expand("NS/app"), "--dry-run"), "would roll back to run "+good)

	team.run(t, "rollback", name, "--reason", "checkout is down")
	app = team.awaitReleaseRolledBack("app", good, "")
	team.wantConfigMaps("app=1.0.0 default", "token="+token)
	team.awaitEvent(team.namespace, "RollbackStarted", "checkout is down")
	require.Contains(t, team.run(t, "replay", "--data-dir", team.dataDir, app.Status.LastFinishedRun), "same")

	t.Log("it outlasts a reconcile, and a value that changes no object")
	app = team.reconcileRelease("app")
	team.patch(app, "spec: {values: {unused: 1}}")
	app = team.awaitReleaseRolledBack("app", good, app.Status.LastFinishedRun)
	require.Equal(t, 3, app.Status.History.Latest().Version)
	team.wantConfigMaps("app=1.0.0 default", "token="+token)

	t.Log("it ends with a fix")
	team.patch(app, "spec: {values: {word: fixed}}")
	app = team.awaitRelease("app", 4)
	require.Nil(t, app.Status.Rollback)
	require.NotContains(t, app.Annotations, api.RollbackAnnotation)
	require.Equal(t, "1.0.0 fixed", team.valueOf("app"))
	require.NotEqual(t, token, team.valueOf("token"))
	team.awaitEvent(team.namespace, "RollbackEnded", good)

	t.Log("it works while suspended, and ends by hand")
	team.patch(app, "spec: {suspend: true}")
	team.run(t, "rollback", name)
	team.awaitReleaseRolledBack("app", app.Status.HealthyRenders[1].Run, "")
	team.wantConfigMaps("app=1.0.0 default", "token="+token)
	team.run(t, "rollback", "--release", name)
	team.patch(app, "spec: {suspend: false}")
	team.awaitRelease("app", 6)
	require.Equal(t, "1.0.0 fixed", team.valueOf("app"))
}

func TestRollbackOfAReleaseOutlastsACommitThatOnlyChangesItsVersion(t *testing.T) {
	const template = "{apiVersion: v1, kind: ConfigMap, metadata: {name: app, annotations: {chart: '{{ .Chart.Version }}'}}, data: {value: WORD}}"
	saying := func(word string) files {
		return files{"chart/templates/main.yaml": strings.Replace(template, "WORD", word, 1)}
	}
	first := saying("good")
	first["chart/Chart.yaml"] = "{apiVersion: v2, name: shop, version: 1.0.0}"
	team := newTeam(t, shared, first)
	team.create(`{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: {name: app, namespace: NS},
  spec: {interval: 1h, chart: {spec: {chart: ./chart, reconcileStrategy: Revision, sourceRef: {kind: GitRepository, name: repo}}}}}`)
	good := team.awaitRelease("app", 1).Status.LastFinishedRun
	team.push(saying("bad"))
	team.awaitRelease("app", 2)
	team.push(files{"README.md": "1"})
	team.awaitRelease("app", 3)

	team.run(t, "rollback", team.expand("NS/app"))
	app := team.awaitReleaseRolledBack("app", good, "")
	team.push(files{"chart/README.md": "2"})
	app = team.awaitReleaseRolledBack("app", good, app.Status.LastFinishedRun)
	require.Equal(t, 4, app.Status.History.Latest().Version)
	team.wantConfigMaps("app=good")

	team.push(saying("fixed"))
	require.Nil(t, team.awaitRelease("app", 5).Status.Rollback)
	team.wantConfigMaps("app=fixed")
}

func TestRollbackOfAReleaseIsGuarded(t *testing.T) {
	team := newTeam(t, shared, nil)
	team.serveCharts(shop("1.0.0", chartrepo.Files{
		"templates/more.yaml": "{{ if .Values.more }}\n" + chartClaim + "\n---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: moved}, data: {value: '1'}}\n{{ end }}",
	}))
	team.create(helmRelease("app", noWait))
	app := team.awaitRelease("app", 1)
	good := app.Status.LastFinishedRun
	team.create("{apiVersion: v1, kind: ConfigMap, metadata: {name: moved, namespace: NS}, data: {value: '1'}}")
	team.patch(app, "spec: {values: {more: true}}")
	team.awaitRelease("app", 2)
	claim := team.unprotectClaim()

	team.run(t, "rollback", "--data-dir", team.dataDir, good)
	team.awaitReleaseHeld("app", "PersistentVolumeClaim/NS/data", "ConfigMap/NS/moved")
	require.Equal(t, claim, team.claimUID())

	team.run(t, "approve", team.expand("NS/app"))
	team.awaitReleaseRolledBack("app", good, "")
	require.Empty(t, team.claimUID())
	team.wantConfigMaps("app=1.0.0 default")
}

func TestRollbackOfAReleaseInterruptsAnUpgradeThatHangs(t *testing.T) {
	team := newTeam(t, shared, nil)
	const hook = `{apiVersion: batch/v1, kind: Job, metadata: {name: migrate, annotations: {helm.sh/hook: post-upgrade}},
  spec: {template: {spec: {restartPolicy: Never, containers: [{name: a, image: a}]}}}}`
	team.serveCharts(shop("1.0.0", chartrepo.Files{"templates/hook.yaml": `{{ if eq .Values.word "hangs" }}` + "\n" + hook + "\n{{ end }}"}))
	team.create(helmRelease("app", "timeout: 60m"))
	app := team.awaitRelease("app", 1)
	good := app.Status.LastFinishedRun
	team.patch(app, "spec: {values: {word: hangs}}")
	upgraded := team.configMap("app")
	team.await(upgraded, func() bool { return upgraded.Data["value"] == "1.0.0 hangs" })

	require.NotContains(t, team.run(t, "rollback", team.expand("NS/app")), "has this render already")
	team.awaitReleaseRolledBack("app", good, "")
	team.wantConfigMaps("app=1.0.0 default")
}

func TestRollbackOfAReleaseOutlastsItsRename(t *testing.T) {
	named := func(name, word string) string {
		return helmRelease(name, "releaseName: app", "values: {word: "+word+"}")
	}
	team := newTeam(t, shared, files{"apps/app.yaml": named("old", "good")})
	team.serveCharts(shop("1.0.0", nil))
	team.create(kustomization("apps"))
	good := team.awaitRelease("old", 1).Status.LastFinishedRun
	team.push(files{"apps/app.yaml": named("old", "bad")})
	team.awaitRelease("old", 2)
	team.run(t, "rollback", team.expand("NS/old"))
	team.awaitReleaseRolledBack("old", good, "")

	team.push(files{"apps/app.yaml": named("new", "bad")})
	team.awaitReleaseFailure("new", "ReleaseRolledBack", "sluice rollback --release HelmRelease/NS/old")
	apps := team.kustomization("apps")
	team.await(apps, func() bool { return len(apps.Status.Deletions.In(api.DeletionHeld, api.DeletionUndecided)) == 1 })
	team.wantConfigMaps("app=1.0.0 good")

	team.run(t, "rollback", "--release", team.expand("NS/old"))
	team.request(team.helmRelease("new"))
	must(t, team.AwaitGone(t.Context(), team.helmRelease("old")))
	team.awaitRelease("new", 4)
}
