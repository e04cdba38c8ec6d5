package retention_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	mathrand "math/rand/v2"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/engine"
	"github.com/sluice-gitops/sluice/internal/history/retention"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/store"
)

func noise(size int) []byte {
	value := make([]byte, size)
	rand.Read(value)
	return value
}

// work serves fetch until the test ends, and returns the events that end runs.
func (r *rig) work(stage stages.Func) <-chan store.Entry {
	ended := make(chan store.Entry, 1000)
	stop, err := r.Log.Follow(r.t.Context(), bus.Key{}, func(entry store.Entry, _ error) {
		if entry.Ended() {
			ended <- entry
		}
	})
	require.NoError(r.t, err)
	var running sync.WaitGroup
	running.Go(func() {
		assert.NoError(r.t, r.Work(r.t.Context(), engine.Worker{Name: stages.Fetch, Stage: stage, Concurrency: 4}))
	})
	r.t.Cleanup(func() { stop(); running.Wait() })
	return ended
}

func (r *rig) startFetch(name string) {
	_, err := r.Start(r.t.Context(), engine.Plan{Object: named(name), Route: []stages.Name{stages.Fetch}, Inputs: r.NewPayloads()})
	require.NoError(r.t, err)
}

func TestAppendRescuesWhatASweepHasCondemned(t *testing.T) {
	r := newRig(t)
	plan := r.another().plan("app", noise(1<<20), stages.Fetch)
	held, err := r.Content.List(t.Context())
	require.NoError(t, err)
	require.Len(t, held, 2)
	var first store.Entry
	dropped, err := r.Content.Collect(t.Context(), held, func(ctx context.Context) (func(string) bool, error) {
		_, err := r.keeper(retention.Policy{}).Collect(ctx)
		require.ErrorIs(t, err, store.ErrSweeping)
		first, err = r.another().Start(ctx, plan)
		return func(string) bool { return false }, err // as if the event came just after the last look
	})
	require.NoError(t, err)
	require.Zero(t, dropped)
	require.NoError(t, r.readAll(first))
}

func TestRunDoesNotStartWithInputsThatWereCollected(t *testing.T) {
	r := newRig(t)
	plan := r.plan("app", []byte("file"), stages.Fetch)
	require.Equal(t, 2, r.collect(r.another().keeper(retention.Policy{})))
	_, err := r.Start(t.Context(), plan)
	require.ErrorIs(t, err, store.ErrNoPayload)
}

func TestAValueThatWasCollectedSinceItsLastPutIsStoredAgain(t *testing.T) {
	r := newRig(t)
	r.plan("app", []byte("file"), stages.Fetch)
	require.Equal(t, 2, r.collect(r.another().keeper(retention.Policy{})))
	first, err := r.Start(t.Context(), r.plan("app", []byte("file"), stages.Fetch))
	require.NoError(t, err)
	require.NoError(t, r.readAll(first))
}

func TestStageThatOutlastsASweepRunsAgain(t *testing.T) {
	r := newRig(t)
	keeper := r.another().keeper(retention.Policy{})
	var once sync.Once
	ended := r.work(func(ctx context.Context, job *stages.Job) (stages.Result, error) {
		err := putTree(ctx, job.Payloads, []byte("file"))
		once.Do(func() { _, err = keeper.Collect(ctx) })
		return stages.Result{}, err
	})
	r.startFetch("app")
	last := <-ended
	require.Equal(t, store.Succeeded, last.Outcome)
	require.Equal(t, 2, last.Attempt)
	require.NoError(t, r.readAll(last))
}

