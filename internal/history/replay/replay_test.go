package replay_test

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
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

const canary = "canary-41c7"

func shop() treegen.Tree {
	return treegen.Tree{
		"app/a.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {size: small}}",
		"app/b.yaml": "{apiVersion: v1, kind: Secret, metadata: {name: b}, stringData: {password: " + canary + "}}",
	}
}

// misreading is a later version of the stages, which reads from as to.
func misreading(stage int, from, to string) []engine.Worker {
	pure := rendertest.Pure()
	original := pure[stage].Stage
	pure[stage].Stage = stages.Func(func(ctx context.Context, job *stages.Job) (stages.Result, error) {
		content := job.Payloads.Content
		defer func() { job.Payloads.Content = content }()
		job.Payloads.Content = replacing{content, from, to}
		return original.Run(ctx, job)
	})
	return pure
}

type replacing struct {
	stages.Content
	from, to string
}

func (r replacing) Get(ctx context.Context, digest string) ([]byte, error) {
	value, err := r.Content.Get(ctx, digest)
	return []byte(strings.ReplaceAll(string(value), r.from, r.to)), err
}

func replayed(t *testing.T, replayer *replay.Replayer, run store.Run) replay.Result {
	t.Helper()
	result, err := replayer.Replay(t.Context(), run)
	require.NoError(t, err)
	return result
}

// reuse records a run that takes over the render of run.
func reuse(t *testing.T, recorder *rendertest.Recorder, run store.Run) store.Run {
	t.Helper()
	first, err := recorder.Start(t.Context(), engine.Plan{
		Object: run.First().Object, Route: []stages.Name{stages.Apply}, Reuses: run.First().Run, Inputs: recorder.Payloads(run.Last()),
	})
	require.NoError(t, err)
	last, err := recorder.Conclude(t.Context(), first, "", nil)
	require.NoError(t, err)
	return store.Run{first, last}
}

func TestReplayNamesTheFirstDifference(t *testing.T) {
	recorder := rendertest.Record(t, t.TempDir())
	run := recorder.App(t, shop(), "targetNamespace: shop")
	rollback := reuse(t, recorder, run)
	for _, entry := range run {
		require.NoError(t, recorder.Bus.DropEvent(t.Context(), entry.Sequence))
	}
	for name, c := range map[string]struct {
		pure        []engine.Worker
		stage, want string
	}{
		"a file's field":        {misreading(0, "small", "large"), "build", `"object":"ConfigMap/a","field":"/data/size","op":"replace","from":"small","to":"large"`},
		"a later stage's field": {misreading(2, `"shop"`, `"mall"`), "namespace", `"field":"/metadata/namespace","op":"replace","from":"shop","to":"mall"`},
		"a secret, masked":      {misreading(0, canary, canary+"2"), "build", `"field":"/stringData/password","op":"replace","from":"***","to":"***"`},
		"an object that is new": {misreading(0, "small}}", "small}}\n---\n{apiVersion: v1, kind: Pod, metadata: {name: c}}"), "build", `"object":"Pod/c","field":"","op":"add"`},
		"a new failure":         {misreading(0, "small}}", "small"), "build", `"errors":{"then":"","now":"app/a.yaml`},
		"none in a blank line":  {misreading(0, "{apiVersion: v1, kind: ConfigMap", "\n{apiVersion: v1, kind: ConfigMap"), "", ""},
	} {
		t.Run(name, func(t *testing.T) {
			for _, recorded := range []store.Run{run, rollback} {
				result := replayed(t, replay.New(recorder.Content, c.pure), recorded)
				shown, err := json.Marshal(result)
				require.NoError(t, err)
				if c.stage == "" {
					require.Equal(t, replay.Same, result.Verdict, string(shown))
					continue
				}
				require.Equal(t, replay.Differs, result.Verdict, string(shown))
				require.Equal(t, c.stage, result.Difference.Stage)
				require.Contains(t, string(shown), c.want)
				require.NotContains(t, string(shown), canary)
			}
		})
	}
}

