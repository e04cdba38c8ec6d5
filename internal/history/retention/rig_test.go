package retention_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/engine"
	"github.com/sluice-gitops/sluice/internal/history/retention"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
	"github.com/sluice-gitops/sluice/store"
)

const day = 24 * time.Hour

func named(name string) bus.Key {
	return bus.Key{Cluster: store.LocalCluster, Kind: "Kustomization", Namespace: "team", Name: name}
}

// rig is one process's view of a data folder.
type rig struct {
	*engine.Engine
	t   *testing.T
	dir string
}

func newRig(t *testing.T) *rig {
	t.Helper()
	return hostRig(t, t.TempDir())
}

func hostRig(t *testing.T, dir string) *rig {
	t.Helper()
	hosted, err := bus.Host(t.Context(), dir, 100*time.Millisecond)
	require.NoError(t, err)
	return rigOn(t, hosted, dir)
}

// another has a connection of its own, and shares no memory with r.
func (r *rig) another() *rig {
	visited, err := bus.Visit(r.t.Context(), r.dir)
	require.NoError(r.t, err)
	return rigOn(r.t, visited, r.dir)
}

func rigOn(t *testing.T, b *bus.Bus, dir string) *rig {
	t.Helper()
	t.Cleanup(b.Close)
	key, err := store.MakeFolderKey(dir)
	require.NoError(t, err)
	runs, err := engine.New(t.Context(), b, key, zap.NewNop())
	require.NoError(t, err)
	return &rig{runs, t, dir}
}

func (r *rig) keeper(policy retention.Policy) *retention.Keeper {
	return &retention.Keeper{Engine: r.Engine, Policy: policy, Settle: time.Nanosecond}
}

// play records runs of "app", one for each word. A word is the run's name, and
// holds the content of its one file. It starts with how the run ends: a for
// applied, f for a failed fetch, b for a failed build, u for still under way, and w
// for an apply that failed after writing the object that its last letter names.
// With a ~ before that, the run is quiet.
func (r *rig) play(words string) {
	r.t.Helper()
	ctx := r.t.Context()
	for word := range strings.FieldsSeq(words) {
		before, err := r.Log.Last(ctx, named("app"), store.Start)
		require.NoError(r.t, err)
		plan := r.plan("app", []byte(word), stages.Fetch, stages.Build, stages.PostBuild, stages.Apply)
		plan.Message, plan.AfterQuiet = word, strings.HasPrefix(before.Message, "~")
		kind := strings.TrimPrefix(word, "~")[0]
		if kind == 'w' {
			applied := stages.Applied{Actions: []stages.ObjectAction{{Object: word[len(word)-1:], Action: "configured"}, {Object: word, Action: "unchanged"}}}
			require.NoError(r.t, stages.AppliedSlot.Put(ctx, plan.Inputs, applied))
		}
		head, err := r.Start(ctx, plan)
		for err == nil && !head.Ended() && kind != 'u' {
			var cause error
			if stages.Name(head.Next) == map[byte]stages.Name{'f': stages.Fetch, 'b': stages.Build, 'w': stages.Apply}[kind] {
				cause = errors.New("refused")
			}
			head, err = r.Conclude(ctx, head, "", cause)
		}
		require.NoError(r.t, err)
	}
}

func (r *rig) plan(name string, file []byte, route ...stages.Name) engine.Plan {
	r.t.Helper()
	plan := engine.Plan{Object: named(name), Route: route, Inputs: r.NewPayloads()}
	require.NoError(r.t, putTree(r.t.Context(), plan.Inputs, file))
	return plan
}

func putTree(ctx context.Context, payloads *stages.Payloads, file []byte) error {
	digest, err := payloads.Content.Put(ctx, file)
	if err != nil {
		return err
	}
	return stages.TreeSlot.Put(ctx, payloads, filetree.Tree{Files: []filetree.File{{Path: "file", Digest: digest}}})
}

func (r *rig) trim(keeper *retention.Keeper, later time.Duration) []retention.Trimmed {
	r.t.Helper()
	trimmed, err := keeper.Trim(r.t.Context(), time.Now().Add(later))
	require.NoError(r.t, err)
	return trimmed
}

func (r *rig) collect(keeper *retention.Keeper) int {
	r.t.Helper()
	collected, err := keeper.Collect(r.t.Context())
	require.NoError(r.t, err)
	require.Empty(r.t, collected.Lost)
	return collected.Payloads
}

func (r *rig) runs() []store.Run {
	r.t.Helper()
	runs, err := r.Log.Runs(r.t.Context(), named("app"), 1000)
	require.NoError(r.t, err)
	return runs
}

// wantRuns also checks that the chain holds, and that each run has its payloads.
func (r *rig) wantRuns(want string) {
	r.t.Helper()
	checkpoint, err := r.Content.Checkpoint(r.t.Context(), named("app"))
	require.NoError(r.t, err)
	var names, alone, vouched []string
	linked := map[string]bool{checkpoint.Digest: true}
	for _, run := range r.runs() {
		first := run.First()
		names = append(names, first.Message)
		require.NoError(r.t, r.readAll(run.Last()))
		if first.Sequence <= checkpoint.Sequence {
			alone = append(alone, run.Last().Digest)
			continue
		}
		require.True(r.t, linked[first.Previous] || first.Anchor != "" && linked[first.Anchor], "%s follows from nothing", first.Message)
		linked[run.Last().Digest] = true
	}
	for _, kept := range checkpoint.Kept {
		vouched = append(vouched, kept.Digest)
	}
	require.Equal(r.t, want, strings.Join(names, " "))
	require.Equal(r.t, alone, vouched)
}

func (r *rig) readAll(entry store.Entry) error {
	var errs []error
	err := engine.Reach(r.t.Context(), r.Payloads(entry), func(digest string) bool {
		_, err := r.Content.Get(r.t.Context(), digest)
		errs = append(errs, err)
		return true
	})
	return errors.Join(append(errs, err)...)
}
