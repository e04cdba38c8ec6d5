package history

import (
	"context"
	"math"
	"slices"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/store"
)

// span is a part of the history of the owners that match a key.
type span struct {
	owner     bus.Key
	from, end mark
}

// mark is one moment, as a sequence of the log and one of the index.
type mark struct{ run, row uint64 }

func endless() mark { return mark{math.MaxUint64, math.MaxUint64} }

// readsPerSpan is about how many reads the bisection for a span's newest run takes.
const readsPerSpan = 10

// spans returns where the query's runs can be. A reader who may see few of them gets a span
// for each owner, since one span for all would have most of the log read for nothing.
func (h *History) spans(ctx context.Context, q Query) ([]span, error) {
	if q.Revision != "" {
		return h.revisionSpans(ctx, q)
	}
	whole := []span{{owner: q.OwnerFilter(), end: endless()}}
	if q.Allows == nil {
		return whole, nil
	}
	counts, err := h.stream.Count(ctx, q.OwnerFilter(), store.Start)
	if err != nil {
		return nil, err
	}
	var each []span
	var matching, wasted int
	for owner, runs := range counts {
		if q.MatchesOwner(owner) {
			each = append(each, span{owner: owner, end: endless()})
			matching += int(runs)
		} else {
			wasted += int(runs)
		}
	}
	if q.full(matching) { // the reading stops early
		wasted = wasted * q.Limit / matching
	}
	if wasted > len(each)*readsPerSpan {
		return each, nil
	}
	return whole, nil
}

func (h *History) revisionSpans(ctx context.Context, q Query) (spans []span, err error) {
	if err := h.CatchUp(ctx); err != nil {
		return nil, err
	}
	for _, term := range termsFor(q.Revision) {
		open := map[bus.Key]int{}
		for row, err := range h.rows(ctx, h.subject(revisions, term, q.OwnerFilter(), none)) {
			if err != nil {
				return nil, err
			}
			owner := row.Value.Owner
			here := mark{row.Value.Run, row.Sequence}
			if i, found := open[owner]; row.Value.Lasts && q.MatchesOwner(owner) {
				open[owner] = len(spans)
				spans = append(spans, span{owner, here, endless()})
			} else if found {
				spans[i].end = here
			}
		}
		for row, err := range h.mergedRows(ctx, term) {
			if err != nil {
				return nil, err
			}
			spans = append(spans, slices.DeleteFunc(row.Value, func(s span) bool { return !q.MatchesOwner(s.owner) })...)
		}
	}
	return spans, nil
}
