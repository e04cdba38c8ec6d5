package replay_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/internal/history/replay"
	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/internal/provenance/diff"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/store"
	"github.com/sluice-gitops/sluice/test/kit/rendertest"
	"github.com/sluice-gitops/sluice/test/kit/treegen"
)

func try(t *testing.T, replayer *replay.Replayer, run store.Run, manifest string) (replay.Trial, error) {
	t.Helper()
	spec, err := replay.ReadKustomization([]byte(manifest), run.First().Object)
	require.NoError(t, err)
	return replayer.Try(t.Context(), run, spec)
}

func TestTry(t *testing.T) {
	const from = "substituteFrom: [{kind: ConfigMap, name: vars}]"
	recorder := rendertest.Record(t, t.TempDir())
	files := treegen.Tree{
		"cluster/vars.yaml":         "{apiVersion: v1, kind: ConfigMap, metadata: {name: vars, namespace: flux-system}, data: {size: small}}",
		"app/a.yaml":                "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {size: '${size}', tier: '${tier:=none}'}}",
		"remote/kustomization.yaml": "resources: ['https://git.invalid/base?ref=v1']",
	}
	run := recorder.App(t, files, "postBuild: {"+from+", substitute: {tier: gold}}")
	replayer := replay.New(recorder.Content, rendertest.Pure())

	t.Run("variables are resolved again from the record", func(t *testing.T) {
		trial, err := try(t, replayer, run, rendertest.App("postBuild: {"+from+"}"))
		require.NoError(t, err)
		require.Len(t, trial.Differences[0].Changes, 1)
		require.Equal(t, "none", trial.Differences[0].Changes[0].To)
		require.Equal(t, []string{"whether ConfigMap/vars has a value for tier was not recorded, so it counts as undefined"}, trial.Notes)
	})
	t.Run("a new patch has a verdict and its findings", func(t *testing.T) {
		trial, err := try(t, replayer, run, rendertest.App("postBuild: {"+from+", substitute: {tier: gold}}", "patches: [{target: {name: b}, patch: '- {op: remove, path: /data}'}]"))
		require.NoError(t, err)
		require.Empty(t, trial.Differences)
		require.Equal(t, []replay.VerdictChange{{At: "spec.patches[0]", Now: provenance.Verdict("unmatched")}}, trial.Verdicts)
		require.Equal(t, stages.PatchUnmatched, trial.Findings[0].Code)
	})
	t.Run("a failure is mended", func(t *testing.T) {
		failed := recorder.App(t, files, "postBuild: {substitute: {tier: gold}}")
		trial, err := try(t, replayer, failed, rendertest.App("postBuild: {substitute: {size: large}}"))
		require.NoError(t, err)
		require.Equal(t, replay.Errors{Then: failed.Last().Message}, trial.Errors)
		require.Equal(t, diff.Create, trial.Differences[0].Action)
	})
	t.Run("a render that fails mends nothing", func(t *testing.T) {
		missed := recorder.App(t, files, "patches: [{target: {name: b}, patch: '- {op: remove, path: /data}'}]")
		trial, err := try(t, replayer, missed, strings.Replace(rendertest.App(), "./app", "./nowhere", 1))
		require.NoError(t, err)
		require.Contains(t, trial.Errors.Now, "nowhere")
		require.Empty(t, trial.Mended)
		require.Empty(t, trial.Verdicts)
	})
	for want, manifest := range map[string]string{
		"the variables of Secret/more":               rendertest.App("postBuild: {substituteFrom: [{kind: Secret, name: more}]}"),
		"the files of GitRepository/flux-system/new": strings.Replace(rendertest.App(), "name: flux-system}", "name: new}", 1),
		"git.invalid/base":                           strings.Replace(rendertest.App(), "./app", "./remote", 1),
	} {
		t.Run("it was not recorded: "+want, func(t *testing.T) {
			_, err := try(t, replayer, run, manifest)
			require.ErrorIs(t, err, replay.ErrNotRecorded)
			require.ErrorContains(t, err, want)
		})
	}
}

func TestReadKustomization(t *testing.T) {
	object, plain := bus.Key{Kind: "Kustomization", Namespace: "flux-system", Name: "app"}, rendertest.App("namePrefix: x-")
	asJSON, err := yaml.YAMLToJSON([]byte(plain + "status: {observedGeneration: 3}\n"))
	require.NoError(t, err)
	other := strings.Replace(rendertest.App(), "name: app", "name: other", 1)
	for name, text := range map[string]string{
		"from Windows":         "\ufeff" + strings.ReplaceAll(plain, "\n", "\r\n"),
		"among others":         "---\n# nothing\n---\n" + other + "---\n" + plain + "---\nkind: Namespace\n",
		"with no namespace":    strings.Replace(plain, ", namespace: flux-system", "", 1),
		"in a List, as JSON":   `{"kind": "List", "items": [` + string(asJSON) + `]}`,
		"of an older version":  strings.Replace(plain, "io/v1", "io/v1beta2", 1),
		"with no last newline": strings.TrimSpace(plain),
	} {
		t.Run(name, func(t *testing.T) {
			spec, err := replay.ReadKustomization([]byte(text), object)
			require.NoError(t, err)
			require.Equal(t, "x-", spec.NamePrefix)
		})
	}
	for want, text := range map[string]string{
		"has no Kustomization":                     "apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\n",
		"has only Kustomization/flux-system/other": other,
		"2 times":                                      plain + "---\n" + plain,
		"document 2":                                   plain + "---\na: [\n",
		`spec: unknown field "targetNamspace"`:         rendertest.App("targetNamspace: x"),
		`spec: unknown field "targetnamespace"`:        rendertest.App("targetnamespace: x"),
		`spec.patches[0].after can only be "namespace`: rendertest.App("patches: [{patch: x, after: build}]"),
	} {
		t.Run("refuses: "+want, func(t *testing.T) {
			_, err := replay.ReadKustomization([]byte(text), object)
			require.ErrorContains(t, err, want)
		})
	}
}
