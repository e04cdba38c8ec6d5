package history

import (
	"context"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/commits"
	"github.com/sluice-gitops/sluice/store"
)

// commitLog returns the commits up to the revision of a run or of a source's fetch. It is empty if there is no record of them.
func (h *History) commitLog(ctx context.Context, entry store.Entry) (commits.Log, error) {
	payloads := h.payloads(entry)
	source, err := optional(ctx, stages.SourceSlot, payloads)
	if source.Artifact != nil {
		return h.readCommitLog(ctx, source.Artifact.Commits)
	}
	if err != nil {
		return commits.Log{}, err
	}
	details, err := optional(ctx, stages.SourceDetailsSlot, payloads)
	if err != nil {
		return commits.Log{}, err
	}
	return h.readCommitLog(ctx, details.Commits)
}

func (h *History) readCommitLog(ctx context.Context, digest string) (commits.Log, error) {
	log, err := stages.GetCommitLog(ctx, h.trees, digest)
	if store.Lost(err) {
		return commits.Log{}, nil
	}
	return log, err
}

// Commits returns the commits that a run has brought, newest first: those since the revision of its owner's run before.
// For an owner's first kept run, that is only the commit of its revision. A history without content knows none.
func (h *History) Commits(ctx context.Context, run store.Run) ([]commits.Commit, error) {
	if h.content == nil {
		return nil, nil
	}
	first := run.First()
	log, err := h.commitLog(ctx, run.Last())
	if err != nil || first.Payloads[string(stages.RollbackSlot)] != "" {
		return nil, err
	}
	for earlier, err := range newestFirst([]stretch[store.Entry]{h.events(ctx, ends(first.Object), 1, first.Sequence)}, Query{}) {
		if err != nil || earlier.Revision != "" {
			return log.Since(commits.HashOf(earlier.Revision)).Commits(), err
		}
	}
	all := log.Since("").Commits()
	return all[:min(len(all), 1)], nil
}

// CommitOf returns the commit that wrote a field of an object, which a run has rendered by the event last.
func (h *History) CommitOf(ctx context.Context, last store.Entry, object, pointer string) (_ commits.Commit, found bool, err error) {
	run, err := h.read(ctx, last)
	if err != nil {
		return commits.Commit{}, false, err
	}
	log, err := h.commitLog(ctx, last)
	for _, rendered := range run.Find(object) {
		if rendered.Final == nil || !rendered.Has(pointer) {
			continue
		}
		for _, place := range placesOf(rendered.AuthorOf(pointer)) {
			if commit, found := log.Since("").Blame(place.File, place.Line); found {
				return commit, true, nil
			}
		}
	}
	return commits.Commit{}, false, err
}
