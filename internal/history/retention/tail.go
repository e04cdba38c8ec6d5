package retention

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/store"
)

// Most trims drop only quiet runs, and the newest runs of a chain are enough to find them. So a keeper may
// skip the existing events, and read the whole log only when an object reaches a limit of the policy.

// SkipPast makes later trims skip the events that are in the log now, until a trim needs them.
func (k *Keeper) SkipPast(ctx context.Context) error {
	extent, err := k.Engine.Bus.Extent(ctx)
	if err == nil {
		k.chains = nil
		k.lastRead = extent.Last
		k.skipped = true
	}
	return err
}

// readPast undoes SkipPast. The next trim then also finds the quiet runs that an earlier process has left.
func (k *Keeper) readPast() {
	if k.skipped {
		k.startOver()
	}
}

// startOver makes the next trim read the whole log.
func (k *Keeper) startOver() {
	k.chains = nil
	k.lastRead = 0
	k.skipped = false
}

// tailBefore returns the quiet runs just before start. An audit expects the oldest quiet run to be dropped first.
func (k *Keeper) tailBefore(ctx context.Context, start store.Entry) (*chain, error) {
	c := &chain{object: start.Object, tail: true}
	for limit := 4 * quietRuns; start.Anchor != ""; limit *= 4 {
		runs, err := k.Engine.Log.Runs(ctx, start.Object, limit)
		if err != nil {
			return nil, err
		}
		anchored := slices.IndexFunc(runs, func(r store.Run) bool { return r.Last().Digest == start.Anchor })
		if anchored < 0 && len(runs) == limit {
			continue
		}
		for _, entry := range slices.Concat(runs[anchored+1:]...) {
			if entry.Sequence < start.Sequence {
				c.add(entry)
			}
		}
		break
	}
	return c, nil
}

// readPastIfOverdue calls [Keeper.readPast] if an object may have old runs to drop.
func (k *Keeper) readPastIfOverdue(ctx context.Context, now time.Time) error {
	if !k.skipped {
		return nil
	}
	counts, err := k.Engine.Bus.Count(ctx, bus.Key{}, store.Start)
	if err != nil {
		return err
	}
	oldest, err := k.Engine.Log.From(ctx, 1)
	if err != nil || len(counts) == 0 {
		return err
	}
	tooMany := k.Policy.Runs > 0 && slices.Max(slices.Collect(maps.Values(counts))) > uint64(k.Policy.Runs)
	tooOld := k.Policy.Age > 0 && now.Sub(oldest.Time) > k.Policy.Age
	if tooMany || tooOld {
		k.readPast()
	}
	return nil
}

// trimTail drops quiet runs, as trim would. It pins every run of the tail that trim would pin.
func (k *Keeper) trimTail(ctx context.Context, c *chain, cut uint64) (Trimmed, error) {
	trimmed := Trimmed{Object: c.object}
	pinned, err := k.pin(ctx, c.runs)
	if err != nil {
		return trimmed, err
	}
	pinned.lastQuiet(c.runs, cut)
	err = k.drop(ctx, c, &trimmed, func(r *run) bool { return r.quiet && !pinned[r] && r.last() > cut })
	return trimmed, err
}
