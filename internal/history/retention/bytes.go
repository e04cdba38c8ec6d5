package retention

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/engine"
	"github.com/sluice-gitops/sluice/stages"
)

// Shrink is [Keeper.Reclaim] that also drops the oldest runs of all objects, until about target bytes are
// left. Pinned runs stay, even if they alone take more.
func (k *Keeper) Shrink(ctx context.Context, now time.Time, target int64) (Reclaimed, error) {
	k.readPast()
	if err := k.catchUp(ctx); err != nil {
		return Reclaimed{}, err
	}
	through, err := k.newestOverTarget(ctx, target)
	if err != nil {
		return Reclaimed{}, err
	}
	// The limit outlasts this call, so that a later trim completes a cut that failed.
	k.Policy.through = max(k.Policy.through, through)
	return k.Reclaim(ctx, now)
}

// newestOverTarget weighs the pinned runs, and then the others from the newest back. It returns the last
// sequence of the first run that does not fit in target bytes, or 0 if all fit.
func (k *Keeper) newestOverTarget(ctx context.Context, target int64) (uint64, error) {
	var kept, others []*run
	for _, c := range k.chains {
		pinned, err := k.pinUnlessGone(ctx, c)
		if err != nil {
			return 0, err
		}
		for _, r := range c.runs {
			if pinned[r] {
				kept = append(kept, r)
			} else if !r.quiet {
				others = append(others, r)
			}
		}
	}
	slices.SortFunc(others, func(a, b *run) int { return cmp.Compare(b.last(), a.last()) })
	weight, err := k.newScale(ctx, len(kept)+len(others))
	if err != nil {
		return 0, err
	}
	for i, r := range slices.Concat(kept, others) {
		if err := weight.add(ctx, r); err != nil {
			return 0, err
		}
		if i >= len(kept) && weight.total > target {
			return r.last(), nil
		}
	}
	return 0, nil
}

// pinUnlessGone returns the runs of a chain that no bound drops.
func (k *Keeper) pinUnlessGone(ctx context.Context, c *chain) (pins, error) {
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
	_, _ = k.pinNeeded(ctx, c.runs, c.object, checkpoint, pinned) // as for the checkpoint
	return pinned, nil
}

// scale adds up what runs take in the store. A payload counts once, for the first run that needs it.
type scale struct {
	engine  *engine.Engine
	content *lossTolerant
	needs   engine.Needs
	// indexShare is the part of the index that each run stands for.
	indexShare int64
	total      int64
}

func (k *Keeper) newScale(ctx context.Context, runs int) (*scale, error) {
	usage, err := k.Engine.Bus.Usage(ctx)
	if err != nil {
		return nil, err
	}
	held, err := k.Engine.Content.List(ctx)
	if err != nil {
		return nil, err
	}
	sizes := make(map[string]int64, len(held))
	for _, payload := range held {
		sizes[payload.Digest] = payload.Size
	}
	s := &scale{engine: k.Engine, content: &lossTolerant{Content: k.Engine.Content}, indexShare: usage.Index / int64(max(runs, 1))}
	s.needs.Added = func(digest string) { s.total += sizes[digest] }
	return s, nil
}

func (s *scale) add(ctx context.Context, r *run) error {
	s.total += s.indexShare
	for _, sequence := range r.sequences {
		entry, err := s.engine.Log.At(ctx, sequence)
		if err != nil {
			return err
		}
		if entry.Sequence == 0 {
			continue // another process has dropped the event
		}
		packed, err := s.engine.Bus.PackedSize(ctx, sequence)
		if err != nil {
			return err
		}
		s.total += cmp.Or(packed, bus.EventSize(entry.Object, entry.Stage, entry.Next, entry.Stored))
		if err := s.needs.Add(ctx, stages.NewPayloads(s.content, entry.Payloads)); err != nil {
			return err
		}
	}
	return nil
}
