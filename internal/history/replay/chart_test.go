package replay_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/internal/history/replay"
	"github.com/sluice-gitops/sluice/internal/preview"
	"github.com/sluice-gitops/sluice/store"
	"github.com/sluice-gitops/sluice/test/kit/rendertest"
	"github.com/sluice-gitops/sluice/test/kit/treegen"
)

func recordChart(t *testing.T, template string) (*rendertest.Recorder, store.Run) {
	t.Helper()
	root, recorder := t.TempDir(), rendertest.Record(t, t.TempDir())
	require.NoError(t, treegen.Tree{
		"chart/Chart.yaml":       "{apiVersion: v2, name: app, version: 1.0.0}",
		"chart/templates/a.yaml": template,
		"cluster/app.yaml": `{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: {name: app}, spec: {
  chart: {spec: {chart: chart, sourceRef: {kind: GitRepository, name: flux-system}}}, values: {size: small},
  postRenderers: [{kustomize: {patches: [{patch: '{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {patched: "yes"}}'}]}}]}}`,
	}.Write(root))
	_, err := recorder.Render(t.Context(), preview.Options{Root: root, Path: "cluster", Offline: true, Charts: true})
	require.NoError(t, err)
	head, err := recorder.Log.Head(t.Context(), bus.Key{Kind: "HelmRelease"})
	require.NoError(t, err)
	run, err := recorder.Log.Run(t.Context(), head.Run)
	require.NoError(t, err)
	return recorder, run
}

func TestChartWithRandomnessReplaysAndSaysSo(t *testing.T) {
	recorder, run := recordChart(t, `{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {size: {{ .Values.size }},
  token: {{ randAlpha 20 }}, made: "{{ now }}", known: "{{ lookup "v1" "Secret" "a" "b" | empty }}"}}`)
	require.Equal(t, store.Succeeded, run.Last().Outcome, run.Last().Message)
	repair := slices.Clone(run)
	repair[0].Object.Kind += store.RepairSuffix
	for _, recorded := range []store.Run{run, reuse(t, recorder, run), reuse(t, recorder, repair)} {
		result := replayed(t, replay.New(recorder.Content, rendertest.Pure()), recorded)
		require.Equal(t, replay.Same, result.Verdict, "%+v", result)
		require.Len(t, result.Stages, 3)
		require.Equal(t, []string{"now", "randAlpha"}, result.Volatile)
		require.Equal(t, 1, result.Lookups)
	}

	// The record of the random values excuses nothing else.
	result := replayed(t, replay.New(recorder.Content, misreading(0, "small", "large")), run)
	require.Equal(t, replay.Differs, result.Verdict)
	require.Equal(t, "/data/size", result.Difference.Change.Field)
}

func TestTemplateErrorReplaysToItsFailure(t *testing.T) {
	recorder, run := recordChart(t, `{{ fail (randAlpha 20) }}`)
	result := replayed(t, replay.New(recorder.Content, rendertest.Pure()), run)
	require.Equal(t, replay.Same, result.Verdict)
	require.Contains(t, result.Stages[0].Error, "chart app@1.0.0: execution error at (app/templates/a.yaml:1:3)")
}
