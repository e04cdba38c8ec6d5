package retention

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/store"
)

// Trim drops the runs that the policy does not keep at the time now. An error
// with one object does not stop the others from being trimmed.
func (k *Keeper) Trim(ctx context.Context, now time.Time) ([]Trimmed, error) {
	if err := k.Engine.Bus.ListPacks(ctx); err != nil {
		return nil, err
	}
	if err := k.catchUp(ctx); err != nil {
		return nil, err
	}
	if err := k.completeOverdue(ctx, now); err != nil {
		return nil, err
	}
	var all []Trimmed
	var errs []error
	byName := func(a, b *chain) int { return cmp.Compare(a.object.String(), b.object.String()) }
	for _, c := range slices.SortedFunc(maps.Values(k.chains), byName) {
		trimmed, err := k.trim(ctx, c, now)
		if trimmed.Old+trimmed.Quiet > 0 {
			all = append(all, trimmed)
		}
		if ctx.Err() != nil {
			return all, ctx.Err()
		}
		if err != nil {
			errs = append(errs, fmt.Errorf("trimming %s: %w", c.object, err))
		}
	}
	return all, errors.Join(append(errs, k.finishDrops(ctx))...)
}

func (p Policy) expired(r *run, now time.Time) bool {
	return p.Age > 0 && r.ended && now.Sub(r.time()) > p.Age
}

func (p Policy) lacksRoomFor(r *run) bool { return r.ended && r.last() <= p.through }

func (k *Keeper) trim(ctx context.Context, c *chain, now time.Time) (Trimmed, error) {
	trimmed := Trimmed{Object: c.object}
	if overdue, found := k.unwritten[c.object]; found {
		if err := k.writeCheckpoint(ctx, overdue); err != nil {
			return trimmed, err
		}
	}
	checkpoint, err := k.refreshCheckpoint(ctx, c)
	if err != nil {
		return trimmed, err
	}
	c.markQuiet(checkpoint)
	if c.tail {
		return k.trimTail(ctx, c, checkpoint.Sequence)
	}
	isOld := k.Policy.expired(c.newest(), now) || k.Policy.lacksRoomFor(c.newest())
	if k.Gone != nil && isOld {
		gone, err := k.Gone(ctx, c.object)
		if err != nil {
			return trimmed, err
		}
		if gone {
			// A store that is too full for the final checkpoint can still lose the runs that are not pinned.
			if all, err := k.dropGone(ctx, c); !errors.Is(err, bus.ErrFull) {
				return all, err
			}
		}
	}
	if c.newest().last() <= checkpoint.Sequence {
		return trimmed, nil // another process has trimmed past what this keeper has read
	}
	whole := slices.DeleteFunc(slices.Clone(c.runs), func(r *run) bool {
		cutOff := r.last() <= checkpoint.Sequence && keptAs(checkpoint, r).Run == ""
		return !r.started || cutOff
	})
	pinned, err := k.pin(ctx, whole)
	if err != nil {
		return trimmed, err
	}
	pinned[c.newest()] = true
	next, err := k.nextCheckpoint(ctx, c, checkpoint, whole, pinned, now)
	if err != nil {
		return trimmed, err
	}
	// Quiet runs go first: they need no write, so they make room in a full store.
	pinned.lastQuiet(whole, next.Sequence)
	if err := k.drop(ctx, c, &trimmed, func(r *run) bool { return r.quiet && !pinned[r] && r.last() > checkpoint.Sequence }); err != nil {
		return trimmed, err
	}
	moved := next.Sequence != checkpoint.Sequence || !slices.Equal(next.Kept, checkpoint.Kept)
	isCutOff := func(r *run) bool { return r.last() <= next.Sequence && !pinned[r] }
	if moved && !k.DryRun {
		err = k.writeCheckpoint(ctx, next)
	}
	if errors.Is(err, bus.ErrFull) {
		err = k.cutFullStore(ctx, c, &trimmed, next, isCutOff)
	}
	if err == nil {
		err = k.drop(ctx, c, &trimmed, isCutOff)
	}
	return trimmed, err
}

