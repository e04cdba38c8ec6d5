package engine_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/engine"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/store"
)

// submit starts count runs of the stage a in a namespace, and returns the last.
func (r *rig) submit(namespace string, count int) (last store.Entry) {
	r.t.Helper()
	for i := range count {
		plan := r.plan(fmt.Sprint("app", i), "a")
		plan.Object.Namespace = namespace
		var err error
		last, err = r.Start(r.t.Context(), plan)
		require.NoError(r.t, err)
	}
	return last
}

// endings returns the namespaces of the next runs to end. Each must succeed at its first attempt.
func (r *rig) endings(count int) (namespaces []string) {
	r.t.Helper()
	for len(namespaces) < count {
		if entry := receive(r.t, r.events); entry.Ended() {
			require.Equal(r.t, store.Succeeded, entry.Outcome)
			require.Equal(r.t, 1, entry.Attempt)
			namespaces = append(namespaces, entry.Object.Namespace)
		}
	}
	return namespaces
}

func TestTenantsTakeTurns(t *testing.T) {
	r := newRig(t)
	r.submit("flood", 500)
	r.submit("second-flood", 100)
	r.submit("small", 2)
	r.work(worker("a", succeed))
	order := r.endings(602)
	round := []string{"flood", "second-flood", "small"}
	require.Equal(t, slices.Concat(round, round, round[:2], round[:2]), order[:10])
}

// slowFlood returns a worker whose jobs in the namespace flood each wait for a value from finish.
func slowFlood(slots int) (slow engine.Worker, running <-chan struct{}, finish chan<- struct{}) {
	entered, leave := make(chan struct{}, 1000), make(chan struct{})
	slow = worker("a", func(ctx context.Context, job *stages.Job) error {
		if job.Namespace != "flood" {
			return nil
		}
		entered <- struct{}{}
		select {
		case <-leave:
		case <-ctx.Done():
		}
		return ctx.Err()
	})
	slow.Concurrency = slots
	return slow, entered, leave
}

func TestALoneTenantHasAllSlotsUntilAnotherComes(t *testing.T) {
	r := newRig(t)
	r.submit("flood", 100)
	slow, running, finish := slowFlood(3)
	r.work(slow)
	r.work(slow)
	for range 6 {
		receive(t, running)
	}
	r.submit("small", 4)
	finish <- struct{}{}
	require.Equal(t, []string{"flood", "small", "small", "small", "small"}, r.endings(5))
	receive(t, running)
}

func TestAJobThatFailsOutOfTurnComesAgainBeforeTheFloodEnds(t *testing.T) {
	r := newRig(t)
	r.submit("flood", 2000)
	small := r.submit("small", 1)
	var calls, floodDone atomic.Int32
	flaky := worker("a", func(_ context.Context, job *stages.Job) error {
		if job.Namespace == "small" {
			return fmt.Errorf("no answer to call %d", calls.Add(1))
		}
		floodDone.Add(1)
		<-time.After(time.Second / 10) // the work, so that the flood outlasts the test's patience
		return nil
	})
	r.work(flaky)
	last := r.await(small, store.End)
	require.Equal(t, 3, last.Attempt)
	require.EqualValues(t, 3, calls.Load())
	require.Less(t, floodDone.Load(), int32(2000))
}

func TestAJobThatRunsOutOfTurnIsNotStartedAgainByItsDelivery(t *testing.T) {
	t.Parallel()
	t.Run("of a stage with effects", func(t *testing.T) { deliverARunningJob(t, false) })
	t.Run("of a pure stage", func(t *testing.T) { deliverARunningJob(t, true) })
}

func deliverARunningJob(t *testing.T, pure bool) {
	t.Helper()
	r := newRig(t)
	r.submit("flood", 20)
	r.submit("small", 1)
	var calls atomic.Int32
	leave := make(chan struct{})
	release := sync.OnceFunc(func() { close(leave) })
	defer release()
	wide := worker("a", func(_ context.Context, job *stages.Job) error {
		if job.Namespace == "small" {
			calls.Add(1)
			<-leave
		}
		return nil
	})
	wide.Concurrency, wide.Lease = 2, time.Hour
	wide.Pure = pure
	r.work(wide)
	r.endings(20)
	r.submit("later", 1)
	require.Equal(t, []string{"later"}, r.endings(1), "so the queue has got past the small job")
	release()
	require.Equal(t, []string{"small"}, r.endings(1))
	require.EqualValues(t, 1, calls.Load())
}

func TestATenantWhoseJobsHangStopsNoOther(t *testing.T) {
	r := newRig(t)
	slow, running, _ := slowFlood(2)
	slow.Spare = 1
	r.work(slow)
	r.submit("flood", 5)
	receive(t, running)
	receive(t, running)
	r.submit("small", 3)
	require.Equal(t, []string{"small", "small", "small"}, r.endings(3))
	require.Empty(t, running, "a tenant that has jobs running gets no spare slot")
}

func TestJobsThatWaitStepAsideUpToALimit(t *testing.T) {
	r := newRig(t)
	flood := func(names ...string) {
		for _, name := range names {
			plan := r.plan(name, "a")
			plan.Object.Kind, plan.Object.Namespace = "HelmRelease", "flood"
			_, err := r.Start(t.Context(), plan)
			require.NoError(t, err)
		}
	}
	slow, running, finish := slowFlood(1)
	slow.Aside = engine.Aside{Kind: "HelmRelease", After: time.Millisecond, Limit: 2}
	r.work(slow)
	flood("one", "two")
	receive(t, running)
	receive(t, running)
	r.submit("small", 1)
	require.Equal(t, []string{"small"}, r.endings(1), "two that wait leave the only slot free")

	flood("three")
	receive(t, running)
	r.submit("later", 1)
	require.Never(t, func() bool {
		head, err := r.Log.Head(t.Context(), bus.Key{Namespace: "later"})
		return err == nil && head.Ended()
	}, 200*time.Millisecond, 20*time.Millisecond, "the third has no room aside, so it keeps the slot")
	finish <- struct{}{}
	require.ElementsMatch(t, []string{"flood", "later"}, r.endings(2))
}
