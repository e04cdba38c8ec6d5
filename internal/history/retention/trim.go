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
	if err := k.readPastIfOverdue(ctx, now); err != nil {
		return nil, err
	}
	var all Reclaimed
	err := k.trimChains(ctx, now, &all)
	if errors.Is(err, errOutdated) {
		k.startOver()
		err = k.trimChains(ctx, now, &all)
	}
	slices.SortFunc(all.Trimmed, func(a, b Trimmed) int { return compareNames(a.Object, b.Object) })
	return all.Trimmed, err
}

func compareNames(a, b bus.Key) int { return cmp.Compare(a.String(), b.String()) }

// trimChains trims in batches, until no chain has more to drop. A full store gets only one batch, since it needs a collection to go on.
func (k *Keeper) trimChains(ctx context.Context, now time.Time, all *Reclaimed) error {
	if err := k.catchUp(ctx); err != nil {
		return err
	}
	chains := slices.SortedFunc(maps.Values(k.chains), func(a, b *chain) int { return compareNames(a.object, b.object) })
	var errs error
	for {
		if err := k.rereadBatch(ctx, chains, now); err != nil {
			return errors.Join(errs, err)
		}
		trimmed, chainErrs, err := k.trimBatch(ctx, chains, now)
		all.add(Reclaimed{Trimmed: trimmed})
		errs = errors.Join(errs, chainErrs, err)
		chains = slices.DeleteFunc(chains, func(c *chain) bool { return c.isStuck || !k.Policy.mayDropOmitted(c, now) })
		if len(chains) == 0 || err != nil || errors.Is(errs, bus.ErrFull) || errors.Is(errs, errOutdated) {
			return errs
		}
	}
}

// trimBatch drops runs that the chains hold. It returns the errors of single chains apart from an error that concerns all.
func (k *Keeper) trimBatch(ctx context.Context, chains []*chain, now time.Time) (all []Trimmed, chainErrs, err error) {
	k.editing.Lock()
	defer k.editing.Unlock()
	if len(chains) == 0 {
		return nil, nil, k.finishDrops(ctx)
	}
	if err := k.Engine.Bus.ListPacks(ctx); err != nil {
		return nil, nil, err
	}
	for _, c := range chains {
		trimmed, err := k.trim(ctx, c, now)
		if trimmed.Old+trimmed.Quiet > 0 {
			all = append(all, trimmed)
		}
		if ctx.Err() != nil {
			return all, chainErrs, ctx.Err()
		}
		c.isStuck = err != nil
		if err != nil {
			chainErrs = errors.Join(chainErrs, fmt.Errorf("trimming %s: %w", c.object, err))
		}
	}
	return all, chainErrs, k.finishDrops(ctx)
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
	if c.omitted.count > 0 && c.omitted.cut != checkpoint.Sequence {
		return trimmed, errOutdated
	}
	isOld := k.Policy.expired(c.newest(), now) || k.Policy.lacksRoomFor(c.newest())
	if k.Gone != nil && isOld && c.omitted.count == 0 {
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
	whole := wholeRuns(c.runs, checkpoint)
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
	isDropped := func(r *run) bool { return r.last() <= next.Sequence && !pinned[r] }
	if moved {
		err = k.writeCheckpoint(ctx, next)
	}
	if errors.Is(err, bus.ErrFull) {
		err = k.cutFullStore(ctx, c, &trimmed, next, isDropped)
	}
	if err == nil {
		err = k.drop(ctx, c, &trimmed, isDropped)
	}
	return trimmed, err
}

// nextCheckpoint returns where to cut a chain, and adds to pinned. It asks which runs are needed only if it would otherwise drop some.
func (k *Keeper) nextCheckpoint(ctx context.Context, c *chain, checkpoint store.Checkpoint, whole []*run, pinned pins, now time.Time) (store.Checkpoint, error) {
	next := k.Policy.cut(checkpoint, whole, c.omitted, pinned, now)
	if next.Sequence == checkpoint.Sequence && slices.Equal(next.Kept, checkpoint.Kept) {
		return next, nil
	}
	needed, err := k.pinNeeded(ctx, whole, c.object, checkpoint, pinned)
	next = k.Policy.cut(checkpoint, whole, c.omitted, pinned, now)
	next.Object = c.object
	for i, kept := range next.Kept {
		next.Kept[i].Needed = slices.Contains(needed, kept.Run)
	}
	return next, err
}

// cut returns the checkpoint that the policy calls for. A chain is cut only after a run that is not
// quiet, since anchors name only such runs. Pinned runs before the cut are kept, and the checkpoint lists them.
func (p Policy) cut(checkpoint store.Checkpoint, runs []*run, omitted omitted, pinned pins, now time.Time) store.Checkpoint {
	notQuiet := slices.DeleteFunc(slices.Clone(runs), func(r *run) bool { return r.quiet })
	surplus := 0
	if p.Runs > 0 {
		surplus = min(max(len(notQuiet)+omitted.count-p.Runs, 0), len(notQuiet))
	}
	for surplus < len(notQuiet) && p.lacksRoomFor(notQuiet[surplus]) {
		surplus++
	}
	if i := slices.IndexFunc(notQuiet, func(r *run) bool { return !omitted.precedes(r) }); i >= 0 {
		surplus = min(surplus, i)
		notQuiet = notQuiet[:i]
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
	if k.DryRun && !isCutOff(k.dryRun.checkpoints[trimmed.Object], r.id, r.last()) {
		k.dryRun.dropped[r.id] = true
	}
	if r.quiet {
		trimmed.Quiet++
	} else {
		trimmed.Old++
	}
}

// dryRun stands in for the changes that a dry run does not make.
type dryRun struct {
	checkpoints map[bus.Key]store.Checkpoint
	// dropped has the ids of the dropped runs that no checkpoint accounts for.
	dropped map[string]bool
}

// isDropped reports whether an event that is still in the log belongs to a dropped run.
func (k *Keeper) isDropped(entry store.Entry) bool {
	if k.DryRun {
		return k.dryRun.dropped[entry.Run] || isCutOff(k.dryRun.checkpoints[entry.Object], entry.Run, entry.Sequence)
	}
	_, found := k.undropped[entry.Sequence]
	return found
}
