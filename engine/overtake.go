package engine

import (
	"context"
	"errors"
	"time"

	"github.com/sluice-gitops/sluice/bus"
)

// These bound the time that one free slot spends on a long backlog, or on the history of a restored log.
const (
	maxPeeks  = 4096
	maxMisses = 64
)

// overtake takes the job of a tenant that is owed a turn, ahead of its delivery.
// The attempt is nil if the front of the queue is next.
//
// The job stays in the queue, which finds it done when it gets there. So nothing
// is put off or moved, and a worker that dies loses only the head start.
func (w *workLoop) overtake(ctx context.Context) (bus.Job, *attempt, error) {
	for range maxPeeks {
		job, err := w.queue.Peek(ctx, w.lanes.unseen())
		if errors.Is(err, bus.ErrNotFound) {
			break
		}
		if err != nil {
			return bus.Job{}, nil, err
		}
		w.lanes.add(job)
	}
	for range maxMisses {
		sequence, owed := w.lanes.pop()
		if !owed {
			break
		}
		job, err := w.queue.Peek(ctx, sequence)
		if errors.Is(err, bus.ErrNotFound) || err == nil && job.Sequence != sequence {
			continue // retention has dropped it
		}
		if err != nil {
			return bus.Job{}, nil, err
		}
		taken, err := w.takeAhead(ctx, job)
		if taken != nil || err != nil && !errors.Is(err, errHeld) {
			return job, taken, err
		}
	}
	return bus.Job{}, nil, nil
}

// takeAhead returns nil for a job that is done, and errHeld for one that another worker has.
func (w *workLoop) takeAhead(ctx context.Context, job bus.Job) (*attempt, error) {
	a, err := w.newAttempt(job)
	if err != nil {
		return nil, err
	}
	if moved, err := a.moved(ctx); moved || err != nil {
		return nil, err
	}
	if err := w.undelivered(ctx, job); err != nil {
		return nil, err
	}
	if err := a.content.begin(ctx); err != nil {
		return nil, err
	}
	if a.before, err = a.hold.takeAhead(ctx); err != nil {
		return nil, err
	}
	// A delivery after this look finds the hold. One before it may not have.
	if err := w.undelivered(ctx, job); err != nil {
		return nil, a.giveUp(ctx, err)
	}
	return a, nil
}

func (w *workLoop) undelivered(ctx context.Context, job bus.Job) error {
	reached, err := w.queue.Reached(ctx)
	if w.lanes.reach(reached); reached >= job.Sequence {
		return errHeld
	}
	return err
}

// workAhead runs a job that was taken out of turn. After a passing error, it keeps its place in the tenant's lane.
func (w *workLoop) workAhead(ctx context.Context, job bus.Job, taken *attempt) {
	if err := taken.run(ctx); err != nil {
		time.AfterFunc(w.delay(ctx, job, 1, err), func() { w.lanes.add(job) })
	}
}
