package diff

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/stages/kit/commits"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
)

// Focus narrows an [Attribution]. The zero Focus selects everything.
type Focus struct {
	// Field is a JSON pointer.
	Field string
	// File and Line name a patch, as for [provenance.Patch.Covers].
	File string
	Line int
}

// Attribution is how an object differs between two runs, and which steps caused that. Secrets are masked.
type Attribution struct {
	// Cause says why the object was created or removed. By is the step that did so, if there is one.
	Cause  string             `json:"cause,omitempty"`
	By     *provenance.Author `json:"by,omitempty"`
	Fields []FieldChange      `json:"fields,omitempty"`
	// Commits has the commit that created or removed the object, or the few that may have. Only a history knows them.
	Commits []commits.Commit `json:"commits,omitempty"`
}

// FieldChange is one changed field.
type FieldChange struct {
	// Field is a JSON pointer.
	Field string     `json:"field"`
	Op    jsondoc.Op `json:"op"`
	From  any        `json:"from"`
	To    any        `json:"to"`
	// By is the step that set or removed the field, or else the one that no longer sets it.
	By    provenance.Author `json:"by"`
	Cause string            `json:"cause"`
	// Edited is the line whose edit has changed the field, if a history can tell that among the lines of By.
	Edited string `json:"-"`
	// Commits is as in [Attribution].
	Commits []commits.Commit `json:"commits,omitempty"`
}

// Attribute says how an object of the run r differs from its version in an earlier run. was or is
// may be nil: the fields of a created or removed object are then listed only under a focus.
// It reports false if nothing is in focus.
func Attribute(r *provenance.Run, was, is *provenance.Object, focus Focus) (attribution Attribution, inFocus bool) {
	if live := cmp.Or(is, was); live != nil && live.Final == nil {
		attribution.Fields = liveChanges(was, is, focus)
		return attribution, len(attribution.Fields) > 0 || focus == Focus{}
	}
	switch {
	case was == nil && is != nil:
		author := is.AuthorOf("")
		attribution.By = &author
		attribution.Cause = "from " + author.String()
	case was != nil && is == nil && r.Complete():
		attribution.Cause = was.Run().RedactNames(WhyGone(r, was.FirstIdentity().String(), was.File()))
		for _, gone := range r.Find(was.FirstIdentity().String()) {
			if step, deleted := gone.DeletedBy(); deleted {
				attribution.By = new(r.StepAuthor(step))
				inFocus = focus.Field == "" && focus.hasPatch(r, step)
			}
		}
	case was != nil && is == nil:
		attribution.Cause = "its " + was.Run().OwnerKind() + " is being deleted"
	}
	inBoth := was != nil && is != nil
	if inBoth || focus != (Focus{}) {
		attribution.Fields = fieldChanges(was, is, focus)
	}
	return attribution, inFocus || len(attribution.Fields) > 0 || focus == Focus{}
}

func fieldChanges(was, is *provenance.Object, focus Focus) (fields []FieldChange) {
	const slot = "value" // Diff compares maps, and the field in focus need not be one
	inFocus := func(o *provenance.Object) map[string]any {
		switch {
		case o == nil && focus.Field == "":
			return map[string]any{slot: map[string]any{}}
		case o == nil || !o.Has(focus.Field):
			return nil
		}
		value, _ := o.Value(focus.Field)
		return map[string]any{slot: value}
	}
	redactor := provenance.NewRedactor(was, is)
	for _, whole := range jsondoc.Diff(inFocus(was), inFocus(is)) {
		whole.Field = focus.Field + whole.Field[len("/"+slot):]
		for _, change := range byLeaf(whole) {
			field := FieldChange{Field: redactor.Pointer(change.Field), Op: change.Op, From: redactor.Value(change.From, change.Field), To: redactor.Value(change.To, change.Field)}
			if patched := field.credit(change, whole, was, is, focus); patched || focus.File == "" {
				field.Cause = redactor.Text(field.Cause)
				fields = append(fields, field)
			}
		}
	}
	return fields
}

// byLeaf splits the addition or removal of a map or list, whose fields can have different authors.
func byLeaf(change jsondoc.Change) (leaves []jsondoc.Change) {
	switch change.Op {
	case jsondoc.Add:
		walkLeaves(change.Field, change.To, func(pointer string, leaf any) {
			leaves = append(leaves, jsondoc.Change{Op: change.Op, Field: pointer, To: leaf})
		})
	case jsondoc.Remove:
		walkLeaves(change.Field, change.From, func(pointer string, leaf any) {
			leaves = append(leaves, jsondoc.Change{Op: change.Op, Field: pointer, From: leaf})
		})
	default:
		return []jsondoc.Change{change}
	}
	return leaves
}

// walkLeaves visits each scalar, empty map and empty list in value, which stands at pointer.
func walkLeaves(pointer string, value any, visit func(pointer string, leaf any)) {
	fields, _ := value.(map[string]any)
	entries, _ := value.([]any)
	if len(fields) == 0 && len(entries) == 0 {
		visit(pointer, value)
	}
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		walkLeaves(jsondoc.JoinPointer(pointer, key), fields[key], visit)
	}
	for i, entry := range entries {
		walkLeaves(pointer+"/"+strconv.Itoa(i), entry, visit)
	}
}

// credit names the author of change, which is a part of whole. It reports whether
// the patch in focus made the change, or had set the old value.
func (f *FieldChange) credit(change, whole jsondoc.Change, was, is *provenance.Object, focus Focus) (patched bool) {
	patched = change.Op != jsondoc.Add && isPatchedAt(was, change.Field, focus)
	if change.Op != jsondoc.Remove {
		f.By = is.AuthorOf(change.Field)
		f.Cause = causeOf(is, change, was)
		return patched || isPatchedAt(is, change.Field, focus)
	}
	if is != nil {
		if step, removed := is.RemovedBy(whole); removed {
			f.By = is.Run().StepAuthor(step)
			f.Cause = "removed by " + f.By.String()
			return patched || focus.hasPatch(is.Run(), step)
		}
	}
	f.By = was.AuthorOf(change.Field)
	f.Cause = "no longer set by " + f.By.String()
	return patched
}

func isPatchedAt(o *provenance.Object, pointer string, focus Focus) bool {
	return o.Has(pointer) && focus.hasPatch(o.Run(), o.SetBy(pointer))
}

// hasPatch reports whether a step of the run is the patch in focus.
func (f Focus) hasPatch(run *provenance.Run, step int) bool {
	return f.File != "" && run.IsPatchAt(step, f.File, f.Line)
}
