package history

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/store"
)

// AppliedBefore returns the id of the last run of the same owner that was applied in full before the run id.
func (h *History) AppliedBefore(ctx context.Context, id string) (string, error) {
	run, err := h.log.Run(ctx, id)
	if err != nil {
		return "", err
	}
	first := run.First()
	applied, err := h.LastApply(ctx, first.Object, first.Sequence)
	if err == nil && applied.Sequence == 0 {
		err = NoRenderError{fmt.Errorf("no kept run of %s was applied before %s", first.Object, first.Run)}
	}
	return applied.Run, err
}

// LastApply returns the last event before the sequence end with which an owner has applied a render in full, or the zero Entry.
func (h *History) LastApply(ctx context.Context, owner bus.Key, end uint64) (store.Entry, error) {
	applies := h.events(ctx, bus.Subject(owner, string(stages.Apply), ""), 1, end)
	for entry, err := range newestFirst([]stretch[store.Entry]{applies}, Query{}) {
		if err != nil || isFullApply(entry) {
			return entry, err
		}
	}
	return store.Entry{}, nil
}

func isFullApply(entry store.Entry) bool {
	return entry.Outcome == store.Succeeded && entry.Payloads[string(stages.ObjectsSlot)] != ""
}

// RendersSinceApply returns an event for each of an owner's renders since the last full apply of its source, that one included.
// The renders of the source come first, and then those of rollbacks. Each of the two is newest first.
func (h *History) RendersSinceApply(ctx context.Context, owner bus.Key) ([]store.Entry, error) {
	applied, err := h.LastApply(ctx, owner, math.MaxInt64)
	for err == nil && isRollback(applied) {
		applied, err = h.LastApply(ctx, owner, applied.Sequence)
	}
	if err != nil {
		return nil, err
	}
	var ofSource, ofRollbacks []store.Entry
	renders := h.events(ctx, bus.Subject(owner, "", string(stages.Gate)), max(startOf(applied), 1), math.MaxInt64)
	for entry, err := range newestFirst([]stretch[store.Entry]{renders}, Query{}) {
		switch {
		case err != nil:
			return nil, err
		case isRollback(entry):
			ofRollbacks = append(ofRollbacks, entry)
		default:
			ofSource = append(ofSource, entry)
		}
	}
	isRetry := func(a, b store.Entry) bool {
		return a.Payloads[string(stages.ObjectsSlot)] == b.Payloads[string(stages.ObjectsSlot)]
	}
	return slices.CompactFunc(slices.Concat(ofSource, ofRollbacks), isRetry), nil
}

func isRollback(entry store.Entry) bool { return entry.Payloads[string(stages.RollbackSlot)] != "" }

// RunsInCluster returns the runs of a Kustomization or HelmRelease whose objects may be in the cluster:
// the last that was applied in full, those that tried to apply since, and the newest. It returns none if the log has
// no full apply, since the cluster may then hold the objects of a run that is lost.
func (h *History) RunsInCluster(ctx context.Context, owner bus.Key) (runs []*provenance.Run, err error) {
	head, err := h.log.Head(ctx, owner)
	if err != nil {
		return nil, err
	}
	entries := []store.Entry{head}
	applies := h.events(ctx, bus.Subject(owner, string(stages.Apply), ""), 1, head.Sequence+1)
	for entry, err := range newestFirst([]stretch[store.Entry]{applies}, Query{}) {
		if err != nil {
			return nil, err
		}
		entries = append(entries, entry)
		if entry.Outcome == store.Succeeded {
			break
		}
	}
	if last := entries[len(entries)-1]; len(entries) == 1 || last.Outcome != store.Succeeded {
		return nil, nil
	}
	seen := map[string]bool{"": true}
	for _, entry := range entries {
		if objects := entry.Payloads[string(stages.ObjectsSlot)]; !seen[objects] {
			run, err := h.read(ctx, entry)
			if err != nil {
				return nil, err
			}
			seen[objects] = true
			runs = append(runs, run.Run)
		}
	}
	return runs, nil
}
