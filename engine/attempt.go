package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/store"
)

const (
	// maxFailures bounds the tries of a stage that returns a passing error.
	maxFailures = 3
	// maxDeaths stops a job that kills its worker from killing them all.
	maxDeaths = 6
	// recordTimeout lets a finished stage be recorded during shutdown.
	recordTimeout = 10 * time.Second
)

var errLogBehind = errors.New("the log does not show the job's event")

// attempt is one try at the stage that head calls for.
type attempt struct {
	*workLoop
	head    store.Entry
	content *draft
	hold    *hold
	before  tally
	// delivery is nil for a job that was taken out of turn.
	delivery *bus.Delivery
}

// setback is a passing error that counts against a job.
type setback struct {
	error
	failures int
}

func (s *setback) Unwrap() error { return s.error }

func (w *workLoop) newAttempt(job bus.Job) (*attempt, error) {
	head, err := w.engine.Log.Decode(job.Message)
	return &attempt{workLoop: w, head: head, content: &draft{recent: w.engine.recent}, hold: newHold(w.queue, head)}, err
}

// handle runs the stage for one delivery. It returns nil once the log holds an
// outcome for it, whoever wrote that.
func (w *workLoop) handle(ctx context.Context, delivery *bus.Delivery) error {
	a, err := w.newAttempt(delivery.Job)
	if err != nil {
		return err
	}
	a.delivery = delivery
	if moved, err := a.moved(ctx); moved || err != nil {
		return err
	}
	var sweepErr error
	var reading sync.WaitGroup
	reading.Go(func() { sweepErr = a.content.begin(ctx) }) // side by side, so that the tally costs no time
	a.before, err = a.hold.take(ctx, delivery.Attempt > 1)
	if reading.Wait(); err != nil {
		return err
	}
	if sweepErr != nil {
		return a.giveUp(ctx, sweepErr)
	}
	return a.run(ctx)
}

// run calls the stage and records its outcome, and keeps the job meanwhile.
func (a *attempt) run(ctx context.Context) error {
	working, interrupt := context.WithCancelCause(ctx)
	defer interrupt(nil)
	stop := a.heartbeat(ctx, interrupt)
	defer stop()
	err := a.conclude(ctx, working)
	if stop(); err != nil {
		return a.giveUp(ctx, err)
	}
	return nil
}

// giveUp leaves the job to a later attempt, and returns cause.
func (a *attempt) giveUp(ctx context.Context, cause error) error {
	lingering, cancel := linger(ctx)
	defer cancel()
	_, failed := errors.AsType[*setback](cause)
	if err := outlast(lingering, func() error { return a.hold.release(lingering, failed) }); err != nil {
		a.logger.Warn("cannot count an attempt", zap.String("run", a.head.Run), zap.Error(err))
	}
	return cause
}

func (a *attempt) conclude(ctx, working context.Context) error {
	job := &stages.Job{
		Run:       a.head.Run,
		Kind:      a.head.Object.Kind,
		Namespace: a.head.Object.Namespace,
		Name:      a.head.Object.Name,
		Revision:  a.head.Revision,
		Payloads:  stages.NewPayloads(a.content, a.head.Payloads),
	}
	began, failures := time.Now(), a.before.Failures+1
	result, cause := a.call(working, job)
	_, permanent := errors.AsType[*stages.Failure](cause)
	switch {
	case cause == nil:
	case ctx.Err() != nil:
		return cause
	case errors.Is(cause, stages.ErrSuperseded) || a.before.Deaths >= maxDeaths:
	case a.blamesNATS(began, permanent):
		return fmt.Errorf("%w; meanwhile %w", cause, bus.ErrUnavailable)
	case !permanent && failures < maxFailures:
		return &setback{cause, failures}
	}

	record := func(payloads *stages.Payloads, cause error) error {
		event := outcome(a.head, result, cause)
		event.Took, event.Attempt = time.Since(began), failures+a.before.Deaths
		return a.record(ctx, payloads, event)
	}
	err := record(job.Payloads, cause)
	if !store.Lost(err) {
		return err
	}
	if failures < maxFailures {
		return &setback{err, failures}
	}
	return record(stages.NewPayloads(a.content, a.head.Payloads), cmp.Or(cause, err))
}

// blamesNATS reports whether a stage's error may be NATS' doing, whatever the stage made of it.
// A failure for good is only excused by fresh trouble, or a long health check would never end.
func (a *attempt) blamesNATS(began time.Time, permanent bool) bool {
	if lately := time.Now().Add(-a.Lease); permanent && lately.After(began) {
		began = lately
	}
	return a.engine.Bus.TroubledSince(began)
}

func (a *attempt) call(ctx context.Context, job *stages.Job) (result stages.Result, err error) {
	if a.before.Deaths >= maxDeaths {
		return result, fmt.Errorf("%s was started %d times and never finished: its worker may be running out of memory", a.Name, maxDeaths)
	}
	ctx, cancel := context.WithCancel(ctx) // what the stage has started ends with it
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

// record appends an outcome. While the store is full or out of reach it keeps
// the job, since a new attempt would do the work again.
func (a *attempt) record(ctx context.Context, payloads *stages.Payloads, event store.Event) error {
	recording, cancel := linger(ctx)
	defer cancel()
	for warned := false; ; warned = true {
		_, err := a.engine.appendWith(recording, a.head, payloads, event)
		if errors.Is(err, bus.ErrConflict) {
			// A leader that was frozen can refuse a write by what it knew before.
			if moved, _ := a.moved(recording); moved {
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
		case <-time.After(a.beat()):
		}
	}
}

// moved reports whether the log has got past head.
func (a *attempt) moved(ctx context.Context) (bool, error) {
	newest, err := a.engine.Log.Head(ctx, a.head.Object)
	if err == nil && newest.Sequence < a.head.Sequence {
		err = errLogBehind
	}
	return err == nil && newest.Sequence > a.head.Sequence, err
}

// linger returns a context that ends a while after ctx.
func linger(ctx context.Context) (context.Context, context.CancelFunc) {
	lingering, cancel := context.WithCancel(context.WithoutCancel(ctx))
	forget := context.AfterFunc(ctx, func() { time.AfterFunc(recordTimeout, cancel) })
	return lingering, func() { forget(); cancel() }
}
