package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/store"
)

const (
	// maxFailures limits the attempts of a stage that returns a transient error.
	maxFailures = 3
	// maxCrashes stops a job that crashes its worker from crashing every worker.
	maxCrashes = 6
	// recordTimeout lets a finished stage be recorded during shutdown.
	recordTimeout = 10 * time.Second
)

var errLogBehind = errors.New("the log does not show the job's event")

// attempt is one try at the stage that head waits for. It ends in one of three ways:
//
//   - recorded: the log has an outcome, from this attempt or another, and the job is done.
//   - released: there is no outcome, and the job is retried after a delay.
//   - crashed: the worker dies, and the job is redelivered when its lease ends.
type attempt struct {
	*workLoop
	head     store.Entry
	content  *pendingContent
	jobClaim *jobClaim
	// before is the job's state when the attempt began.
	before jobState
	// delivery is nil for a job that was taken out of turn.
	delivery *bus.Delivery
}

// retryableError is a transient error that counts towards maxFailures.
type retryableError struct {
	error
	failures int
}

func (s *retryableError) Unwrap() error { return s.error }

func (w *workLoop) newAttempt(job bus.Job) (*attempt, error) {
	head, err := w.engine.Log.Decode(job.Message)
	content := &pendingContent{payloadCache: w.engine.payloadCache}
	return &attempt{workLoop: w, head: head, content: content, jobClaim: newJobClaim(w.queue, head)}, err
}

// handle runs the stage for one delivery. It returns nil once the log has an outcome for the job, from any worker.
func (w *workLoop) handle(ctx context.Context, delivery *bus.Delivery) error {
	a, err := w.newAttempt(delivery.Job)
	if err != nil {
		return err
	}
	a.delivery = delivery
	if isDone, err := a.isDone(ctx); isDone || err != nil {
		return err
	}
	var sweepErr error
	var reading sync.WaitGroup
	reading.Go(func() { sweepErr = a.content.begin(ctx) }) // concurrently with the claim, to save a round trip
	if w.needsClaim(delivery) {
		a.before, err = a.jobClaim.take(ctx, delivery.Attempt > 1)
	}
	reading.Wait()
	if err != nil {
		return err
	}
	if sweepErr != nil {
		return a.release(ctx, sweepErr)
	}
	return a.run(ctx)
}

// needsClaim reports whether a delivered job's state must be read. At a first delivery, it can only show that a
// worker runs the job out of turn. For a pure stage, a second attempt beside that of another process is only wasted.
func (w *workLoop) needsClaim(delivery *bus.Delivery) bool {
	return !w.Pure || delivery.Attempt > 1 || w.scheduler.mayHaveTaken(delivery.Sequence)
}

// isDone reports whether a delivered job has an outcome already.
func (a *attempt) isDone(ctx context.Context) (bool, error) {
	if a.delivery.Attempt == 1 {
		newest, err := a.engine.Log.RecentHead(ctx, a.head.Object)
		if err != nil || newest.Sequence >= a.head.Sequence {
			return newest.Sequence > a.head.Sequence, err
		}
	}
	return a.hasMoved(ctx)
}

// run calls the stage and records its outcome, while a heartbeat keeps the lease.
func (a *attempt) run(ctx context.Context) error {
	working, interrupt := context.WithCancelCause(ctx)
	defer interrupt(nil)
	stop := a.heartbeat(ctx, interrupt)
	defer stop()
	err := a.runAndRecord(ctx, working)
	stop()
	if err != nil {
		return a.release(ctx, err)
	}
	return nil
}

// release releases the job for a later attempt, and returns cause.
func (a *attempt) release(ctx context.Context, cause error) error {
	graceCtx, cancel := withGracePeriod(ctx)
	defer cancel()
	_, failed := errors.AsType[*retryableError](cause)
	if err := retryForever(graceCtx, func() error { return a.jobClaim.release(graceCtx, failed) }); err != nil {
		a.logger.Warn("cannot count an attempt", zap.String("run", a.head.Run), zap.Error(err))
	}
	return cause
}

