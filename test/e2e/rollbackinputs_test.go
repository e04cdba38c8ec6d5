package e2e

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/api"
)

// awaitValue waits until the ConfigMap exists, and has the value.
func (e *team) awaitValue(name, value string) {
	e.t.Helper()
	object := e.configMap(name)
	e.await(object, func() bool { return object.Data["value"] == value })
}

func TestARollbackSaysWhichInputIsMissing(t *testing.T) {
	team := newTeam(t, shared, files{"app/a.yaml": configMap("a", "good"), "other/o.yaml": configMap("o", "1")})
	team.create(configMap("vars", "1"))
	team.create(kustomization("app", "postBuild: {substituteFrom: [{kind: ConfigMap, name: vars}]}"))
	team.create(kustomization("other", "dependsOn: [{name: app}]"))
	good := team.awaitReady("app").Status.LastFinishedRun
	team.push(files{"app/a.yaml": configMap("a", "bad")})
	team.awaitReady("other")
	team.run(t, "rollback", team.expand("NS/app"))
	team.awaitRolledBack("app", good)

	team.remove(team.configMap("vars"))
	require.NotNil(t, team.awaitNotReady("app", api.InputMissingReason, `"vars" not found`).Status.Rollback)
	team.awaitEventSaying(api.InputMissingReason, good)

	t.Log("drift is repaired, and a dependent ships a commit")
	team.patch(team.configMap("a"), "data: {value: drifted}")
	team.awaitValue("a", "good")
	team.push(files{"other/o.yaml": configMap("o", "2")})
	team.awaitReady("other")
	team.awaitNotReady("app", api.InputMissingReason, `"vars" not found`)

	team.create(configMap("vars", "1"))
	team.awaitHoldFor("app")
	team.wantConfigMaps("a=good", "o=2", "vars=1")
}

func TestARollbackOfAReleaseSaysWhichInputIsMissing(t *testing.T) {
	team := newTeam(t, shared, files{"other/o.yaml": configMap("o", "1")})
	team.serveCharts(shop("1.0.0", nil))
	team.create(configMap("values", "word: good"))
	team.create(helmRelease("app", "valuesFrom: [{kind: ConfigMap, name: values, valuesKey: value}]"))
	good := team.awaitRelease("app", 1).Status.LastFinishedRun
	team.patch(team.configMap("values"), "data: {value: 'word: bad'}")
	team.awaitRelease("app", 2)
	team.run(t, "rollback", team.expand("HelmRelease/NS/app"))
	team.awaitReleaseRolledBack("app", good, "")

	team.remove(team.configMap("values"))
	require.NotNil(t, team.awaitReleaseFailure("app", api.InputMissingReason, "NS/values").Status.Rollback)
	team.create(kustomization("other", "dependsOn: [{kind: HelmRelease, name: app}]"))
	team.awaitReady("other")

	team.create(configMap("values", "word: bad"))
	team.awaitReleaseRolledBack("app", good, "")
	require.Equal(t, "1.0.0 good", team.valueOf("app"))
}
