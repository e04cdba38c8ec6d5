package history

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/fluxcd/pkg/ssa"
	"k8s.io/utils/lru"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/internal/provenance/diff"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/redact"
	"github.com/sluice-gitops/sluice/store"
)

// The actions that only a history has.
const (
	// Present means that the object was there in the oldest kept run, and its earlier history is gone.
	Present diff.Action = "present"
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

// changeReader turns the rows of one query into changes.
type changeReader struct {
	*History
	query Query
	runs  *lru.Cache
}

// change returns nil for a row that the query does not select.
func (r *changeReader) change(ctx context.Context, row store.Row[posting]) (*Change, error) {
	p := row.Value
	run, err := r.run(ctx, p.Owner, p.Run)
	if err == nil && run == nil && p.Lasts {
		p, run, err = r.carryOver(ctx, row)
	}
	onlyRendered := r.query.Applied && !p.Applied
	if err != nil || run == nil || onlyRendered || !r.query.MatchesRevision(run.last.Revision, run.last.Time) {
		return nil, err
	}
	change := &Change{Run: run.last.Run, Owner: p.Owner, Revision: run.last.Revision, Time: run.last.Time, Object: p.Shown, Applied: p.Applied}
	var was *provenance.Object
	base, err := r.firstWith(ctx, p, p.Base, p.Run)
	if err != nil {
		return nil, err
	}
	if isRepair(p.Owner) {
		base = run
	}
	if base != nil {
		was = base.objects[p.Object]
	}
	change.Action = p.action(was != nil)
	onlyPresent := r.query.Applied && change.Action == Present && !writes(ssa.Action(p.Did))
	if change.Action == "" || onlyPresent {
		return nil, nil
	}
	if object := cmp.Or(run.objects[p.Object], was); object != nil && !r.query.Visible.Passes(object) {
		return nil, nil
	}
	var selected bool
	change.Attribution, selected = diff.Attribute(run.Run, was, run.objects[p.Object], r.query.Focus)
	if err := run.Err(); err != nil || !selected {
		return nil, err
	}
	return change, nil
}

// action names the row's change, given whether a kept run has its base. It is empty if there is none.
func (p posting) action(hasBase bool) diff.Action {
	did := ssa.Action(p.Did)
	same := p.Version.Hash == p.Base.Hash
	firstRender := !p.Applied && p.Base.Hash == ""
	switch {
	case same && writes(did) && hasBase:
		return Repair
	case same && !writes(did) && did != ssa.DeletedAction:
		return "" // a render that was never applied is reverted
	case p.Object.Live && p.Version.Hash == "":
		return Release
	case p.Object.Live:
		return LivePatch
	case p.Version.Hash == "" && p.Applied && did != ssa.DeletedAction:
		return diff.Orphan
	case p.Version.Hash == "":
		return diff.Prune
	case hasBase:
		return diff.Update
	case did == ssa.CreatedAction || firstRender:
		return diff.Create
	}
	return Present
}

// carryOver moves the row of a dropped run to the oldest kept run that has the same version of the object.
func (r *changeReader) carryOver(ctx context.Context, row store.Row[posting]) (posting, *record, error) {
	p := row.Value
	next, err := store.NextRow[posting](ctx, r.index, row.Subject, row.Sequence+1)
	if err != nil {
		return p, nil, err
	}
	run, err := r.firstWith(ctx, p, p.inCluster(), cmp.Or(next.Value.Run, math.MaxUint64))
	if run != nil && startOf(run.last) < p.Run {
		return p, nil, nil // an earlier row stands for that run
	}
	p.Version = p.inCluster()
	p.Base = version{}
	p.Applied = true
	p.Did = ""
	return p, run, err
}

// firstWith returns the oldest kept run that applied a version of the row's object, if that started before end.
func (r *changeReader) firstWith(ctx context.Context, p posting, v version, end uint64) (*record, error) {
	if v.Hash == "" {
		return nil, nil
	}
	applied, err := r.event(ctx, bus.Subject(p.Owner, string(stages.Apply), ""), v.Run)
	if err != nil || applied.Sequence == 0 || startOf(applied) >= end {
		return nil, err
	}
	run, err := r.run(ctx, p.Owner, startOf(applied))
	if err != nil || run == nil || run.hash(p.Object) != v.Hash {
		return nil, err
	}
	return run, nil
}

// run returns the ended run that started at a sequence, or nil if it has been dropped.
func (r *changeReader) run(ctx context.Context, owner bus.Key, start uint64) (*record, error) {
	if cached, found := r.runs.Get(start); found {
		run, _ := cached.(*record)
		return run, nil
	}
	last, err := r.event(ctx, ends(owner), start)
	if err != nil || startOf(last) != start {
		return nil, err
	}
	run, err := r.read(ctx, last)
	if errors.Is(err, store.ErrNoPayload) {
		if _, gone := r.log.Run(ctx, last.Run); errors.Is(gone, store.ErrNoRun) {
			return nil, nil // retention is dropping the run now
		}
	}
	if err == nil {
		r.runs.Add(start, run)
	}
	return run, err
}