// runAndRecord calls the stage with the context working. It records the outcome, or returns why the job needs a retry.
func (a *attempt) runAndRecord(ctx, working context.Context) error {
	job := &stages.Job{
		Run:       a.head.Run,
		Kind:      strings.TrimSuffix(a.head.Object.Kind, store.RepairSuffix),
		Namespace: a.head.Object.Namespace,
		Name:      a.head.Object.Name,
		Revision:  a.head.Revision,
		Payloads:  stages.NewPayloads(a.content, a.head.Payloads),
	}
	began := time.Now()
	failures := a.before.Failures + 1
	result, cause := a.call(working, job)
	_, permanent := errors.AsType[*stages.Failure](cause)
	switch {
	case cause == nil:
	case ctx.Err() != nil: // the worker is shutting down
		return cause
	case errors.Is(cause, stages.ErrSuperseded) || a.before.Crashes >= maxCrashes: // a retry cannot help
	case a.mayBeNATSOutage(began, permanent):
		return fmt.Errorf("%w; meanwhile %w", cause, bus.ErrUnavailable)
	case !permanent && failures < maxFailures:
		return &retryableError{cause, failures}
	}

	record := func(payloads *stages.Payloads, cause error) error {
		event := outcome(a.head, result, cause)
		event.Took = time.Since(began)
		event.Attempt = failures + a.before.Crashes
		return a.record(ctx, payloads, event)
	}
	err := record(job.Payloads, cause)
	if !store.Lost(err) {
		return err
	}
	// A sweep has deleted a payload of the outcome. A retry stores the payload again.
	if failures < maxFailures {
		return &retryableError{err, failures}
	}
	return record(stages.NewPayloads(a.content, a.head.Payloads), cmp.Or(cause, err))
}

// mayBeNATSOutage reports whether a NATS outage may have caused a stage's error. For a permanent failure
// only an outage within the last lease counts, or a long health check would be retried for ever.
func (a *attempt) mayBeNATSOutage(began time.Time, permanent bool) bool {
	if leaseStart := time.Now().Add(-a.Lease); permanent && leaseStart.After(began) {
		began = leaseStart
	}
	return a.engine.broker.HadOutageSince(began)
}

// call runs the stage, and turns a panic into a failure.
func (a *attempt) call(ctx context.Context, job *stages.Job) (result stages.Result, err error) {
	if a.before.Crashes >= maxCrashes {
		return result, fmt.Errorf("%s was started %d times and never finished: its worker may be running out of memory", a.Name, maxCrashes)
	}
	ctx, cancel := context.WithCancel(ctx) // stops whatever the stage has left running
	defer cancel()
	defer func() {
		if value := recover(); value != nil {
			a.logger.Error("stage panicked", zap.String("run", a.head.Run), zap.Stack("stack"))
			err = stages.Fail("Panic", fmt.Errorf("%s panicked: %v", a.Name, value))
		}
		if err != nil && errors.Is(context.Cause(ctx), stages.ErrSuperseded) {
			err = stages.ErrSuperseded
		}
	}()
	return a.Stage.Run(ctx, job)
}

// record appends an outcome. While the store is full or unreachable it keeps the job and retries,
// since a new attempt would repeat the work.
func (a *attempt) record(ctx context.Context, payloads *stages.Payloads, event store.Event) error {
	recording, cancel := withGracePeriod(ctx)
	defer cancel()
	for warned := false; ; warned = true {
		_, err := a.engine.appendWith(recording, a.head, payloads, event)
		if errors.Is(err, bus.ErrConflict) {
			// A leader that was frozen can report a conflict from stale state.
			if hasMoved, _ := a.hasMoved(recording); hasMoved {
				return nil
			}
		}
		if !errors.Is(err, bus.ErrFull) && !errors.Is(err, bus.ErrUnavailable) && !errors.Is(err, context.DeadlineExceeded) {
			return err
		}
		if !warned {
			a.logger.Error("cannot record an outcome", zap.Stringer("object", a.head.Object), zap.String("run", a.head.Run), zap.Error(err))
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(a.heartbeatInterval()):
		}
	}
}

// hasMoved reports whether the object has a newer event than head.
func (a *attempt) hasMoved(ctx context.Context) (bool, error) {
	newest, err := a.engine.Log.Head(ctx, a.head.Object)
	if err == nil && newest.Sequence < a.head.Sequence {
		err = errLogBehind
	}
	return err == nil && newest.Sequence > a.head.Sequence, err
}

// withGracePeriod returns a context that ends recordTimeout after ctx.
func withGracePeriod(ctx context.Context) (context.Context, context.CancelFunc) {
	graceCtx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	unregister := context.AfterFunc(ctx, func() { time.AfterFunc(recordTimeout, cancel) })
	return graceCtx, func() {
		unregister()
		cancel()
	}
}
