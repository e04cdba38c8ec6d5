package retention

import (
	"context"
	"slices"
	"time"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/store"
)

// Most trims drop only quiet runs, and the newest runs of a chain are enough to
// tell those. So a keeper may skip the past, and read an object's whole chain
// only once a limit of the policy applies to it.

// SkipPast has later trims leave the events that the log has now unread for as long as they can.
func (k *Keeper) SkipPast(ctx context.Context) error {
	extent, err := k.Engine.Bus.Extent(ctx)
	if err == nil {
		k.chains, k.read, k.skipped = nil, extent.Last, true
	}
	return err
}

// readPast undoes SkipPast. The next trim then also finds the quiet runs that an earlier process has left.
func (k *Keeper) readPast() {
	if k.skipped {
		k.chains, k.read, k.skipped = nil, 0, false
	}
}

// tailBefore returns the stretch of quiet runs that start follows. An audit expects the oldest of those to go first.
func (k *Keeper) tailBefore(ctx context.Context, start store.Entry) (*chain, error) {
	c := &chain{object: start.Object, tail: true}
	for limit := 4 * quietRuns; start.Anchor != ""; limit *= 4 {
		runs, err := k.Engine.Log.Runs(ctx, start.Object, limit)
		if err != nil {
			return nil, err
		}
		loud := slices.IndexFunc(runs, func(r store.Run) bool { return r.Last().Digest == start.Anchor })
		if loud < 0 && len(runs) == limit {
			continue
		}
		for _, entry := range slices.Concat(runs[loud+1:]...) {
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
	whole, tooMany := &chain{object: object}, k.Policy.Runs > 0 && runs > uint64(k.Policy.Runs)
	for entry, err := range k.Engine.Log.Events(ctx, object, 0) {
		if err != nil {
			return err
		}
		if entry.Sequence > k.read || len(whole.runs) == 0 && !tooMany && !k.Policy.expired(&run{ended: true, time: entry.Time}, now) {
			break
		}
		whole.add(entry)
	}
	if len(whole.runs) > 0 {
		k.chains[object] = whole
	}
	return nil
}

// trimTail drops quiet runs, as trim would. Whatever it pins, the whole chain pins too.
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
