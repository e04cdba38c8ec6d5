package preview

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"sync/atomic"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/engine"
	"github.com/sluice-gitops/sluice/internal/buildfiles"
	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/store"
)

// Batch is renders that share their fetches and their results, such as those of all clusters at
// two revisions. No file may change while it is in use. It is safe for concurrent use.
type Batch struct {
	previewer *Previewer

	mu      sync.Mutex
	fetches map[string]fetch
	// renders has the last event of each render that another may reuse, by [reuseKey].
	renders map[string]store.Entry
	// indexes has the index of each tree, by digest.
	indexes map[string]*buildfiles.Index

	// These hold what has been worked out of a file or a build, for [once].
	mentions, pointers, remotes sync.Map
	remoteRuns                  atomic.Int64
}

// NewBatch returns an empty batch.
func (p *Previewer) NewBatch() *Batch {
	return &Batch{
		previewer: p, fetches: map[string]fetch{}, renders: map[string]store.Entry{},
		indexes: map[string]*buildfiles.Index{},
	}
}

func (b *Batch) newWalk(options Options) *walk {
	return &walk{Options: options, Batch: b, results: map[bus.Key]*result{}, clusters: clusterNames{}, copies: map[string]map[string]stages.Position{}}
}

// Render is [Previewer.Render].
func (b *Batch) Render(ctx context.Context, options Options) ([]*provenance.Run, error) {
	w := b.newWalk(options)
	// A run can render the source or the variables of another, or of itself.
	// So render in rounds, until no inputs change.
	for {
		nodes := w.discover()
		due := w.due(nodes)
		if len(due) == 0 {
			return w.runs(nodes), nil
		}
		if err := w.renderAll(ctx, due, len(nodes)); err != nil {
			return nil, err
		}
	}
}

// runOrReuse returns the last event of the plan's run. That is an earlier run's, with the plan's tree,
// if the two have the same inputs and none of the files that the earlier one read has changed.
func (b *Batch) runOrReuse(ctx context.Context, plan engine.Plan, tree string) (store.Entry, error) {
	key := reuseKey(plan)
	b.mu.Lock()
	earlier, found := b.renders[key]
	b.mu.Unlock()
	if found {
		unchanged, err := readsAreUnchanged(ctx, b.previewer.engine.Payloads(earlier), tree)
		if unchanged || err != nil {
			earlier.Payloads = maps.Clone(earlier.Payloads)
			earlier.Payloads[string(stages.TreeSlot)] = tree
			return earlier, err
		}
	}
	last, err := b.previewer.run(ctx, plan)
	if err == nil && last.Outcome == store.Succeeded {
		b.mu.Lock()
		b.renders[key] = last
		b.mu.Unlock()
	}
	return last, err
}

// reuseKey covers all inputs of a plan but its files.
func reuseKey(plan engine.Plan) string {
	inputs := plan.Inputs
	return fmt.Sprintf("%q", []any{
		plan.Object.Kind, plan.Object.Namespace, plan.Object.Name, plan.Route, stages.SpecSlot.Digest(inputs), stages.OriginsSlot.Digest(inputs),
		stages.VariablesSlot.Digest(inputs), stages.ValuesSlot.Digest(inputs), stages.StandInsSlot.Digest(inputs),
	})
}

func readsAreUnchanged(ctx context.Context, earlier *stages.Payloads, tree string) (bool, error) {
	switch {
	case stages.TreeSlot.Digest(earlier) == tree:
		return true, nil
	case !stages.ReadsSlot.IsSet(earlier) || stages.ValuesSlot.IsSet(earlier): // a chart reads all its files
		return false, nil
	}
	reads, err := stages.ReadsSlot.Get(ctx, earlier)
	if err != nil {
		return false, err
	}
	before, beforeErr := stages.GetTree(ctx, earlier.Content, stages.TreeSlot.Digest(earlier))
	after, afterErr := stages.GetTree(ctx, earlier.Content, tree)
	return reads.Unchanged(before, after), errors.Join(beforeErr, afterErr)
}
