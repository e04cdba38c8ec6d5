package replay_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/engine"
	"github.com/sluice-gitops/sluice/internal/history/replay"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
	"github.com/sluice-gitops/sluice/store"
	"github.com/sluice-gitops/sluice/test/kit/rendertest"
	"github.com/sluice-gitops/sluice/test/kit/treegen"
)

// An addition is what a later release does after each render stage.
type addition func(ctx context.Context, stage stages.Name, payloads *stages.Payloads) error

func withAdditions(pure []engine.Worker, additions ...addition) []engine.Worker {
	for i, worker := range pure {
		pure[i].Stage = stages.Func(func(ctx context.Context, job *stages.Job) (stages.Result, error) {
			result, err := worker.Stage.Run(ctx, job)
			for _, add := range additions {
				if err := add(ctx, worker.Name, job.Payloads); err != nil {
					return result, err
				}
			}
			return result, err
		})
	}
	return pure
}

func editTrace(edit func(trace map[string]any)) addition {
	return func(ctx context.Context, stage stages.Name, payloads *stages.Payloads) error {
		slot := stages.Slot[map[string]any](stages.TraceSlot(stage))
		trace, err := slot.Get(ctx, payloads)
		if err != nil {
			return err
		}
		edit(trace)
		return slot.Put(ctx, payloads, trace)
	}
}

func appendTo(field string, item any) addition {
	return editTrace(func(trace map[string]any) {
		items, _ := trace[field].([]any)
		trace[field] = append(items, item)
	})
}

var additions = map[string]addition{
	"a new slot": func(ctx context.Context, stage stages.Name, payloads *stages.Payloads) error {
		return stages.Slot[string]("costs."+stage).Put(ctx, payloads, "low")
	},
	"a new field in a trace": editTrace(func(trace map[string]any) { trace["cost"] = "low" }),
	"a new field in each step": editTrace(func(trace map[string]any) {
		steps, _ := trace["steps"].([]any)
		for _, step := range steps {
			step.(map[string]any)["cost"] = "low"
		}
	}),
	"another step":    appendTo("steps", stages.Step{Kind: "validation"}),
	"another finding": appendTo("findings", stages.Finding{Code: "new-check", Severity: stages.Warning, Message: "a new check fails"}),
}

func TestALaterReleaseMayRecordMore(t *testing.T) {
	recorder := rendertest.Record(t, t.TempDir())
	finished := recorder.App(t, shop(), "targetNamespace: shop")
	chartRecorder, chart := recordChart(t, "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}")
	runs := map[string]struct {
		record replay.Record
		run    store.Run
	}{
		"a finished render": {recorder.Content, finished},
		"a reused render":   {recorder.Content, reuse(t, recorder, finished)},
		"a run cut short":   {recorder.Content, finished[:3]},
		"a failed build":    {recorder.Content, recorder.App(t, treegen.Tree{"app/a.yaml": shop()["app/a.yaml"], "app/kustomization.yaml": "resources: [a.yaml, absent.yaml]"})},
		"a refused render":  {recorder.Content, recorder.App(t, shop(), "strictPatches: true", "patches: [{target: {name: c}, patch: '- {op: remove, path: /data}'}]")},
		"a chart":           {chartRecorder.Content, chart},
	}
	for more, add := range additions {
		for name, c := range runs {
			t.Run(more+" in "+name, func(t *testing.T) {
				result := replayed(t, replay.New(c.record, withAdditions(rendertest.Pure(), add)), c.run)
				require.Equal(t, replay.Same, result.Verdict, "%+v", result)
				require.Nil(t, result.Difference)
				require.NotEmpty(t, result.Stages[0].Changed)
			})
		}
		t.Run(more+" hides no changed object", func(t *testing.T) {
			for _, name := range []string{"a finished render", "a reused render", "a run cut short", "a refused render"} {
				result := replayed(t, replay.New(recorder.Content, withAdditions(misreading(0, "small", "large"), add)), runs[name].run)
				require.Equal(t, replay.Differs, result.Verdict, name)
				require.Equal(t, "build", result.Difference.Stage, name)
				require.Equal(t, "/data/size", result.Difference.Change.Field, name)
			}
		})
	}
	t.Run("this release changes no payload", func(t *testing.T) {
		for name, c := range runs {
			for _, stage := range replayed(t, replay.New(c.record, rendertest.Pure()), c.run).Stages {
				require.Empty(t, stage.Changed, name)
			}
		}
	})
}

func TestObjectsAreComparedByValue(t *testing.T) {
	recorder := rendertest.Record(t, t.TempDir())
	indent := func(ctx context.Context, _ stages.Name, payloads *stages.Payloads) error {
		if !stages.ObjectsSlot.IsSet(payloads) {
			return nil
		}
		var indented bytes.Buffer
		compact, readErr := payloads.Content.Get(ctx, stages.ObjectsSlot.Digest(payloads))
		indentErr := json.Indent(&indented, compact, "", " ")
		digest, writeErr := payloads.Content.Put(ctx, indented.Bytes())
		stages.ObjectsSlot.Refer(payloads, digest)
		return errors.Join(readErr, indentErr, writeErr)
	}
	result := replayed(t, replay.New(recorder.Content, withAdditions(rendertest.Pure(), indent)), recorder.App(t, shop()))
	require.Equal(t, replay.Same, result.Verdict)
	require.Equal(t, []string{"objects"}, result.Stages[3].Changed)
}

func TestAChangedLivePatchDiffers(t *testing.T) {
	recorder := rendertest.Record(t, t.TempDir())
	run := recorder.App(t, shop(), "postBuild: {substitute: {tier: gold}}",
		`patches: [{live: true, target: {version: v1, kind: ConfigMap, name: c}, patch: '{apiVersion: v1, kind: ConfigMap, metadata: {name: c}, data: {tier: "${tier}"}}'}]`)
	for _, recorded := range []store.Run{run, reuse(t, recorder, run)} {
		result := replayed(t, replay.New(recorder.Content, misreading(3, "gold", "lead")), recorded)
		require.Equal(t, replay.Differs, result.Verdict)
		require.Equal(t, &replay.Difference{Stage: "postbuild", Payload: "live.texts", Within: "/0"}, result.Difference)
	}
}

func TestAForgedRecord(t *testing.T) {
	recorder := rendertest.Record(t, t.TempDir())
	forge := func(t *testing.T, edit func(*stages.Payloads) error) replay.Result {
		run := recorder.App(t, shop())
		payloads := recorder.Payloads(run.Last())
		require.NoError(t, edit(payloads))
		run[len(run)-1].Payloads = payloads.Digests
		return replayed(t, replay.New(recorder.Content, rendertest.Pure()), run)
	}
	t.Run("with objects that its traces lack is unreadable", func(t *testing.T) {
		result := forge(t, func(payloads *stages.Payloads) error {
			return stages.ObjectsSlot.Put(t.Context(), payloads, kubeobj.Objects{})
		})
		require.Equal(t, replay.Unreadable, result.Verdict)
		require.Contains(t, result.Why, "do not match the recorded traces")
	})
	t.Run("with no objects is unreadable", func(t *testing.T) {
		result := forge(t, func(payloads *stages.Payloads) error {
			stages.ObjectsSlot.Clear(payloads)
			return nil
		})
		require.Equal(t, replay.Unreadable, result.Verdict)
	})
	t.Run("with another trace has the trace named", func(t *testing.T) {
		result := forge(t, func(payloads *stages.Payloads) error {
			return additions["another finding"](t.Context(), stages.PostBuild, payloads)
		})
		require.Equal(t, []string{"trace.postbuild"}, result.Stages[3].Changed)
	})
}
