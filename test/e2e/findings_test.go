package e2e

import (
	"testing"

	"github.com/fluxcd/pkg/apis/meta"
	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/api"
)

func codesAndFixes(warnings []api.Warning) map[string]string {
	fixes := map[string]string{}
	for _, warning := range warnings {
		fixes[warning.Code] = warning.Fix
	}
	return fixes
}

func TestAKustomizationShowsTheFindingsOfCheck(t *testing.T) {
	team := newTeam(t, shared, files{
		"app/kustomization.yaml": "resources: [a.yaml]\npatches:\n  - target: {kind: ConfigMap}\n    patch: [{op: remove, path: /data}]\n",
		"app/a.yaml":             configMap("a", "1"),
	})
	team.create(kustomization("app"))
	team.awaitNotReady("app", meta.BuildFailedReason, "app/kustomization.yaml:4: a file cannot be read: patches.patch has a list where kustomize wants a string")

	team.push(files{"app/kustomization.yaml": "resources: [a.yaml]", "app/a.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: NS}, date: {value: x}}"})
	app := team.awaitReady("app") // as in Flux, the field is dropped
	require.Equal(t, "write data", codesAndFixes(app.Status.Warnings)["key-unknown"])
	checked, err := team.sluice.Run(t.Context(), "check", "--run", app.Status.LastFinishedRun, "--data-dir", team.dataDir)
	require.Error(t, err)
	require.Contains(t, checked, "write data")

	team.push(files{
		"app/kustomization.yaml": "namespace: NS\nresources: [a.yaml]\nconfigMapGenerator: [{name: settings, literals: [a=b]}]",
		"app/a.yaml":             kustomization("child", "suspend: true", "postBuild: {substituteFrom: [{kind: ConfigMap, name: settings}]}"),
	})
	require.Contains(t, codesAndFixes(team.awaitReady("app").Status.Warnings)["reference-dangling"], "add a nameReference")
}

func TestAKustomizationShowsNearMissesAndDeadlocks(t *testing.T) {
	children := func(dependency string) files {
		return files{"app/a.yaml": kustomization("database", "suspend: true"), "app/b.yaml": kustomization("web", "suspend: true", "dependsOn: [{name: "+dependency+"}]")}
	}
	team := newTeam(t, shared, children("databse"))
	team.create(kustomization("app"))
	require.Equal(t, map[string]string{"reference-dangling": "correct the name"}, codesAndFixes(team.awaitReady("app").Status.Warnings))

	team.create(kustomization("databases", "suspend: true"))
	team.push(children("databases"))
	require.Empty(t, team.awaitReady("app").Status.Warnings, "the cluster has the object, although the run does not")

	cycle := children("database")
	cycle["app/a.yaml"] = kustomization("database", "suspend: true", "healthChecks: [{apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, name: web, namespace: NS}]")
	team.push(cycle)
	require.Contains(t, codesAndFixes(team.awaitReady("app").Status.Warnings), "wait-deadlocked")
}

func TestAReleaseShowsItsUnreadValues(t *testing.T) {
	team := newTeam(t, shared, nil)
	team.serveCharts(shop("1.0.0", nil))
	team.create(`{apiVersion: v1, kind: Secret, metadata: {name: values, namespace: NS}, stringData: {values.yaml: "{Key: hunter1, hunter2: x}"}}`)
	team.create(helmRelease("app", "values: {wrod: misspelt}", "valuesFrom: [{kind: Secret, name: values}]"))
	app := team.awaitRelease("app", 1)
	require.Len(t, app.Status.Warnings, 2)
	require.Contains(t, app.Status.Warnings[0].Message, "reads a secret key from spec.valuesFrom[0]")
	require.Equal(t, "rename the key to key", app.Status.Warnings[0].Fix)
	require.Equal(t, "rename the key to word", app.Status.Warnings[1].Fix)
	require.NotContains(t, team.run(t, "check", "--run", app.Status.LastFinishedRun, "--data-dir", team.dataDir, "--ignore", "value-unread"), "hunter")
}
