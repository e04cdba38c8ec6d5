package history

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/fluxcd/pkg/ssa"

	"github.com/sluice-gitops/sluice/store"
)

func (i item) String() string { return fmt.Sprint(i.Name, " ", i.Group, " ", i.Live) }

// objectTerm leaves out the namespace, since a query may omit it.
func objectTerm(name string) string { return strings.ToLower(withoutNamespace(name)) }

// indexObjects posts a row for each object that a run changed. last is the final event of the run.
func (h *History) indexObjects(ctx context.Context, last store.Entry, known *head) (changed bool, err error) {
	outcome, err := h.outcomeOf(ctx, last)
	if err != nil || outcome.rendered == "" {
		return false, err
	}
	if isRepair(last.Object) {
		return h.indexRepair(ctx, last, outcome)
	}
	if outcome.rendered == known.Rendered && outcome.reached() == known.Reached && !outcome.wrote() {
		return false, nil
	}
	run, err := h.read(ctx, last)
	if err != nil {
		return false, err
	}
	before, err := h.objectsOf(ctx, run, outcome, *known)
	if err != nil {
		return false, err
	}
	for _, object := range slices.SortedFunc(maps.Keys(before), func(a, b item) int { return cmp.Compare(a.String(), b.String()) }) {
		if before[object].Event >= last.Sequence { // posted before a crash
			changed = true
		} else if row, differs := run.nextRow(before[object], object, outcome); differs {
			if err := h.postObject(ctx, last, row); err != nil {
				return false, err
			}
			changed = true
		}
	}
	changed = changed || outcome.rendered != known.Rendered
	if changed {
		known.Rendered = outcome.rendered
		known.Reached = outcome.reached()
	}
	return changed, nil
}

// objectsOf returns the newest row of each object that the owner has or has had. A new object's row is empty.
func (h *History) objectsOf(ctx context.Context, run *record, outcome outcome, known head) (_ map[item]posting, err error) {
	var subjects []string
	if known.Rendered != "" { // otherwise only a crash can have left rows, and those are this run's own
		subjects, err = h.index.Subjects(ctx, h.subject(objects, "", run.last.Object, ""))
	}
	if err != nil {
		return nil, err
	}
	rows := map[item]posting{}
	named := map[string]bool{}
	for object := range run.objects {
		rows[object] = posting{}
	}
	for _, subject := range subjects {
		row, err := store.LastRow[posting](ctx, h.index, subject)
		if err != nil {
			return nil, err
		}
		if object := row.Value.Object; row.Sequence != 0 {
			rows[object] = row.Value
			named[object.Name] = true
			named[withoutNamespace(object.Name)] = true
		}
	}
	for name, action := range outcome.actions {
		if action == ssa.DeletedAction && !named[name] { // no kept run has rendered the object
			rows[item{Name: name}] = posting{Shown: run.Redact(run.RedactObjectName(name))}
		}
	}
	return rows, nil
}

// nextRow returns the object's row for this run, and whether that adds anything to the row before.
func (r *record) nextRow(before posting, object item, outcome outcome) (row posting, differs bool) {
	if object.Live && !outcome.livePlanned {
		return row, false
	}
	row = posting{
		Owner: r.last.Object, Run: startOf(r.last), Event: r.last.Sequence, Time: r.last.Time,
		Object: object, Shown: before.Shown, Base: before.inCluster(),
	}
	if found := r.objects[object]; found != nil {
		row.Shown = found.Name()
		row.Version = version{Hash: r.hash(object), Run: row.Run, Files: found.PatchFiles()}
	} else {
		row.Version.Files = r.deleters()
	}
	did, applied := outcome.resultFor(object, row.Version.Hash != "")
	row.Did = string(did)
	row.Applied = applied
	row.Lasts = row.Version.Hash != "" || row.inCluster().Hash != ""
	switch {
	case writes(did), row.Version.Hash != before.Version.Hash:
		return row, true
	case did == ssa.DeletedAction && before.Event == 0:
		return row, true
	}
	return row, applied && row.Version.Hash != row.Base.Hash
}

// postObject writes the object's own row last, since that row marks the others as written.
func (h *History) postObject(ctx context.Context, last store.Entry, row posting) error {
	if err := h.claim(ctx, last); err != nil {
		return err
	}
	post := h.post
	if row.Did == string(ssa.CreatedAction) {
		post = h.postFirst
	}
	copied := row
	copied.Lasts = false
	for _, file := range slices.Compact(slices.Sorted(slices.Values(slices.Concat(row.Version.Files, row.Base.Files)))) {
		if err := post(ctx, h.subject(patches, file, row.Owner, row.Object.String()), copied); err != nil {
			return err
		}
	}
	return post(ctx, h.subject(objects, objectTerm(row.Object.Name), row.Owner, row.Object.String()), row)
}
