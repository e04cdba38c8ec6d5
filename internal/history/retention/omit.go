package retention

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/store"
)

// A store may hold millions of runs, and a trim acts only on the two ends of each chain. So a chain omits the runs in
// between, and only counts them. When the policy calls for omitted runs, a trim reads them again, a batch at a time.

const (
	// defaultBatch takes some 10 MB, and spans a few packs.
	defaultBatch = 30_000
	// omitEvery is how many runs a chain gains before it omits some.
	omitEvery = 16
)

// errOutdated means that another process has dropped runs that a chain counts as omitted.
var errOutdated = errors.New("another process is trimming the same runs")

// omitted stands for the runs that a chain does not hold. All have ended, and none is quiet or before the checkpoint.
type omitted struct {
	count int
	// No omitted run starts before the sequence from, or ended before since. Both only grow.
	from  uint64
	since time.Time
	// cut is the sequence of the checkpoint that count is true for.
	cut uint64
}

// precedes reports whether r comes before all omitted runs.
func (o omitted) precedes(r *run) bool { return o.count == 0 || r.last() < o.from }

// omitRuns leaves a chain with its newest run, the quiet runs, and those that are pinned or may come to be.
func (k *Keeper) omitRuns(ctx context.Context, c *chain) error {
	c.omitAt = len(c.runs) + omitEvery
	if _, isOverdue := k.unwritten[c.object]; isOverdue {
		return nil
	}
	checkpoint, err := k.refreshCheckpoint(ctx, c)
	if err != nil {
		return err
	}
	c.markQuiet(checkpoint)
	// The newest run may yet fail or prove quiet, so it replaces no pinned run.
	pinned, err := k.pin(ctx, wholeRuns(c.runs[:len(c.runs)-1], checkpoint))
	if err != nil {
		return err
	}
	pinned[c.newest()] = true
	if c.omitted.count == 0 {
		c.omitted.cut = checkpoint.Sequence
	}
	c.runs = slices.DeleteFunc(c.runs, func(r *run) bool {
		isPlain := r.started && r.ended && !r.quiet && !pinned[r]
		if !isPlain || r.first() <= checkpoint.Sequence || r.first() < c.omitted.from {
			return false
		}
		if c.omitted.count == 0 {
			c.omitted.from = r.first()
			c.omitted.since = r.time()
		}
		c.omitted.count++
		return true
	})
	c.runs = slices.Clone(c.runs)
	c.omitAt = len(c.runs) + max(omitEvery, len(c.runs)/2)
	return nil
}

// mayDropOmitted reports whether the policy may drop the oldest omitted run of a chain.
func (p Policy) mayDropOmitted(c *chain, now time.Time) bool {
	if c.tail || c.omitted.count == 0 {
		return false
	}
	later := c.omitted.count
	for _, r := range slices.Backward(c.runs) {
		if c.omitted.precedes(r) {
			break
		}
		if r.started && !r.quiet {
			later++
		}
	}
	tooMany := p.Runs > 0 && later > p.Runs
	tooOld := p.Age > 0 && now.Sub(c.omitted.since) > p.Age
	return tooMany || tooOld || c.omitted.from <= p.through
}

// reread is a chain whose oldest omitted runs are being read again.
type reread struct {
	*chain
	// done has the runs that have been read, and partial the one that is being read.
	done    []*run
	partial *run
}

// add takes the chain's next event, and reports whether it completes an omitted run.
func (r *reread) add(entry store.Entry) bool {
	isHeld := func(held *run) bool { return held.id == entry.Run }
	if entry.Stage == store.Start && entry.Sequence >= r.omitted.from && !slices.ContainsFunc(r.runs, isHeld) {
		r.partial = newRun(entry)
	}
	if r.partial == nil || r.partial.id != entry.Run {
		return false
	}
	r.partial.add(entry)
	if !entry.Ended() {
		return false
	}
	r.omitted.count--
	r.omitted.from = entry.Sequence + 1
	r.omitted.since = entry.Time
	r.done = append(r.done, r.partial)
	r.partial = nil
	return true
}

// finish gives the chain its runs. All events before the sequence next have been read.
func (r *reread) finish(next uint64) {
	if r.partial != nil {
		next = r.partial.first()
	}
	r.omitted.from = max(r.omitted.from, next)
	r.runs = append(r.runs, r.done...)
	slices.SortFunc(r.runs, func(a, b *run) int { return cmp.Compare(a.first(), b.first()) })
}

// rereadBatch gives the chains a batch of the omitted runs that the policy may drop. It reads all chains
// together, since a pack has the events of all.
func (k *Keeper) rereadBatch(ctx context.Context, chains []*chain, now time.Time) error {
	wanting := map[bus.Key]*reread{}
	for _, c := range chains {
		if !c.isStuck && k.Policy.mayDropOmitted(c, now) {
			wanting[c.object] = &reread{chain: c}
		}
	}
	next := firstWanted(wanting)
	defer func() {
		for r := range maps.Values(wanting) {
			r.finish(next)
		}
	}()
	for room := cmp.Or(k.Batch, defaultBatch); room > 0 && len(wanting) > 0; {
		entry, err := k.Engine.Log.From(ctx, next)
		if err != nil {
			return err
		}
		if entry.Sequence == 0 || entry.Sequence > k.lastRead {
			return errOutdated
		}
		next = entry.Sequence + 1
		r := wanting[entry.Object]
		if r == nil || k.isDropped(entry) || !r.add(entry) {
			continue
		}
		room--
		if !k.Policy.mayDropOmitted(r.chain, now) {
			r.finish(next)
			delete(wanting, entry.Object)
			next = max(next, firstWanted(wanting))
		}
	}
	return nil
}

func firstWanted(wanting map[bus.Key]*reread) uint64 {
	first := uint64(math.MaxUint64)
	for _, r := range wanting {
		first = min(first, r.omitted.from)
	}
	return first
}
