package history

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/store"
)

// Running is what one owner had in the cluster at some moment.
type Running struct {
	Owner bus.Key
	// Run is the last that was applied in full. It is nil if the log has lost that run, or later ones from before that moment.
	Run      *provenance.Run
	Revision string
	// Partial is the id of a later run that has failed after it wrote some objects, if there is one.
	Partial string
}

// RunningAt returns what the owners that the query selects had applied by a moment. It leaves out
// those that were deleted by then, or had yet to apply.
func (h *History) RunningAt(ctx context.Context, q Query, moment time.Time) (all []Running, err error) {
	counts, err := h.stream.Count(ctx, q.OwnerFilter(), string(stages.Apply))
	if err != nil {
		return nil, err
	}
	owners := slices.SortedFunc(maps.Keys(counts), func(a, b bus.Key) int {
		return cmp.Or(cmp.Compare(a.Cluster, b.Cluster), cmp.Compare(a.String(), b.String()))
	})
	for _, owner := range owners {
		if isRepair(owner) || !q.MatchesOwner(owner) {
			continue
		}
		running, err := h.runningAt(ctx, q, owner, moment)
		if err != nil {
			return nil, err
		}
		if running != nil {
			all = append(all, *running)
		}
	}
	return all, nil
}

func (h *History) runningAt(ctx context.Context, q Query, owner bus.Key, moment time.Time) (*Running, error) {
	_, last, err := h.stream.Age(ctx)
	if err != nil {
		return nil, err
	}
	running := &Running{Owner: owner}
	applies := h.events(ctx, bus.Subject(owner, string(stages.Apply), ""), 1, last+1)
	for entry, err := range newestFirst([]stretch[store.Entry]{applies}, Query{Until: moment}) {
		switch {
		case err != nil:
			return nil, err
		case entry.Time.After(moment):
		case entry.Outcome != store.Succeeded:
			outcome, err := h.outcomeOf(ctx, entry)
			if err == nil && outcome.wrote() {
				running.Partial = cmp.Or(running.Partial, entry.Run)
			}
		case !isFullApply(entry): // the owner was deleted
			return nil, nil
		default:
			run, err := h.read(ctx, entry)
			if err != nil || !q.matchesTarget(owner, run.target()) {
				return nil, err
			}
			gap, err := h.gapAfter(ctx, entry, func(start store.Entry) bool { return start.Time.After(moment) })
			if gap == nil {
				running.Run = run.Run
				running.Revision = entry.Revision
			}
			return running, err
		}
	}
	oldest, err := h.event(ctx, starts(owner), 1)
	hadDroppedRuns := oldest.Previous != "" || oldest.Gap != nil
	mayHaveApplied := hadDroppedRuns || running.Partial != ""
	if err != nil || !mayHaveApplied {
		return nil, err
	}
	return running, nil
}

// gapAfter returns the first gap that an owner's runs after an event have recorded, or nil. It looks no further than the first run that isLast.
func (h *History) gapAfter(ctx context.Context, after store.Entry, isLast func(start store.Entry) bool) (*store.Gap, error) {
	for {
		start, err := h.event(ctx, starts(after.Object), after.Sequence+1)
		if err != nil || start.Sequence == 0 || start.Gap != nil || isLast(start) {
			return start.Gap, err
		}
		after = start
	}
}
