package retention

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/engine"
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
	// A payload that is written from now on may belong to a stage that is still at work.
	held, err := k.Engine.Content.Snapshot(ctx)
	if err != nil {
		return Collected{}, err
	}
	m := &marker{Keeper: k, marks: newMarks(k.Engine.Content)}
	if err := m.catchUp(ctx); err != nil {
		return Collected{}, err
	}
	collected := Collected{Lost: m.marks.content.lost}
	var batch []store.Held
	for payload, err := range held {
		if err == nil && !m.marks.has(payload.Digest) {
			batch = append(batch, payload)
		}
		if err == nil && len(batch) == store.MaxSweep {
			err = m.sweep(ctx, batch, &collected)
			batch = nil
		}
		if err != nil {
			return collected, err
		}
	}
	if err := m.sweep(ctx, batch, &collected); err != nil || k.DryRun {
		return collected, err
	}
	return collected, k.Engine.Content.DropOrphans(ctx, time.Now())
}

// marker gathers what the log's events need.
type marker struct {
	*Keeper
	marks  *marks
	marked uint64
}

// sweep drops the payloads of a batch that are still unneeded.
func (m *marker) sweep(ctx context.Context, batch []store.Held, collected *Collected) error {
	// A full store drops some payloads with no recheck, so the marks must be fresh.
	if err := m.catchUp(ctx); err != nil {
		return err
	}
	batch = slices.DeleteFunc(batch, func(payload store.Held) bool { return m.marks.has(payload.Digest) })
	if m.DryRun || len(batch) == 0 {
		collected.Payloads += len(batch)
		return nil
	}
	dropped, err := m.Engine.Content.Collect(ctx, batch, m.recheck)
	collected.Payloads += dropped
	return err
}

// catchUp reads up to the log's current end, so that busy writers cannot keep it going.
func (m *marker) catchUp(ctx context.Context) error {
	extent, err := m.Engine.Bus.Extent(ctx)
	if err != nil {
		return err
	}
	for entry, err := range m.Engine.Log.Events(ctx, bus.Key{}, m.marked+1) {
		// A full store needs the room of a dropped run's payloads to write the run's pack again.
		if err == nil && !m.isDropped(entry) {
			err = m.marks.addEvent(ctx, entry)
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
	return m.marks.has, m.catchUp(ctx)
}
