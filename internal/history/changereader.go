package history

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"strings"

	"github.com/fluxcd/pkg/ssa"
	"k8s.io/utils/lru"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/internal/provenance/diff"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/commits"
	"github.com/sluice-gitops/sluice/store"
)

// changeReader turns the rows of one query into changes.
type changeReader struct {
	*History
	query Query
	runs  *lru.Cache
	// context is that of the run of the last change.
	context runContext
}

// runContext is what all changes of one run share.
type runContext struct {
	run      *record
	requests []store.Request
	undone   stages.Undone
	// gap is set if the log has lost runs since the last that was applied before this one.
	gap *store.Gap
	// tracers compare each applied render with the one before it, from the run backwards, as far as they were needed.
	tracers []*commitTracer
}

// change returns nil for a row that the query does not select.
func (r *changeReader) change(ctx context.Context, row store.Row[posting]) (*Change, error) {
	p := row.Value
	run, err := r.run(ctx, p.Owner, p.Run)
	if err == nil && run == nil && p.Lasts {
		p, run, err = r.carryOver(ctx, row)
	}
	onlyRendered := r.query.Applied && !p.Applied
	if err != nil || run == nil || onlyRendered || !r.selectsRun(run) {
		return nil, err
	}
	change := &Change{Run: run.last.Run, Owner: p.Owner, Revision: run.last.Revision, Target: run.target(), Time: run.last.Time, Object: p.Shown, Applied: p.Applied}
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
	if err := r.loadContext(ctx, run); err != nil {
		return nil, err
	}
	if change.Action == diff.Orphan && p.Did == "" && r.context.gap != nil {
		change.Action = Gone
	}
	selected := r.explain(change, p, was)
	if err := r.addCommits(ctx, change, p); err != nil {
		return nil, err
	}
	if err := run.Err(); err != nil || !selected || !r.hasRevision(change) {
		return nil, err
	}
	return change, nil
}

func (r *changeReader) selectsRun(run *record) bool {
	hasOutcome := !r.query.Failed || run.last.Outcome == store.Failed
	return hasOutcome && r.query.matchesTime(run.last.Time) && r.query.matchesTarget(run.last.Object, run.target())
}

// hasRevision reports whether the query names the revision of a change, or the commit that made it.
func (r *changeReader) hasRevision(change *Change) bool {
	if r.query.MatchesRevision(change.Revision, change.Time) {
		return true
	}
	hash := hashIn(r.query.Revision)
	isNamed := func(commit commits.Commit) bool { return hash != "" && strings.HasPrefix(commit.Hash, hash) }
	byIt := func(field diff.FieldChange) bool { return slices.ContainsFunc(field.Commits, isNamed) }
	change.Fields = slices.DeleteFunc(change.Fields, func(field diff.FieldChange) bool { return !byIt(field) })
	return len(change.Fields) > 0 || slices.ContainsFunc(change.Commits, isNamed)
}

// explain adds the fields and the people to a change. It reports false if nothing is in focus.
func (r *changeReader) explain(change *Change, p posting, was *provenance.Object) (inFocus bool) {
	run := r.context.run
	is := run.objects[p.Object]
	change.Gap = r.context.gap
	change.Requests = slices.DeleteFunc(slices.Clone(r.context.requests), func(request store.Request) bool {
		isOfOthers := !slices.Contains(request.Objects, change.Object) && !slices.Contains(request.Objects, withoutNamespace(change.Object))
		return request.Action == api.ApproveDeletionsAction && isOfOthers && len(request.Objects) < api.MaxRequestObjects
	})
	change.Attribution, inFocus = diff.Attribute(run.Run, was, is, r.query.Focus)
	switch {
	case change.Action == Repair && ssa.Action(p.Did) == ssa.CreatedAction:
		change.Cause = "it had been deleted"
	case change.Action == Repair:
		edit, found := r.context.undone[p.Object.Name]
		if !found {
			edit = r.context.undone[withoutNamespace(p.Object.Name)]
		}
		change.Fields = diff.Undone(is, edit, r.query.Focus)
		return inFocus || len(change.Fields) > 0
	}
	return inFocus
}

func (r *changeReader) loadContext(ctx context.Context, run *record) error {
	if r.context.run == run {
		return nil
	}
	events, eventsErr := r.log.Run(ctx, run.last.Run)
	undone, undoneErr := optional(ctx, stages.UndoneSlot, run.payloads)
	if errors.Is(eventsErr, store.ErrNoRun) { // retention is dropping the run now
		eventsErr = nil
	}
	r.context = runContext{run: run, requests: events.Requests(), undone: undone}
	before, beforeErr := r.appliedBefore(ctx, run)
	if err := errors.Join(eventsErr, undoneErr, beforeErr); err != nil || before == nil {
		return err
	}
	gap, err := r.gapAfter(ctx, before.last, func(start store.Entry) bool { return start.Sequence >= startOf(run.last) })
	if err != nil {
		return err
	}
	r.context.gap = gap
	if stages.SpecSlot.Equal(before.payloads, run.payloads) { // the run before has applied the edit
		r.context.requests = slices.DeleteFunc(r.context.requests, func(request store.Request) bool { return request.Action == api.EditSpecAction })
	}
	tracer, err := r.newCommitTracer(ctx, before, run)
	r.context.tracers = []*commitTracer{tracer}
	return err
}

// appliedBefore returns the last run that was applied in full before this one, or nil.
func (r *changeReader) appliedBefore(ctx context.Context, run *record) (*record, error) {
	applied, err := r.LastApply(ctx, run.last.Object, startOf(run.last))
	if err != nil || applied.Sequence == 0 {
		return nil, err
	}
	before, err := r.run(ctx, run.last.Object, startOf(applied))
	if store.Lost(err) {
		return nil, nil
	}
	return before, err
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
