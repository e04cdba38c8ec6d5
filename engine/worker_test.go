package engine_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/engine"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/store"
	"github.com/sluice-gitops/sluice/test/kit/natscluster"
	"github.com/sluice-gitops/sluice/test/kit/suite"
)

const trail stages.Slot[string] = "trail"

func TestStagesRunInTheRoutesOrder(t *testing.T) {
	r := newRig(t)
	sign := func(name stages.Name) engine.Worker {
		return engine.Worker{Name: name, Stage: stages.Func(func(ctx context.Context, job *stages.Job) (stages.Result, error) {
			before, err := trail.Get(ctx, job.Payloads)
			if err != nil {
				return stages.Result{}, err
			}
			result := stages.Result{Summary: "signed " + job.Namespace + "/" + job.Name}
			if job.Revision == "" {
				result.Revision = "from " + string(name)
			}
			return result, trail.Put(ctx, job.Payloads, before+string(name))
		})}
	}
	r.work(sign("a"), sign("b"), sign("c"), sign("unused"))
	plan := r.plan("app", "c", "a", "b")
	require.NoError(t, trail.Put(t.Context(), plan.Inputs, ">"))
	first, err := r.Start(t.Context(), plan)
	require.NoError(t, err)

	last := r.await(first, store.End)
	signed, err := trail.Get(t.Context(), r.Payloads(last))
	require.NoError(t, err)
	require.Equal(t, ">cab", signed)
	require.Equal(t, "from c", last.Revision)
	require.Equal(t, "signed team/app", last.Message)
}

func TestAPassingErrorIsTriedAgain(t *testing.T) {
	r := newRig(t)
	var calls atomic.Int32
	r.work(worker("a", func(_ context.Context, job *stages.Job) error {
		if call := calls.Add(1); job.Name == "down" || call == 1 {
			return fmt.Errorf("no answer to call %d", call)
		}
		return nil
	}))
	flaky := r.await(r.start("flaky", "a"), store.End)
	require.Equal(t, store.Succeeded, flaky.Outcome)
	require.Equal(t, 2, flaky.Attempt)

	first := r.start("down", "a", "b")
	down := r.await(first, store.End)
	require.Equal(t, []string{"start succeeded", "a failed"}, r.history(first.Object))
	require.Equal(t, "no answer to call 5", down.Message)
	require.GreaterOrEqual(t, down.Time.Sub(first.Time), time.Second, "it backs off, however fast the machine")
}

func TestAFailureEndsTheRunAtOnce(t *testing.T) {
	r := newRig(t)
	r.work(worker("a", func(ctx context.Context, job *stages.Job) error {
		return errors.Join(trail.Put(ctx, job.Payloads, "so far"), stages.Fail("BuildFailed", errors.New("bad YAML")))
	}))
	last := r.await(r.start("app", "a", "b"), store.End)
	require.Equal(t, store.Failed, last.Outcome)
	require.Equal(t, "BuildFailed", last.Reason)
	require.Equal(t, 1, last.Attempt)
	require.Contains(t, last.Payloads, "trail")
}

func TestAFullStoreIsNotBlamedOnTheStage(t *testing.T) {
	r := newRig(t)
	r.work(worker("a", func(context.Context, *stages.Job) error { return stages.Fail("BuildFailed", bus.ErrFull) }))
	require.Equal(t, stages.StoreFullReason, r.await(r.start("app", "a"), store.End).Reason)
}

func TestAPanicFailsOneRun(t *testing.T) {
	r := newRig(t)
	r.work(worker("a", func(_ context.Context, job *stages.Job) error {
		if job.Name == "bad" {
			panic("out of range")
		}
		return nil
	}))
	bad := r.await(r.start("bad", "a"), store.End)
	require.Equal(t, "Panic", bad.Reason)
	require.Equal(t, "a panicked: out of range", bad.Message)
	require.Equal(t, store.Succeeded, r.await(r.start("good", "a"), store.End).Outcome)
}

func TestJobsRunSideBySide(t *testing.T) {
	r := newRig(t)
	entered, leave := make(chan string), make(chan struct{})
	defer close(leave)
	wide := worker("a", func(_ context.Context, job *stages.Job) error { entered <- job.Name; <-leave; return nil })
	wide.Concurrency = 2
	r.work(wide)
	r.start("x", "a")
	r.start("y", "a")
	require.ElementsMatch(t, []string{"x", "y"}, []string{receive(t, entered), receive(t, entered)})
}

func TestHeartbeatsKeepALongJob(t *testing.T) {
	r := newRig(t)
	const lease = time.Second
	var calls atomic.Int32
	slow := worker("a", func(context.Context, *stages.Job) error { calls.Add(1); <-time.After(5 * lease / 2); return nil })
	slow.Lease, slow.Concurrency = lease, 2
	r.work(slow)
	r.await(r.start("app", "a"), store.End)
	require.EqualValues(t, 1, calls.Load())
}

// abandon takes the stage's next job, as a connection does that has been cut.
func (r *rig) abandon(stage stages.Name, times int) {
	r.t.Helper()
	queue, err := r.bus.Queue(r.t.Context(), string(stage), 50*time.Millisecond)
	require.NoError(r.t, err)
	for range times {
		_, err = queue.Take(r.t.Context())
		require.NoError(r.t, err)
	}
}

func withShortLease(worker engine.Worker) engine.Worker {
	worker.Lease = 500 * time.Millisecond
	return worker
}

// dying returns a worker that vanishes from its first attempts without a word, as a killed process does.
func dying(name stages.Name, times int32) engine.Worker {
	var calls atomic.Int32
	return withShortLease(worker(name, func(context.Context, *stages.Job) error {
		if calls.Add(1) <= times {
			runtime.Goexit()
		}
		return nil
	}))
}

