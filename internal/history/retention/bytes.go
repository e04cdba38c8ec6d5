package retention

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/engine"
	"github.com/sluice-gitops/sluice/store"
)

// Shrink is [Keeper.Reclaim] that also drops the oldest runs of all objects, until about target bytes are
// left. Pinned runs stay, even if they alone take more.
func (k *Keeper) Shrink(ctx context.Context, now time.Time, target int64) (Reclaimed, error) {
	k.readPast()
	if err := k.catchUp(ctx); err != nil {
		return Reclaimed{}, err
	}
	through, pinnedExceed, err := k.newestOverTarget(ctx, target)
	if err != nil {
		return Reclaimed{}, err
	}
	// The limit outlasts this call, so that a later trim completes a cut that failed.
	k.Policy.through = max(k.Policy.through, through)
	reclaimed, err := k.Reclaim(ctx, now)
	reclaimed.pinnedExceedTarget = pinnedExceed
	return reclaimed, err
}

// weighPinned adds the pinned runs to weight. It returns their ids, and those of the quiet runs, which are dropped anyway.
func (k *Keeper) weighPinned(ctx context.Context, weight *scale) (weighed map[string]bool, _ error) {
	weighed = map[string]bool{}
	for _, c := range k.chains {
		pinned, err := k.pinUnlessGone(ctx, c)
		if err != nil {
			return nil, err
		}
		for _, id := range pinned {
			if err := weight.addRun(ctx, id); err != nil {
				return nil, err
			}
			weighed[id] = true
		}
		for _, r := range c.runs {
			weighed[r.id] = weighed[r.id] || r.quiet
		}
	}
	return weighed, nil
}

// newestOverTarget weighs the pinned runs, and then the other events from the newest back. It returns the
// sequence of the first event that does not fit in target bytes, or 0 if all fit.
func (k *Keeper) newestOverTarget(ctx context.Context, target int64) (sequence uint64, pinnedExceed bool, _ error) {
	weight, err := k.newScale(ctx)
	if err != nil {
		return 0, false, err
	}
	weighed, err := k.weighPinned(ctx, weight)
	if err != nil {
		return 0, false, err
	}
	pinnedExceed = weight.total > target
	for entry, err := range k.Engine.Log.Backward(ctx, k.lastRead) {
		if err != nil {
			return 0, pinnedExceed, err
		}
		if weighed[entry.Run] || k.isDropped(entry) {
			continue
		}
		if err := weight.add(ctx, entry); err != nil || weight.total > target {
			return entry.Sequence, pinnedExceed, err
		}
	}
	return 0, pinnedExceed, nil
}

// pinUnlessGone returns the ids of the runs of a chain that no bound drops.
func (k *Keeper) pinUnlessGone(ctx context.Context, c *chain) ([]string, error) {
	if k.Gone != nil && c.newest().ended {
		if gone, err := k.Gone(ctx, c.object); gone && err == nil {
			return nil, nil
		}
	}
	checkpoint, err := k.refreshCheckpoint(ctx, c)
	if err != nil {
		return nil, ctx.Err() // the trim reports it, and must go on with the other chains
	}
	c.markQuiet(checkpoint)
	pinned, err := k.pin(ctx, c.runs)
	if err != nil {
		return nil, err
	}
	pinned.lastQuiet(c.runs, checkpoint.Sequence)
	needed, _ := k.pinNeeded(ctx, nil, c.object, checkpoint, pinned) // as for the checkpoint
	ids := slices.Concat(needed, k.Keep[c.object])
	for r := range pinned {
		ids = append(ids, r.id)
	}
	slices.Sort(ids)
	return slices.Compact(ids), nil
}

// scale adds up what events take in the store. A payload counts once, for the first event that needs it.
type scale struct {
	engine *engine.Engine
	marks  *marks
	// indexShare is the part of the index that each run stands for.
	indexShare int64
	total      int64
}

func (k *Keeper) newScale(ctx context.Context) (*scale, error) {
	usage, err := k.Engine.Bus.Usage(ctx)
	if err != nil {
		return nil, err
	}
	runs := 0
	for _, c := range k.chains {
		runs += len(c.runs) + c.omitted.count
	}
	s := &scale{engine: k.Engine, marks: newMarks(k.Engine.Content), indexShare: usage.Index / int64(max(runs, 1))}
	held, err := k.Engine.Content.Snapshot(ctx)
	if err != nil {
		return nil, err
	}
	sizes := map[uint64]int64{}
	for payload, err := range held {
		if err != nil {
			return nil, err
		}
		sizes[s.marks.hash(payload.Digest)] = payload.Size
	}
	s.marks.added = func(hash uint64) { s.total += sizes[hash] }
	return s, nil
}

func (s *scale) addRun(ctx context.Context, id string) error {
	run, err := s.engine.Log.Run(ctx, id)
	if errors.Is(err, store.ErrNoRun) {
		return nil // a status may name a run that is gone
	}
	for i := 0; i < len(run) && err == nil; i++ {
		err = s.add(ctx, run[i])
	}
	return err
}

func (s *scale) add(ctx context.Context, entry store.Entry) error {
	if entry.Ended() {
		s.total += s.indexShare
	}
	packed, err := s.engine.Bus.PackedSize(ctx, entry.Sequence)
	if err != nil {
		return err
	}
	s.total += cmp.Or(packed, bus.EventSize(entry.Object, entry.Stage, entry.Next, entry.Stored))
	return s.marks.addEvent(ctx, entry)
}