// The workers keep putting values that are there already, and that the collector is about to drop.
func TestCollectionRacesWorkers(t *testing.T) {
	const objects, values, sweeps = 4, 600, 2
	r, large := newRig(t), noise(600<<10)
	value := func(i int) []byte {
		if i%100 == 0 {
			return append(fmt.Append(nil, i), large...)
		}
		return fmt.Append(nil, i)
	}
	ended := r.another().work(func(ctx context.Context, job *stages.Job) (stages.Result, error) {
		return stages.Result{}, putTree(ctx, job.Payloads, value(mathrand.IntN(values)))
	})
	keeper, swept := r.another().keeper(retention.Policy{Runs: 1}), make(chan struct{})
	keeper.Settle = time.Second
	go func() {
		defer close(swept)
		for range sweeps {
			for i := range values {
				_, err := r.Content.Put(t.Context(), value(i))
				assert.NoError(t, err)
			}
			_, trimErr := keeper.Trim(t.Context(), time.Now())
			collected, err := keeper.Collect(t.Context())
			assert.NoError(t, errors.Join(trimErr, err))
			assert.NotZero(t, collected.Payloads)
			head, err := r.Log.Head(t.Context(), bus.Key{})
			assert.NoError(t, err)
			for entry, err := range r.Log.Events(t.Context(), bus.Key{}, 0) {
				if !assert.NoError(t, errors.Join(err, r.readAll(entry))) || entry.Sequence >= head.Sequence {
					break
				}
			}
		}
	}()
	for i := range objects {
		r.startFetch(fmt.Sprint("app", i))
	}
	for pace := time.Tick(10 * time.Millisecond); ; <-pace { // most values must still be unneeded when the sweep drops them
		select {
		case last := <-ended:
			r.startFetch(last.Object.Name)
		case <-swept:
			return
		}
	}
}

func TestFileThatEqualsATreeDoesNotHideItsFiles(t *testing.T) {
	r := newRig(t)
	victim := r.plan("victim", []byte("file"), stages.Fetch)
	tree, err := r.Content.Get(t.Context(), stages.TreeSlot.Digest(victim.Inputs))
	require.NoError(t, err)
	for _, plan := range []engine.Plan{r.plan("copy", tree, stages.Fetch), victim} {
		_, err := r.Start(t.Context(), plan)
		require.NoError(t, err)
	}
	require.Zero(t, r.collect(r.keeper(retention.Policy{})))
}

func TestLostTreeDoesNotStopCollection(t *testing.T) {
	r := newRig(t)
	r.play("a1")
	tree := stages.TreeSlot.Digest(r.Payloads(r.runs()[0].Last()))
	_, err := r.Bus.Payloads.Put(t.Context(), strings.Replace(tree, ":", ".", 1), []byte("damage"))
	require.NoError(t, err)
	collected, err := r.keeper(retention.Policy{}).Collect(t.Context())
	require.NoError(t, err)
	require.Equal(t, retention.Collected{Payloads: 1, Lost: []string{tree}}, collected)
	r.play("a1")
	r.wantRuns("a1 a1")
}

func (r *rig) diskUse() (size int64) {
	_ = fs.WalkDir(os.DirFS(r.dir), ".", func(_ string, item fs.DirEntry, _ error) error {
		if info, err := item.Info(); err == nil && !item.IsDir() { // JetStream may just have removed it
			size += info.Size()
		}
		return nil
	})
	return size
}

func TestDiskSpaceComesBack(t *testing.T) {
	r := newRig(t)
	for i := range 200 {
		plan := r.plan("app", noise([]int{100 << 10, 600 << 10}[i%2]), stages.Fetch)
		plan.Message = strings.Repeat("m", 16<<10)
		head, err := r.Start(t.Context(), plan)
		require.NoError(t, err)
		_, err = r.Conclude(t.Context(), head, plan.Message, nil)
		require.NoError(t, err)
	}
	before, keeper := r.diskUse(), r.keeper(retention.Policy{Runs: 1})
	r.trim(keeper, 0)
	require.Equal(t, 2*199, r.collect(keeper))
	// JetStream compacts in the background, and tells nobody.
	require.Eventually(t, func() bool { return r.diskUse() < before/5 }, time.Minute, 20*time.Millisecond)
	t.Logf("%d bytes before, %d after", before, r.diskUse())
}
