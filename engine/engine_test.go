package engine_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/engine"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/store"
)

// patience turns a hang into a failure. No test relies on it to pass.
const patience = time.Minute

// rig is an engine on a bus of its own.
type rig struct {
	*engine.Engine
	t      *testing.T
	bus    *bus.Bus
	events chan store.Entry
}

func newRig(t *testing.T) *rig {
	t.Helper()
	t.Parallel()
	b, err := bus.InMemory(t.Context())
	require.NoError(t, err)
	return rigOn(t, b)
}

func rigOn(t *testing.T, b *bus.Bus) *rig {
	t.Helper()
	t.Cleanup(b.Close)
	key, err := store.RandomKey()
	require.NoError(t, err)
	r := &rig{t: t, bus: b, events: make(chan store.Entry, 10000)}
	r.Engine, err = engine.New(t.Context(), b, key, zap.NewNop())
	require.NoError(t, err)
	stop, err := r.Log.Follow(t.Context(), bus.Key{}, func(entry store.Entry, err error) {
		assert.NoError(t, err)
		r.events <- entry
	})
	require.NoError(t, err)
	t.Cleanup(stop)
	return r
}

// work runs workers until stop, which waits for them.
func (r *rig) work(workers ...engine.Worker) (stop func()) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(r.t.Context()))
	var working sync.WaitGroup
	working.Go(func() { assert.NoError(r.t, r.Work(ctx, workers...)) })
	stop = func() { cancel(); working.Wait() }
	r.t.Cleanup(stop)
	return stop
}

func (r *rig) plan(name string, route ...stages.Name) engine.Plan {
	object := bus.Key{Cluster: store.LocalCluster, Kind: "Kustomization", Namespace: "team", Name: name}
	return engine.Plan{Object: object, Route: route, Inputs: r.NewPayloads()}
}

func (r *rig) start(name string, route ...stages.Name) store.Entry {
	r.t.Helper()
	first, err := r.Start(r.t.Context(), r.plan(name, route...))
	require.NoError(r.t, err)
	return first
}

// await returns the event of first's run that calls for next.
func (r *rig) await(first store.Entry, next stages.Name) store.Entry {
	r.t.Helper()
	for {
		if entry := receive(r.t, r.events); entry.Run == first.Run && entry.Next == string(next) {
			return entry
		}
	}
}

// history lists an object's events as "stage outcome".
func (r *rig) history(object bus.Key) []string {
	r.t.Helper()
	var history []string
	for entry, err := range r.Log.Events(r.t.Context(), object, 0) {
		require.NoError(r.t, err)
		history = append(history, entry.Stage+" "+string(entry.Outcome))
	}
	return history
}

func receive[T any](t *testing.T, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(patience):
		t.Fatal("nothing happened")
	}
	return value
}

func worker(name stages.Name, run func(context.Context, *stages.Job) error) engine.Worker {
	return engine.Worker{Name: name, Stage: stages.Func(func(ctx context.Context, job *stages.Job) (stages.Result, error) {
		return stages.Result{}, run(ctx, job)
	})}
}

func succeed(context.Context, *stages.Job) error { return nil }

func TestAnObjectHasOneRunAtATime(t *testing.T) {
	r := newRig(t)
	first := r.start("app", stages.Gate)
	_, err := r.Start(t.Context(), r.plan("app", stages.Gate))
	require.ErrorIs(t, err, engine.ErrBusy)
	last, err := r.Conclude(t.Context(), first, "", stages.ErrSuperseded)
	require.NoError(t, err)
	require.Equal(t, last.Digest, r.start("app", stages.Gate).Previous)
}

func TestARouteThatCannotEndIsRefused(t *testing.T) {
	r := newRig(t)
	for _, route := range [][]stages.Name{nil, {"a", "b", "a"}, {"a", store.Start}, {store.End}, {"a", ""}} {
		_, err := r.Start(t.Context(), r.plan("app", route...))
		require.ErrorContains(t, err, "route", "%v", route)
	}
}

func TestARunWaitsAtTheGate(t *testing.T) {
	r := newRig(t)
	r.work(worker("a", succeed), worker("b", succeed))
	first := r.start("app", "a", stages.Gate, "b")
	waiting := r.await(first, stages.Gate)
	r.await(r.start("other", "a", "b"), store.End)
	require.Len(t, r.history(first.Object), 2, "others pass, and it stays")

	_, err := r.Conclude(t.Context(), waiting, "open", nil)
	require.NoError(t, err)
	last := r.await(first, store.End)
	require.Equal(t, []string{"start succeeded", "a succeeded", "gate succeeded", "b succeeded"}, r.history(first.Object))

	_, err = r.Conclude(t.Context(), waiting, "", nil)
	require.ErrorIs(t, err, bus.ErrConflict)
	_, err = r.Conclude(t.Context(), last, "", nil)
	require.ErrorContains(t, err, "no run to conclude")
}

func TestAHugeErrorIsCutToFit(t *testing.T) {
	r := newRig(t)
	last, err := r.Conclude(t.Context(), r.start("app", stages.Gate), "", errors.New(strings.Repeat("€", 1<<20)))
	require.NoError(t, err)
	require.Equal(t, store.Failed, last.Outcome)
	require.Less(t, len(last.Message), 32<<10)
	require.NotContains(t, last.Message, string(utf8.RuneError))
}