// nextCheckpoint returns where to cut a chain, and adds to pinned. It asks which runs are needed only if it would otherwise drop some.
func (k *Keeper) nextCheckpoint(ctx context.Context, c *chain, checkpoint store.Checkpoint, whole []*run, pinned pins, now time.Time) (store.Checkpoint, error) {
	next := k.Policy.cut(checkpoint, whole, pinned, now)
	if next.Sequence == checkpoint.Sequence && slices.Equal(next.Kept, checkpoint.Kept) {
		return next, nil
	}
	needed, err := k.pinNeeded(ctx, whole, c.object, checkpoint, pinned)
	next = k.Policy.cut(checkpoint, whole, pinned, now)
	next.Object = c.object
	for i, kept := range next.Kept {
		next.Kept[i].Needed = slices.Contains(needed, kept.Run)
	}
	return next, err
}

// cut returns the checkpoint that the policy calls for. A chain is cut only after a run that is not
// quiet, since anchors name only such runs. Pinned runs before the cut are kept, and the checkpoint lists them.
func (p Policy) cut(checkpoint store.Checkpoint, runs []*run, pinned pins, now time.Time) store.Checkpoint {
	notQuiet := slices.DeleteFunc(slices.Clone(runs), func(r *run) bool { return r.quiet })
	surplus := 0
	if p.Runs > 0 {
		surplus = max(len(notQuiet)-p.Runs, 0)
	}
	for surplus < len(notQuiet) && p.lacksRoomFor(notQuiet[surplus]) {
		surplus++
	}
	// What was applied before the oldest kept day was still in effect on that day.
	pinned.newest(notQuiet[surplus:], func(r *run) bool { return r.hasPassed(stages.Apply) && p.expired(r, now) })
	for i, r := range notQuiet {
		if i >= surplus && !p.expired(r, now) {
			break
		}
		if !pinned[r] && r.last() > checkpoint.Sequence {
			checkpoint = checkpointAt(r)
		}
	}
	checkpoint.Kept = nil
	for _, r := range runs {
		if pinned[r] && r.last() <= checkpoint.Sequence {
			checkpoint.Kept = append(checkpoint.Kept, store.KeptRun{Run: r.id, Digest: r.digest.String(), Quiet: r.quiet})
		}
	}
	return checkpoint
}

func checkpointAt(r *run) store.Checkpoint {
	return store.Checkpoint{Digest: r.digest.String(), Run: r.id, Time: r.time(), Sequence: r.last()}
}

// lastQuiet pins the newest quiet runs after a sequence.
func (p pins) lastQuiet(runs []*run, after uint64) {
	count := 0
	for _, r := range slices.Backward(runs) {
		if r.quiet && r.last() > after && count < quietRuns {
			p[r] = true
			count++
		}
	}
}

// drop removes a run's oldest event first, so that after a crash the remaining events still link to the next run.
func (k *Keeper) drop(ctx context.Context, c *chain, trimmed *Trimmed, shouldDrop func(*run) bool) (err error) {
	c.runs = slices.DeleteFunc(c.runs, func(r *run) bool {
		if err != nil || !shouldDrop(r) {
			return false
		}
		for i := 0; err == nil && !k.DryRun && i < len(r.sequences); i++ {
			err = k.dropEvent(ctx, r.sequences[i])
		}
		if err != nil {
			r.started = false
			return false
		}
		k.count(trimmed, r)
		return true
	})
	return err
}

func (k *Keeper) count(trimmed *Trimmed, r *run) {
	if k.DryRun {
		k.dryRunDropped[r.id] = true
	}
	if r.quiet {
		trimmed.Quiet++
	} else {
		trimmed.Old++
	}
}
