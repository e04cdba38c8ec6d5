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
	// Payloads is how many were dropped.
	Payloads int
	// Lost has the digests of trees and the like that kept runs need, and that cannot be read.
	Lost []string
}

// Collect reads the whole log, and drops the payloads that none of it needs.
// Others may run and append meanwhile, in any process.
func (k *Keeper) Collect(ctx context.Context) (Collected, error) {
	held, err := k.Engine.Content.List(ctx)
	if err != nil {
		return Collected{}, err
	}
	marks := &marker{Keeper: k, content: &forgiving{Content: k.Engine.Content}}
	if err := marks.catchUp(ctx); err != nil {
		return Collected{}, err
	}
	unneeded := slices.DeleteFunc(held, func(one store.Held) bool { return marks.needs.Has(one.Digest) })
	collected := Collected{Lost: marks.content.lost}
	if k.DryRun {
		collected.Payloads = len(unneeded)
		return collected, nil
	}
	for batch := range slices.Chunk(unneeded, store.MaxSweep) {
		dropped, err := k.Engine.Content.Collect(ctx, batch, marks.appeal)
		if collected.Payloads += dropped; err != nil {
			return collected, err
		}
	}
	return collected, k.Engine.Content.DropOrphans(ctx, time.Now())
}

// marker gathers what the log's events need.
type marker struct {
	*Keeper
	content *forgiving
	needs   engine.Needs
	marked  uint64
}

// catchUp reads up to the log's end as it is now, so that busy writers cannot keep it going.
func (m *marker) catchUp(ctx context.Context) error {
	extent, err := m.Engine.Bus.Extent(ctx)
	if err != nil {
		return err
	}
	for entry, err := range m.Engine.Log.Events(ctx, bus.Key{}, m.marked+1) {
		if err == nil && !m.pretended[entry.Run] {
			err = m.needs.Add(ctx, stages.NewPayloads(m.content, entry.Payloads))
		}
		if err != nil {
			return err
		}
		if m.marked = entry.Sequence; m.marked >= extent.Last {
			return nil
		}
	}
	return m.Engine.Bus.CheckEnd(ctx, m.marked+1)
}

func (m *marker) appeal(ctx context.Context) (func(digest string) bool, error) {
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-time.After(cmp.Or(m.Settle, defaultSettle)):
	}
	return m.needs.Has, m.catchUp(ctx)
}

// forgiving reads a lost payload as one that names no others, or one loss would
// stop all collection. Whoever stores a tree again stores its files too.
type forgiving struct {
	stages.Content
	lost []string
}

func (f *forgiving) Get(ctx context.Context, digest string) ([]byte, error) {
	value, err := f.Content.Get(ctx, digest)
	if store.Lost(err) {
		f.lost = append(f.lost, digest)
		return []byte("null"), nil
	}
	return value, err
}
