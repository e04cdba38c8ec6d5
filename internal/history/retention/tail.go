package retention

import (
	"context"
	"slices"
	"time"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/store"
)

// Most trims drop only quiet runs, and the newest runs of a chain are enough to find them. So a keeper may
// skip the existing events, and read an object's whole chain only when the object reaches a limit of the policy.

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
		k.chains = nil
		k.lastRead = 0
		k.skipped = false
	}
}

// forgetPast reduces each chain that is within the limits to its tail, so that memory does not grow with the history.
func (k *Keeper) forgetPast(now time.Time) {
	if k.chains == nil {
		return
	}
	k.skipped = true
	for _, c := range k.chains {
		// A chain at its limit would be read again after its next run.
		tooMany := k.Policy.Runs > 0 && len(c.runs) >= k.Policy.Runs
		tooOld := k.Policy.expired(c.runs[0], now)
		isWithinLimits := !tooMany && !tooOld
		if c.tail || isWithinLimits {
			mayBeQuiet := func(r *run) bool { return r.quiet || r == c.newest() }
			c.runs = slices.Clone(c.runs[slices.IndexFunc(c.runs, mayBeQuiet):])
			c.tail = true
		}
	}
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

// completeOverdue reads the whole chain of each object that may have old runs to drop.
func (k *Keeper) completeOverdue(ctx context.Context, now time.Time) error {
	if !k.skipped {
		return nil
	}
	counts, err := k.Engine.Bus.Count(ctx, bus.Key{}, store.Start)
	if err != nil {
		return err
	}
	for object, runs := range counts {
		if c := k.chains[object]; c != nil && !c.tail {
			continue
		}
		if err := k.completeIfOverdue(ctx, object, runs, now); err != nil {
			return err
		}
	}
	return nil
}

func (k *Keeper) completeIfOverdue(ctx context.Context, object bus.Key, runs uint64, now time.Time) error {
	whole := &chain{object: object}
	tooMany := k.Policy.Runs > 0 && runs > uint64(k.Policy.Runs)
	for entry, err := range k.Engine.Log.Events(ctx, object, 0) {
		if err != nil {
			return err
		}
		isOldest := len(whole.runs) == 0
		withinLimits := isOldest && !tooMany && !k.Policy.expired(&run{ended: true, unixNanos: entry.Time.UnixNano()}, now)
		if entry.Sequence > k.lastRead || withinLimits {
			break
		}
		whole.add(entry)
	}
	if len(whole.runs) > 0 {
		k.chains[object] = whole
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