func TestFailedRenderReplaysToItsFailure(t *testing.T) {
	recorder := rendertest.Record(t, t.TempDir())
	run := recorder.App(t, treegen.Tree{"app/a.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {size: '${size}'}}"}, "postBuild: {substitute: {other: x}}")
	result := replayed(t, replay.New(recorder.Content, rendertest.Pure()), run)
	require.Equal(t, replay.Same, result.Verdict)
	require.Contains(t, result.Stages[3].Error, "size")

	result = replayed(t, replay.New(recorder.Content, misreading(3, `"other"`, `"size"`)), run)
	require.Equal(t, &replay.Errors{Then: run.Last().Message}, result.Difference.Errors)
}

func TestEqualRecordsShareOneRender(t *testing.T) {
	recorder := rendertest.Record(t, t.TempDir())
	replayer := replay.New(recorder.Content, rendertest.Pure())
	for _, spec := range []string{"namePrefix: a-", "namePrefix: a-", "namePrefix: b-", "namePrefix: a-"} {
		require.Equal(t, replay.Same, replayed(t, replayer, recorder.App(t, shop(), spec)).Verdict)
	}
	require.Equal(t, 2, replayer.Renders())

	t.Run("equal inputs with another outcome do not", func(t *testing.T) {
		run := recorder.App(t, shop(), "namePrefix: a-")
		run.Last().Payloads["objects"] = recorder.App(t, shop(), "namePrefix: b-").Last().Payloads["objects"]
		result := replayed(t, replayer, run)
		require.Equal(t, replay.Differs, result.Verdict)
		require.Equal(t, "/metadata/name", result.Difference.Change.Field)
	})
}

func TestOtherStagesAreTakenAsRecorded(t *testing.T) {
	recorder := rendertest.Record(t, t.TempDir())
	run := recorder.App(t, shop())
	payloads := recorder.Payloads(run.Last())
	require.NoError(t, stages.ObjectsSlot.Put(t.Context(), payloads, kubeobj.Objects{}))
	run = append(run, store.Entry{Event: store.Event{Previous: run.Last().Digest, Stage: "policy", Next: store.End, Outcome: store.Succeeded, Payloads: payloads.Digests}})

	replayer := replay.New(recorder.Content, rendertest.Pure())
	result := replayed(t, replayer, run)
	require.Equal(t, replay.Same, result.Verdict)
	require.Equal(t, []string{"fetch", "policy"}, result.Recorded)

	trial, err := try(t, replayer, run, rendertest.App())
	require.NoError(t, err)
	require.Empty(t, trial.Differences)
	require.Contains(t, trial.Notes[0], "the stage policy changed the objects")
}

type lossy struct {
	replay.Record
	lost string
}

func (l lossy) Get(ctx context.Context, digest string) ([]byte, error) {
	if digest == l.lost {
		return nil, errors.New("lost")
	}
	return l.Record.Get(ctx, digest)
}

func TestDamageIsNoDifference(t *testing.T) {
	recorder := rendertest.Record(t, t.TempDir())
	run := recorder.App(t, shop())
	reads, err := replay.New(recorder.Content, rendertest.Pure()).Reads(t.Context(), run)
	require.NoError(t, err)
	require.Len(t, reads, 6) // spec, origins, variables, tree and two files
	for _, digest := range append(reads, run.Last().Payloads["objects"]) {
		result := replayed(t, replay.New(lossy{recorder.Content, digest}, rendertest.Pure()), run)
		require.Equal(t, replay.Unreadable, result.Verdict)
		require.Contains(t, result.Why, "lost")
	}
	result := replayed(t, replay.New(recorder.Content, rendertest.Pure()), append(run[:2:2], run[3:]...))
	require.Equal(t, replay.Unreadable, result.Verdict)
	require.Contains(t, result.Why, "does not follow")
}
