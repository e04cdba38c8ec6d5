package engine

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/stages"
)

const (
	defaultLease = 10 * time.Second
	// heartbeatsPerLease is how often a lease is renewed in the time that it lasts.
	heartbeatsPerLease = 5
	firstBackoff       = 250 * time.Millisecond
)

// Worker serves one stage.
type Worker struct {
	Name  stages.Name
	Stage stages.Stage
	// Concurrency is how many jobs it runs at once; 1 by default.
	Concurrency int
	// Lease is how long a dead worker keeps its job; 10 seconds by default.
	Lease time.Duration
	Aside Aside
	// Spare is how many further jobs it runs while its slots stay taken, each for a tenant that has no job running.
	Spare int
	// Pure says that the stage reads only its run's payloads, and has no effect but its outcome.
	Pure bool
}

// Aside keeps jobs that spend minutes waiting from blocking the rest of a stage's queue.
type Aside struct {
	// Kind limits this to the jobs for objects of one kind. It may be empty.
	Kind string
	// A job that has run for After no longer counts towards the worker's concurrency.
	After time.Duration
	// Limit is how many such jobs can run outside the concurrency limit. Any more keep their slots until
	// there is room.
	Limit int
}

// Work runs workers until ctx ends, and returns when they have given back their jobs.
// It stops with an error if the data folder can no longer be written.
func (e *Engine) Work(ctx context.Context, workers ...Worker) error {
	ctx, stop := e.broker.WhileWritable(ctx)
	defer stop()
	loops := make([]*workLoop, len(workers))
	for i, worker := range workers {
		worker.Lease = cmp.Or(worker.Lease, defaultLease)
		loops[i] = &workLoop{Worker: worker, engine: e, scheduler: newScheduler(), logger: e.logger.With(zap.String("stage", string(worker.Name)))}
		err := retryForever(ctx, func() (err error) {
			loops[i].queue, err = e.broker.Queue(ctx, string(worker.Name), worker.Lease)
			return err
		})
		if err != nil {
			return err
		}
	}
	var running sync.WaitGroup
	for _, loop := range loops {
		running.Go(func() { loop.run(ctx) })
	}
	running.Wait()
	return e.broker.Broken()
}

// workLoop is a running [Worker].
type workLoop struct {
	Worker
	engine    *Engine
	queue     bus.Queue
	scheduler *scheduler
	logger    *zap.Logger
	// full is set while the loop waits for a free slot.
	full atomic.Bool
}

func (w *workLoop) run(ctx context.Context) {
	var jobs sync.WaitGroup
	defer jobs.Wait()
	jobs.Go(func() { w.showBusy(ctx) })
	// A running job holds a token of its slot, or of aside once it has stepped aside.
	slots := newSlots(max(w.Concurrency, 1), w.Spare)
	aside := make(chan struct{}, w.Aside.Limit)
	for ctx.Err() == nil {
		w.full.Store(true)
		free, release := slots.acquire(func() bool { return w.hasStarvedTenant(ctx) })
		w.full.Store(false)
		job, work, err := w.next(ctx, free)
		if err != nil {
			release()
			w.pause(ctx, err)
			continue
		}
		w.scheduler.jobStarted(job.Tenant)
		done := make(chan struct{})
		jobs.Go(func() {
			defer close(done)
			work()
		})
		jobs.Go(func() {
			movedAside := w.waitDoneOrAside(job, aside, done)
			if movedAside {
				defer func() {
					<-done
					<-aside
				}()
			}
			w.scheduler.jobEnded(job.Tenant)
			release()
		})
	}
}

// waitDoneOrAside waits until the job is done, or has taken a token of aside. It reports true in the second case.
func (w *workLoop) waitDoneOrAside(job bus.Job, aside chan<- struct{}, done <-chan struct{}) bool {
	if !w.mayStepAside(job) {
		<-done
		return false
	}
	select {
	case <-done:
		return false
	case <-time.After(w.Aside.After):
	}
	select {
	case <-done:
		return false
	case aside <- struct{}{}:
		return true
	}
}

func (w *workLoop) mayStepAside(job bus.Job) bool {
	if w.Aside.Limit <= 0 || w.Aside.Kind == "" {
		return w.Aside.Limit > 0
	}
	head, err := w.engine.Log.Decode(job.Message)
	return err == nil && head.Object.Kind == w.Aside.Kind
}

// next finds work for a free slot: the front of the queue, unless the scheduler picks another tenant's job.
// Free counts the free slots, and is 0 for a spare one.
func (w *workLoop) next(ctx context.Context, free int) (job bus.Job, work func(), err error) {
	if free == 0 || w.scheduler.hasBacklog(free) {
		job, taken, err := w.nextOutOfTurn(ctx)
		if taken != nil {
			return job, func() { w.runOutOfTurn(ctx, job, taken) }, nil
		}
		if err != nil && ctx.Err() == nil {
			w.logger.Warn("cannot look past the front of the queue", zap.Error(err))
		}
	}
	delivery, err := w.queue.Take(ctx)
	if err != nil {
		return bus.Job{}, nil, err
	}
	w.scheduler.delivered(delivery)
	return delivery.Job, func() { w.ackOrRetry(ctx, delivery, w.handle(ctx, delivery)) }, nil
}

func (w *workLoop) pause(ctx context.Context, cause error) {
	select {
	case <-ctx.Done():
	case <-time.After(time.Second):
		w.logger.Warn("cannot take work", zap.Error(cause))
	}
}

// ackOrRetry acknowledges a delivery whose outcome is in the log, and requeues any other delivery.
func (w *workLoop) ackOrRetry(ctx context.Context, delivery *bus.Delivery, unrecorded error) {
	var err error
	if unrecorded == nil {
		err = delivery.Done()
	} else {
		err = delivery.Retry(w.delay(ctx, delivery.Job, delivery.Attempt, unrecorded))
	}
	if err != nil {
		w.logger.Warn("cannot settle a job; it comes again when its lease ends", zap.Error(err))
	}
}

// delay returns how long to wait before retrying a job that has no outcome.
func (w *workLoop) delay(ctx context.Context, job bus.Job, deliveries int, cause error) time.Duration {
	delay := backoff(deliveries)
	switch retryable, ok := errors.AsType[*retryableError](cause); {
	case ctx.Err() != nil:
		return firstBackoff // with no delay, the job could go to this worker's last pull and wait for a whole lease
	case errors.Is(cause, errTakenOutOfTurn):
		return w.heartbeatInterval()
	case ok:
		delay = backoff(retryable.failures)
	case errors.Is(cause, bus.ErrUnavailable):
		delay = firstBackoff
	}
	w.logger.Info("will try again", zap.Uint64("event", job.Sequence), zap.Duration("in", delay), zap.Error(cause))
	return delay
}

func backoff(tries int) time.Duration { return firstBackoff << (2 * min(max(tries, 1)-1, 4)) }

func (w *workLoop) heartbeatInterval() time.Duration { return w.Lease / heartbeatsPerLease }

// retryForever repeats call for as long as NATS is unreachable.
func retryForever(ctx context.Context, call func() error) error {
	for {
		if err := call(); !errors.Is(err, bus.ErrUnavailable) || ctx.Err() != nil {
			return err
		}
	}
}
