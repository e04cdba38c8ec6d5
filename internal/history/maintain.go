package history

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/store"
)

const (
	sweepInterval = time.Hour
	// Catching up waits until no run has ended for quietPeriod, so that it does not slow a burst of runs.
	// It waits no longer than maxDelay.
	quietPeriod = time.Second
	maxDelay    = 20 * time.Second
)

// Maintain keeps the index up to date and swept until ctx ends. A failure goes to
// report, and the work is tried again after the next run.
func (h *History) Maintain(ctx context.Context, report func(error)) error {
	ended, stop, err := h.Notify(ctx, bus.Key{})
	if err != nil {
		return err
	}
	defer stop()
	sweeps := time.NewTicker(sweepInterval)
	defer sweeps.Stop()
	for work := h.Sweep; ctx.Err() == nil; {
		if err := recovering(ctx, work); err != nil && ctx.Err() == nil {
			report(err)
		}
		select {
		case <-ctx.Done():
		case <-ended:
			work = h.CatchUp
			awaitQuiet(ctx, ended)
		case <-sweeps.C:
			work = h.Sweep
		}
	}
	return nil
}

func awaitQuiet(ctx context.Context, ended <-chan struct{}) {
	ctx, cancel := context.WithTimeout(ctx, maxDelay)
	defer cancel()
	for {
		select {
		case <-ended:
		case <-ctx.Done():
			return
		case <-time.After(quietPeriod):
			return
		}
	}
}

// recovering keeps a panic over one run's record from stopping the reconciler.
func recovering(ctx context.Context, work func(context.Context) error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("panic: %v", value)
		}
	}()
	return work(ctx)
}

// Notify returns a channel that has a value once another run of owner has ended, until stop is called.
func (h *History) Notify(ctx context.Context, owner bus.Key) (ended <-chan struct{}, stop func(), err error) {
	signal := make(chan struct{}, 1)
	stop, err = h.stream.Follow(ctx, ends(owner), func(bus.Message) {
		select {
		case signal <- struct{}{}:
		default:
		}
	})
	return signal, stop, err
}

// Sweep catches up, and removes the rows of runs that retention has dropped.
// It keeps such a row if that still describes the current state of an object or a revision.
func (h *History) Sweep(ctx context.Context) error {
	clear(h.progress.owners) // some are gone
	if err := h.CatchUp(ctx); err != nil {
		return err
	}
	return h.dropRows(ctx)
}

// DropRows is [History.Sweep] without catching up, so it needs no room in the store.
func (h *History) DropRows(ctx context.Context) error {
	return h.withIndex(ctx, func() error { return h.dropRows(ctx) })
}

// withIndex calls use if there is an index, however far behind the log it is.
func (h *History) withIndex(ctx context.Context, use func() error) (err error) {
	h.index, err = h.content.Index(ctx, h.bus)
	if err != nil {
		return err
	}
	h.cursor, err = store.LastRow[cursor](ctx, h.index, cursorSubject)
	if err == nil && h.cursor.Sequence != 0 {
		err = use()
	}
	if errors.Is(err, store.ErrBadIndex) {
		return nil // the next catch-up replaces the index
	}
	return err
}
