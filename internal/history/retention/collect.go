package retention

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/engine"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/store"
)

const defaultSettle = engine.AppendWindow * 3 / 2

// Collected is the outcome of a collection.
type Collected struct {
	// Payloads is how many payloads were dropped.
	Payloads int
	// Lost has the digests of unreadable payloads, such as trees, that kept runs need and that name other payloads.
	Lost []string
}

// Collect reads the whole log, and drops the payloads that no event needs.
// Any process may append to the log meanwhile.
func (k *Keeper) Collect(ctx context.Context) (Collected, error) {
	held, err := k.Engine.Content.List(ctx)
	if err != nil {
		return Collected{}, err
	}
	marks := &marker{Keeper: k, content: &lossTolerant{Content: k.Engine.Content}}
	if err := marks.catchUp(ctx); err != nil {
		return Collected{}, err
	}
	unneeded := slices.DeleteFunc(held, func(payload store.Held) bool { return marks.needs.Has(payload.Digest) })
	collected := Collected{Lost: marks.content.lost}
	if k.DryRun {
		collected.Payloads = len(unneeded)
		return collected, nil
	}
	for batch := range slices.Chunk(unneeded, store.MaxSweep) {
		dropped, err := k.Engine.Content.Collect(ctx, batch, marks.recheck)
		collected.Payloads += dropped
		if err != nil {
			return collected, err
		}
	}
	return collected, k.Engine.Content.DropOrphans(ctx, time.Now())
}

// marker gathers what the log's events need.
type marker struct {
	*Keeper
	content *lossTolerant
	needs   engine.Needs
	marked  uint64
}

// catchUp reads up to the log's current end, so that busy writers cannot keep it going.
func (m *marker) catchUp(ctx context.Context) error {
	extent, err := m.Engine.Bus.Extent(ctx)
	if err != nil {
		return err
	}
	for entry, err := range m.Engine.Log.Events(ctx, bus.Key{}, m.marked+1) {
		// A full store needs the room of a dropped run's payloads to write the run's pack again.
		_, isDropped := m.undropped[entry.Sequence]
		if err == nil && !isDropped && !m.dryRunDropped[entry.Run] {
			err = m.needs.Add(ctx, stages.NewPayloads(m.content, entry.Payloads))
		}
		if err != nil {
			return err
		}
		m.marked = entry.Sequence
		if m.marked >= extent.Last {
			return nil
		}
	}
	return m.Engine.Bus.CheckEnd(ctx, m.marked+1)
}

// recheck waits for appends that missed the sweep's notice, and then reports which payloads are needed.
func (m *marker) recheck(ctx context.Context) (func(digest string) bool, error) {
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-time.After(cmp.Or(m.Settle, defaultSettle)):
	}
	return m.needs.Has, m.catchUp(ctx)
}

// lossTolerant treats a lost payload as empty, since otherwise one loss would stop all collection.
// That is safe, because a run that stores a lost tree again also stores its files.
type lossTolerant struct {
	stages.Content
	lost []string
}

func (c *lossTolerant) Get(ctx context.Context, digest string) ([]byte, error) {
	value, err := c.Content.Get(ctx, digest)
	if store.Lost(err) {
		c.lost = append(c.lost, digest)
		return []byte("null"), nil
	}
	return value, err
}
