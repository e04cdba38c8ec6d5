package retention

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/internal/history"
	"github.com/sluice-gitops/sluice/store"
)

// A checkpoint should be written before its runs are dropped, but a full store refuses that write.
// So a trim of a full store takes several rounds, and each is followed by a collection:
//
//  1. It drops the runs before the checkpoint's own. If the process ends now, the next trim still
//     finds that run, and writes the same checkpoint.
//  2. It tries the checkpoint again, in the room that the runs' payloads have left.
//  3. It drops the checkpoint's run too, and keeps the checkpoint in memory.
//  4. It writes the checkpoint.
const (
	roundOfLastRun = 3
	lastRound      = 4
)

// Reclaimed is the outcome of [Keeper.Reclaim].
type Reclaimed struct {
	Trimmed []Trimmed
	Collected
	// pinnedExceedTarget means that [Keeper.Shrink] had no way to reach its target.
	pinnedExceedTarget bool
}

// mayDropMore reports whether another attempt could make room. That is so if runs were written during this one.
func (r Reclaimed) mayDropMore() bool {
	droppedOld := slices.ContainsFunc(r.Trimmed, func(trimmed Trimmed) bool { return trimmed.Old > 0 })
	return droppedOld && !r.pinnedExceedTarget
}

// Runs counts the dropped runs.
func (r Reclaimed) Runs() (runs int) {
	for _, trimmed := range r.Trimmed {
		runs += trimmed.Old + trimmed.Quiet
	}
	return runs
}

// Reclaim drops runs, and then their payloads and their rows of the index. It also works on a store that refuses all writes.
func (k *Keeper) Reclaim(ctx context.Context, now time.Time) (Reclaimed, error) {
	var all Reclaimed
	defer func() { k.mayDropLastRun = false }()
	for round := 1; ; round++ {
		k.mayDropLastRun = round >= roundOfLastRun
		trimmed, trimErr := k.Trim(ctx, now)
		collected, err := k.Collect(ctx)
		all.add(Reclaimed{Trimmed: trimmed, Collected: collected})
		if err != nil {
			return all, errors.Join(trimErr, fmt.Errorf("collecting payloads: %w", err))
		}
		indexErr := k.sweepIndex(ctx)
		if !errors.Is(trimErr, bus.ErrFull) || round == lastRound {
			return all, errors.Join(trimErr, indexErr)
		}
	}
}

func (r *Reclaimed) add(later Reclaimed) {
	r.Payloads += later.Payloads
	r.Lost = later.Lost
	r.pinnedExceedTarget = later.pinnedExceedTarget
	positions := map[bus.Key]int{}
	for i, trimmed := range r.Trimmed {
		positions[trimmed.Object] = i
	}
	for _, trimmed := range later.Trimmed {
		if i, found := positions[trimmed.Object]; found {
			r.Trimmed[i].Old += trimmed.Old
			r.Trimmed[i].Quiet += trimmed.Quiet
		} else {
			r.Trimmed = append(r.Trimmed, trimmed)
		}
	}
}

func (k *Keeper) sweepIndex(ctx context.Context) error {
	if k.DryRun {
		return nil
	}
	if err := history.New(k.Engine.Bus, k.Engine.Content).DropRows(ctx); err != nil {
		return fmt.Errorf("sweeping the index: %w", err)
	}
	return nil
}

// cutFullStore drops runs to make room for a checkpoint that the store has refused, and tries the checkpoint again.
func (k *Keeper) cutFullStore(ctx context.Context, c *chain, trimmed *Trimmed, next store.Checkpoint, isDropped func(*run) bool) error {
	if k.mayDropLastRun {
		k.unwritten[c.object] = next
	}
	err := k.drop(ctx, c, trimmed, func(r *run) bool {
		isSpared := r.id == next.Run && !k.mayDropLastRun
		return isDropped(r) && !isSpared
	})
	if err != nil {
		return err
	}
	return k.writeCheckpoint(ctx, next)
}

func (k *Keeper) writeCheckpoint(ctx context.Context, checkpoint store.Checkpoint) error {
	var err error
	if k.DryRun {
		k.dryRun.checkpoints[checkpoint.Object] = checkpoint
	} else {
		err = k.Engine.Content.SetCheckpoint(ctx, checkpoint)
	}
	if c := k.chains[checkpoint.Object]; err == nil && c != nil && c.omitted.from > checkpoint.Sequence {
		c.omitted.cut = checkpoint.Sequence
	}
	if err == nil || errors.Is(err, bus.ErrConflict) {
		delete(k.unwritten, checkpoint.Object)
	}
	return err
}
