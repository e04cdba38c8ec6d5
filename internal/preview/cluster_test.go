package preview_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/internal/preview"
	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/internal/provenance/findings"
	"github.com/sluice-gitops/sluice/test/kit/rendertest"
	"github.com/sluice-gitops/sluice/test/kit/treegen"
)

func kustomization(name, spec string) string {
	return object("kustomize.toolkit.fluxcd.io/v1", "Kustomization", name, "spec: {path: app, sourceRef: {kind: GitRepository, name: flux-system}, "+spec+"}")
}

// renderHub renders objects whose Kustomizations all render one ConfigMap, and returns the runs below the folder.
func renderHub(t *testing.T, previewer *preview.Previewer, options preview.Options, objects ...string) []*provenance.Run {
	t.Helper()
	options.Root = t.TempDir()
	options.Path = "hub"
	require.NoError(t, treegen.Tree{"hub/all.yaml": strings.Join(objects, "\n---\n"), "app/app.yaml": app}.Write(options.Root))
	runs, err := previewer.Render(t.Context(), options)
	require.NoError(t, err)
	require.Empty(t, runs[0].Error)
	return runs[1:]
}

func rendersTwice(t *testing.T, runs []*provenance.Run) bool {
	t.Helper()
	report, err := findings.Explain(runs, findings.Options{})
	require.NoError(t, err)
	return slices.ContainsFunc(report.Runs[1].Findings, func(finding findings.Finding) bool { return finding.Code == "object-rendered-twice" })
}

func TestTheSameCluster(t *testing.T) {
	previewer := rendertest.Start(t)
	for name, test := range map[string]struct{ first, second, secondName string }{
		"the default key and none":  {"secretRef: {name: x}", "secretRef: {name: x, key: value}", "team/x"},
		"one other key":             {"secretRef: {name: x, key: a}", "secretRef: {name: x, key: a}", "team/x"},
		"one ConfigMap":             {"configMapRef: {name: x}", "configMapRef: {name: x}", "team/x"},
		"two other keys":            {"secretRef: {name: x, key: a}", "secretRef: {name: x, key: b}", "team/x:b"},
		"a Secret and a ConfigMap":  {"secretRef: {name: x}", "configMapRef: {name: x}", "ConfigMap/team/x"},
		"another key, then default": {"secretRef: {name: x, key: a}", "secretRef: {name: x}", "Secret/team/x"},
		"two Secrets":               {"secretRef: {name: x}", "secretRef: {name: z}", "team/z"},
	} {
		t.Run(name, func(t *testing.T) {
			runs := renderHub(t, previewer, preview.Options{}, kustomization("a", "kubeConfig: {"+test.first+"}"), kustomization("b", "kubeConfig: {"+test.second+"}"))
			require.Equal(t, "team/x", runs[0].Cluster)
			require.Equal(t, test.secondName, runs[1].Cluster)
			require.Equal(t, test.secondName == "team/x", rendersTwice(t, runs))
		})
	}

	t.Run("a member and a Kustomization with its Secret", func(t *testing.T) {
		runs := renderHub(t, previewer, preview.Options{FleetClusters: []preview.FleetCluster{{Name: "paris"}}},
			"{apiVersion: v1, kind: Secret, metadata: {name: x, namespace: team, labels: {sluice.gitops/cluster: paris}}}",
			kustomization("a", "kubeConfig: {secretRef: {name: x}}"),
			object("sluice.gitops/v1", "Fleet", "shop", "spec: {clusterSelector: {}, template: {spec: {path: app, sourceRef: {kind: GitRepository, name: flux-system}}}}"))
		require.Equal(t, "team/x", runs[0].Cluster)
		require.Equal(t, "team/paris", runs[1].Cluster)
		require.True(t, rendersTwice(t, runs))
	})
}

func TestOnlyTheMembersOfADependencyCycleFail(t *testing.T) {
	dependsOn := map[string]string{
		"above": "{name: a}", "a": "{name: b}", "b": "{name: a}, {name: between}, {name: c}", "c": "{name: a}",
		"between": "{name: self}", "self": "{name: self}, {name: below}", "below": "{name: absent}",
	}
	var objects []string
	for name, dependencies := range dependsOn {
		objects = append(objects, kustomization(name, "dependsOn: ["+dependencies+"]"))
	}
	slices.Sort(objects)
	cycles := map[string]string{}
	for _, run := range renderHub(t, rendertest.Start(t), preview.Options{}, objects...) {
		if run.Error != "" {
			_, cycle, _ := strings.Cut(run.Error, "cycle of dependencies: ")
			cycles[run.Name] = strings.ReplaceAll(cycle, "team/", "")
		}
	}
	require.Equal(t, map[string]string{"team/a": "a → b → a", "team/b": "a → b → a", "team/c": "c → a → b → c", "team/self": "self → self"}, cycles)
}

func TestValuesThatAreNoTextFailTheRelease(t *testing.T) {
	runs := renderCharts(t, true, object("v1", "Secret", "values", "data: {values.yaml: /w==}"),
		release("a", "chart: {spec: {chart: app, sourceRef: {kind: GitRepository, name: flux-system}}}, valuesFrom: [{kind: Secret, name: values}]"))
	require.Contains(t, runs[0].Error, "values.yaml of Secret/team/values: the value is not UTF-8 text")
}
