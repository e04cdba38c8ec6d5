package history

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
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
	stop, err = h.bus.Follow(ctx, ends(owner), func(bus.Message) {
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

func (h *History) dropRows(ctx context.Context) error {
	before, err := h.index.Last(ctx, ">")
	if err != nil {
		return err
	}
	subjects, err := h.index.Subjects(ctx, h.subject(heads, none, bus.Key{}, none))
	if err != nil {
		return err
	}
	kept := map[bus.Key]keptRuns{}
	for _, subject := range subjects {
		row, err := store.LastRow[head](ctx, h.index, subject)
		if err == nil && row.Sequence != 0 {
			kept[row.Value.Owner], err = h.sweepOwner(ctx, row)
		}
		if err != nil {
			return err
		}
	}
	return h.dropMergedRows(ctx, kept, before.Sequence)
}

// keptRuns is which runs of an owner retention has kept: all from the sequence cut on, and those that start at earlier.
type keptRuns struct {
	cut     uint64
	earlier []uint64
}

// anyIn reports whether a kept run may have started in [from, end).
func (k keptRuns) anyIn(from, end uint64) bool {
	return end > k.cut || slices.ContainsFunc(k.earlier, func(run uint64) bool { return from <= run && run < end })
}

func (h *History) sweepOwner(ctx context.Context, known store.Row[head]) (keptRuns, error) {
	owner := known.Value.Owner
	oldest, err := h.event(ctx, bus.Subject(owner, "", ""), 1)
	if err != nil {
		return keptRuns{}, err
	}
	if oldest.Sequence == 0 {
		return keptRuns{cut: math.MaxUint64}, h.index.Drop(ctx, h.subject(anyTable, "", owner, ""), known.Sequence+1)
	}
	checkpoint, err := h.content.Checkpoint(ctx, owner)
	if err != nil && !store.Lost(err) {
		return keptRuns{}, err
	}
	// The runs that are kept from before the checkpoint must not keep the rows of all later runs.
	kept := keptRuns{cut: max(oldest.Sequence, checkpoint.Sequence+1)}
	for _, run := range checkpoint.Kept {
		kept.earlier = append(kept.earlier, sequenceOf(run.Run))
	}
	old := map[string][]store.Row[posting]{}
	for _, t := range []table{revisions, objects, patches} {
		for row, err := range h.rows(ctx, h.subject(t, "", owner, "")) {
			if err != nil {
				return kept, err
			}
			if row.Value.Event >= kept.cut {
				break
			}
			old[row.Subject] = append(old[row.Subject], row)
		}
	}
	for subject, rows := range old {
		if err := h.index.Drop(ctx, subject, kept.firstNeeded(rows)); err != nil {
			return kept, err
		}
	}
	return kept, nil
}

// firstNeeded takes the rows of one subject from before the cut. It returns the sequence from which rows must stay, or 0 if all must.
func (k keptRuns) firstNeeded(rows []store.Row[posting]) (needed uint64) {
	for i, row := range rows {
		end := row.Value.Run + 1
		if row.Value.Lasts {
			end = math.MaxUint64
			if i+1 < len(rows) {
				end = rows[i+1].Value.Run
			}
		}
		if k.anyIn(row.Value.Run, end) {
			break
		}
		needed = row.Sequence + 1
	}
	return needed
}