func TestADeadWorkersJobIsTakenOver(t *testing.T) {
	r := newRig(t)
	r.work(dying("a", 5))
	last := r.await(r.start("app", "a"), store.End)
	require.Equal(t, store.Succeeded, last.Outcome)
	require.Equal(t, 6, last.Attempt)
}

func TestAJobThatKillsItsWorkersFails(t *testing.T) {
	r := newRig(t)
	r.work(dying("a", 6))
	require.Contains(t, r.await(r.start("app", "a"), store.End).Message, "never finished")
}

func TestDeliveriesThatReachNoOneUseUpNoAttempts(t *testing.T) {
	r := newRig(t)
	first := r.start("app", "a")
	r.abandon("a", 10)
	var calls atomic.Int32
	r.work(withShortLease(worker("a", func(context.Context, *stages.Job) error {
		if calls.Add(1) < 3 {
			return errors.New("no answer")
		}
		return nil
	})))
	require.Equal(t, store.Succeeded, r.await(first, store.End).Outcome)
}

func TestARunOutlastsAllOfNATSGoingDown(t *testing.T) {
	suite.NeedsPrograms(t)
	t.Parallel()
	cluster, err := natscluster.Start(t.Context(), t.TempDir())
	require.NoError(t, err)
	t.Cleanup(cluster.Close)
	lost := make(chan error, 100)
	b, err := bus.Connect(t.Context(), cluster.URL(), bus.Reporting(func(err error) { lost <- err }))
	require.NoError(t, err)
	r := rigOn(t, b)

	started, down, returned := make(chan struct{}, 100), make(chan struct{}), make(chan struct{}, 100)
	var blamed atomic.Bool
	both := worker("a", func(_ context.Context, job *stages.Job) error {
		started <- struct{}{}
		<-down
		defer func() { returned <- struct{}{} }()
		if job.Name == "fails" && !blamed.Swap(true) {
			return stages.Fail("Absent", errors.New("no one answers"))
		}
		return nil
	})
	both.Concurrency, both.Lease = 2, 2*time.Second
	r.work(both)
	r.start("fails", "a")
	r.start("finishes", "a")
	receive(t, started)
	receive(t, started)
	cluster.Close()
	require.ErrorContains(t, receive(t, lost), "lost the connection")
	close(down)
	receive(t, returned)
	receive(t, returned)
	require.NoError(t, cluster.Start(t.Context()))
	for ended := 0; ended < 2; {
		if entry := receive(t, r.events); entry.Ended() {
			require.Equal(t, store.Succeeded, entry.Outcome, entry.Message)
			ended++
		}
	}
}

func TestAnOutcomeIsRecordedOnce(t *testing.T) {
	t.Run("when it was written before the job came again", func(t *testing.T) {
		r := newRig(t)
		first := r.start("app", "a")
		_, err := r.Conclude(t.Context(), first, "", nil)
		require.NoError(t, err)
		ran := make(chan string, 2)
		r.work(worker("a", func(_ context.Context, job *stages.Job) error { ran <- job.Name; return nil }))
		r.start("next", "a")
		require.Equal(t, "next", receive(t, ran))
		require.Len(t, r.history(first.Object), 2)
	})
	t.Run("when another worker finishes first", func(t *testing.T) {
		r := newRig(t)
		first := r.start("app", "a")
		r.work(worker("a", func(ctx context.Context, job *stages.Job) (err error) {
			if job.Name == "app" {
				_, err = r.Conclude(ctx, first, "", errors.New("the other's outcome"))
			}
			return err
		}))
		r.await(r.start("next", "a"), store.End)
		require.Equal(t, []string{"start succeeded", "a failed"}, r.history(first.Object))
	})
}

// blocking returns a worker that waits for its context, and says when it starts and why it stopped.
func blocking(name stages.Name) (blocked engine.Worker, started <-chan struct{}, stopped <-chan error) {
	start, stop := make(chan struct{}), make(chan error, 10)
	signal := sync.OnceFunc(func() { close(start) })
	return worker(name, func(ctx context.Context, _ *stages.Job) error {
		signal()
		<-ctx.Done()
		stop <- context.Cause(ctx)
		return stages.Fail("Interrupted", ctx.Err())
	}), start, stop
}

func TestSupersedingARunStopsItsStage(t *testing.T) {
	r := newRig(t)
	blocked, started, stopped := blocking("a")
	stop := r.work(withShortLease(blocked))
	first := r.start("app", "a", "b")
	receive(t, started)
	_, err := r.Conclude(t.Context(), first, "", stages.ErrSuperseded)
	require.NoError(t, err)
	require.ErrorIs(t, receive(t, stopped), stages.ErrSuperseded)
	stop()
	require.Equal(t, []string{"start succeeded", "a superseded"}, r.history(first.Object))
}

func TestShutdownGivesJobsBack(t *testing.T) {
	r := newRig(t)
	blocked, started, _ := blocking("a")
	next := worker("a", succeed)
	blocked.Lease, next.Lease = time.Hour, time.Hour
	stop := r.work(blocked)
	first := r.start("app", "a")
	receive(t, started)
	stop()
	r.work(next)
	require.Equal(t, store.Succeeded, r.await(first, store.End).Outcome)
}

func TestAStageThatFinishesDuringShutdownIsRecorded(t *testing.T) {
	r := newRig(t)
	started := make(chan struct{})
	stop := r.work(worker("a", func(ctx context.Context, _ *stages.Job) error { close(started); <-ctx.Done(); return nil }))
	first := r.start("app", "a")
	receive(t, started)
	stop()
	require.Equal(t, []string{"start succeeded", "a succeeded"}, r.history(first.Object))
}
