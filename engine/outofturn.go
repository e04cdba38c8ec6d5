package engine

import (
	"context"
	"errors"
	"time"

	"github.com/sluice-gitops/sluice/bus"
)

// These limit the time that one free slot spends on a long backlog, or on the history in a restored log.
const (
	maxPeeks  = 4096
	maxMisses = 64
)

// nextOutOfTurn claims the job that the scheduler picks, before the queue delivers it. The attempt is nil
// if the front of the queue should run next.
//
// The job stays in the queue, and its later delivery finds it done. So no job is moved, and a worker
// that crashes loses only the early start.
func (w *workLoop) nextOutOfTurn(ctx context.Context) (bus.Job, *attempt, error) {
	if err := w.readBacklog(ctx); err != nil {
		return bus.Job{}, nil, err
	}
	for range maxMisses {
		sequence, found := w.scheduler.pop()
		if !found {
			break
		}
		job, err := w.queue.Peek(ctx, sequence)
		if err != nil && !errors.Is(err, bus.ErrNotFound) {
			return bus.Job{}, nil, err
		}
		if job.Sequence != sequence {
			continue // retention has dropped the job
		}
		taken, err := w.takeOutOfTurn(ctx, job)
		if errors.Is(err, errHeld) {
			continue
		}
		if taken != nil || err != nil {
			return job, taken, err
		}
	}
	return bus.Job{}, nil, nil
}

// readBacklog tells the scheduler of the jobs that have been queued since it last looked.
func (w *workLoop) readBacklog(ctx context.Context) error {
	stored := w.engine.lastAppended.Load()
	for range maxPeeks {
		job, err := w.queue.Peek(ctx, w.scheduler.nextUnseen())
		if errors.Is(err, bus.ErrNotFound) {
			// Otherwise NATS would search all events since the stage's newest job again, for each job of the backlog.
			w.scheduler.sawThrough(stored)
			break
		}
		if err != nil {
			return err
		}
		w.scheduler.add(job)
	}
	return nil
}

// hasStarvedTenant reports whether a job waits whose tenant has none running. It is false if NATS cannot tell.
func (w *workLoop) hasStarvedTenant(ctx context.Context) bool {
	reached, err := w.queue.Reached(ctx)
	if err != nil {
		return false
	}
	w.scheduler.forgetThrough(reached)
	return w.readBacklog(ctx) == nil && w.scheduler.hasStarved()
}

// takeOutOfTurn claims an undelivered job. It returns nil for a job that is done, and errHeld for a job
// that another worker has.
func (w *workLoop) takeOutOfTurn(ctx context.Context, job bus.Job) (*attempt, error) {
	a, err := w.newAttempt(job)
	if err != nil {
		return nil, err
	}
	if hasMoved, err := a.hasMoved(ctx); hasMoved || err != nil {
		return nil, err
	}
	if err := w.checkUndelivered(ctx, job); err != nil {
		return nil, err
	}
	if err := a.content.begin(ctx); err != nil {
		return nil, err
	}
	a.before, err = a.jobClaim.takeOutOfTurn(ctx)
	if err != nil {
		return nil, err
	}
	// Check again: a delivery from now on sees the claim, but an earlier delivery may have missed it.
	if err := w.checkUndelivered(ctx, job); err != nil {
		return nil, a.release(ctx, err)
	}
	return a, nil
}

// checkUndelivered returns errHeld if the queue has delivered the job to any worker.
func (w *workLoop) checkUndelivered(ctx context.Context, job bus.Job) error {
	reached, err := w.queue.Reached(ctx)
	w.scheduler.forgetThrough(reached)
	if reached >= job.Sequence {
		return errHeld
	}
	return err
}

// runOutOfTurn runs a job that was claimed out of turn. After a transient error, the job goes back to the scheduler.
func (w *workLoop) runOutOfTurn(ctx context.Context, job bus.Job, taken *attempt) {
	if err := taken.run(ctx); err != nil {
		time.AfterFunc(w.delay(ctx, job, 1, err), func() { w.scheduler.add(job) })
	}
}
