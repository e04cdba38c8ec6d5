package history

import (
	"context"
	"slices"
	"strings"
	"time"

	"k8s.io/utils/lru"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/internal/provenance/diff"
	"github.com/sluice-gitops/sluice/stages/kit/redact"
	"github.com/sluice-gitops/sluice/store"
)

// The actions that only a history has.
const (
	// Present means that the object was there in the oldest kept run, and its earlier history is gone.
	Present diff.Action = "present"
	// Gone means that the object left the inventory during a gap, so the log cannot tell whether it was deleted.
	Gone diff.Action = "gone"
	// Skip and CreateIfAbsent are for an object that differs, and has a marker against its apply. Only [History.Suspects] gives them.
	Skip           diff.Action = "skip"
	CreateIfAbsent diff.Action = "create if absent"
	// Repair means that a drifted object was applied again.
	Repair diff.Action = "repair"
	// LivePatch means that the live patches of an object changed, and Release that they were reverted.
	LivePatch diff.Action = "patch"
	Release   diff.Action = "release"
)

// cachedRuns is how many loaded runs a query keeps, since many changes are of the same runs.
const cachedRuns = 8

// Change is what one run did to one object, against the version that was last applied. Secrets are masked.
type Change struct {
	Run      string  `json:"run"`
	Owner    bus.Key `json:"owner"`
	Revision string  `json:"revision,omitempty"`
	// Target is as in the run's first event.
	Target string `json:"target,omitempty"`
	// Gap is set if the log has lost runs before this one, which may have made the change.
	Gap *store.Gap `json:"gap,omitempty"`
	// Requests are what people have asked of the run.
	Requests []store.Request `json:"requests,omitempty"`
	// Time is when the run ended.
	Time   time.Time   `json:"time"`
	Object string      `json:"object"`
	Action diff.Action `json:"action"`
	// Applied is false for a change that was only rendered.
	Applied bool `json:"applied"`
	diff.Attribution
}

// Changes returns the selected changes of the runs that ended in the window, oldest first.
func (h *History) Changes(ctx context.Context, q Query, w Window) (changes []Change, err error) {
	if q.Run != "" {
		q, w, err = h.narrowToRun(ctx, q)
		if err != nil {
			return nil, err
		}
	}
	stretches, err := h.postings(ctx, q)
	if err != nil {
		return nil, err
	}
	reader := &changeReader{History: h, query: q, runs: lru.New(cachedRuns)}
	for row, err := range newestFirst(stretches, q) {
		if err != nil {
			return nil, err
		}
		if row.Value.Event <= w.After {
			break
		}
		named := q.MatchesObject(row.Value.Object.Name) || q.MatchesObject(row.Value.Shown)
		if row.Value.Event > w.Through || !named || !q.MatchesOwner(row.Value.Owner) {
			continue
		}
		change, err := reader.change(ctx, row)
		if err != nil {
			return nil, err
		}
		if change != nil {
			changes = append(changes, *change)
			if q.full(len(changes)) {
				break
			}
		}
	}
	slices.Reverse(changes)
	slices.SortStableFunc(changes, func(a, b Change) int { return a.Time.Compare(b.Time) }) // a Present change is newer than its row
	return changes, nil
}

func (h *History) narrowToRun(ctx context.Context, q Query) (Query, Window, error) {
	run, err := h.log.Run(ctx, q.Run)
	if err != nil {
		return q, Window{}, err
	}
	q.Owner = run.First().Object
	q.Since = run.Last().Time
	q.Until = run.Last().Time.Add(time.Nanosecond)
	return q, Window{After: run.First().Sequence, Through: run.Last().Sequence}, nil
}

// MatchesObject reports whether the query asks for the changes of object.
func (q Query) MatchesObject(object string) bool {
	return q.Object == "" || strings.EqualFold(q.Object, object) || strings.EqualFold(q.Object, withoutNamespace(object))
}

// postings returns the parts of the index that can hold the query's changes.
func (h *History) postings(ctx context.Context, q Query) (stretches []stretch[store.Row[posting]], err error) {
	if err := h.CatchUp(ctx); err != nil {
		return nil, err
	}
	spans, err := h.spans(ctx, q)
	if err != nil {
		return nil, err
	}
	newest, err := h.index.Last(ctx, ">")
	if err != nil {
		return nil, err
	}
	from := objects
	term := ""
	if q.Object != "" && !strings.Contains(q.Object, redact.Mask) { // the index has only unmasked names
		term = objectTerm(q.Object)
	} else if q.File != "" {
		from = patches
		term = q.File
	}
	for _, span := range spans {
		filter := h.subject(from, term, span.owner, "")
		next := func(from uint64) (placed[store.Row[posting]], error) {
			row, err := store.NextRow[posting](ctx, h.index, filter, from)
			return placed[store.Row[posting]]{row, row.Sequence, row.Value.Time}, err
		}
		stretches = append(stretches, stretch[store.Row[posting]]{next, span.from.row, min(span.end.row, newest.Sequence+1)})
	}
	return stretches, nil
}
