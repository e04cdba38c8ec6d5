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

// objectTerm leaves out the namespace, since a query can.
func objectTerm(name string) string { return strings.ToLower(withoutNamespace(name)) }

// noteObjects posts a row for each object that the run, which ended with last, has news of.
func (h *History) noteObjects(ctx context.Context, last store.Entry, known *head) (news bool, err error) {
	outcome, err := h.outcomeOf(ctx, last)
	if err != nil || outcome.rendered == "" || outcome.rendered == known.Rendered && outcome.reached() == known.Reached && !outcome.wrote() {
		return false, err
	}
	run, err := h.read(ctx, last)
	if err != nil {
		return false, err
	}
	before, err := h.objectsOf(ctx, run, outcome)
	if err != nil {
		return false, err
	}
	for _, object := range slices.SortedFunc(maps.Keys(before), func(a, b item) int { return cmp.Compare(a.String(), b.String()) }) {
		if before[object].Event >= last.Sequence { // posted before a crash
			news = true
		} else if row, differs := run.follow(before[object], object, outcome); differs {
			if err := h.postObject(ctx, last, row); err != nil {
				return false, err
			}
			news = true
		}
	}
	if news = news || outcome.rendered != known.Rendered; news {
		known.Rendered, known.Reached = outcome.rendered, outcome.reached()
	}
	return news, nil
}

// objectsOf returns the newest row of each object that the owner has or has had. That of a new one is empty.
func (h *History) objectsOf(ctx context.Context, run *record, outcome outcome) (map[item]posting, error) {
	subjects, err := h.index.Subjects(ctx, h.subject(objects, "", run.last.Object, ""))
	if err != nil {
		return nil, err
	}
	rows, named := map[item]posting{}, map[string]bool{}
	for object := range run.objects {
		rows[object] = posting{}
	}
	for _, subject := range subjects {
		row, err := store.LastRow[posting](ctx, h.index, subject)
		if err != nil {
			return nil, err
		}
		if object := row.Value.Object; row.Sequence != 0 {
			rows[object], named[object.Name], named[withoutNamespace(object.Name)] = row.Value, true, true
		}
	}
	for name, action := range outcome.actions {
		if action == ssa.DeletedAction && !named[name] { // no kept run has rendered it
			rows[item{Name: name}] = posting{Shown: run.Redact(run.RedactObjectName(name))}
		}
	}
	return rows, nil
}

// follow returns the row that comes after before, if the run has anything to add to it.
func (r *record) follow(before posting, object item, outcome outcome) (row posting, differs bool) {
	if object.Live && !outcome.livePlanned {
		return row, false
	}
	row = posting{
		Owner: r.last.Object, Run: startOf(r.last), Event: r.last.Sequence, Time: r.last.Time,
		Object: object, Shown: before.Shown, Base: before.standing(),
	}
	if found := r.objects[object]; found != nil {
		row.Shown, row.Version = found.Name(), version{Hash: r.hash(object), Run: row.Run, Files: found.PatchFiles()}
	} else {
		row.Version.Files = r.deleters()
	}
	did, applied := outcome.fate(object, row.Version.Hash != "")
	row.Did, row.Applied = string(did), applied
	row.Lasts = row.Version.Hash != "" || row.standing().Hash != ""
	switch {
	case writes(did), row.Version.Hash != before.Version.Hash:
		return row, true
	case did == ssa.DeletedAction && before.Event == 0:
		return row, true
	}
	return row, applied && row.Version.Hash != row.Base.Hash
}

// postObject writes the object's own row last, since that is the one that says all are written.
func (h *History) postObject(ctx context.Context, last store.Entry, row posting) error {
	if err := h.announce(ctx, last); err != nil {
		return err
	}
	copied := row
	copied.Lasts = false
	for _, file := range slices.Compact(slices.Sorted(slices.Values(slices.Concat(row.Version.Files, row.Base.Files)))) {
		if err := h.post(ctx, h.subject(patches, file, row.Owner, row.Object.String()), copied); err != nil {
			return err
		}
	}
	return h.post(ctx, h.subject(objects, objectTerm(row.Object.Name), row.Owner, row.Object.String()), row)
}
