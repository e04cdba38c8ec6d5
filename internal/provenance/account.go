package provenance

import (
	"cmp"
	"slices"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
)

// Focus narrows an [Account]. The zero Focus takes in all.
type Focus struct {
	// Field is a JSON pointer.
	Field string
	// File and Line name a patch, as for [Patch.Covers].
	File string
	Line int
}

// Account is how an object differs between two runs, and who is behind that. Secrets are masked.
type Account struct {
	// Cause says why the object comes or goes, and By which step did that, if one did.
	Cause  string        `json:"cause,omitempty"`
	By     *Author       `json:"by,omitempty"`
	Fields []FieldChange `json:"fields,omitempty"`
}

// FieldChange is one changed field.
type FieldChange struct {
	// Field is a JSON pointer.
	Field string     `json:"field"`
	Op    jsondoc.Op `json:"op"`
	From  any        `json:"from"`
	To    any        `json:"to"`
	// By is the step that set or removed the field, or else the one that no longer sets it.
	By    Author `json:"by"`
	Cause string `json:"cause"`
}

// Account tells how the run's object is differs from was, of an earlier run.
// Either can be nil. The fields of an object that comes or goes are listed only
// under a focus. It reports false if nothing is in focus.
func (r *Run) Account(was, is *Object, focus Focus) (account Account, inFocus bool) {
	if live := cmp.Or(is, was); live != nil && live.Final == nil {
		account.Fields = liveChanges(was, is, focus)
		return account, len(account.Fields) > 0 || focus == Focus{}
	}
	switch {
	case was == nil && is != nil:
		author := is.AuthorOf("")
		account.By, account.Cause = &author, "from "+author.String()
	case was != nil && is == nil && r.complete():
		account.Cause = was.run.redact(r.WhyGone(was.first().String(), was.file()))
		for _, gone := range r.Find(was.first().String()) {
			if step, deleted := gone.deletedBy(); deleted {
				account.By, inFocus = new(r.authorOf(step)), focus.Field == "" && r.isPatchIn(focus, step)
			}
		}
	case was != nil && is == nil:
		account.Cause = "its " + was.run.kind() + " is being deleted"
	}
	if focus != (Focus{}) || was != nil && is != nil {
		account.Fields = fieldChanges(was, is, focus)
	}
	return account, inFocus || len(account.Fields) > 0 || focus == Focus{}
}

func fieldChanges(was, is *Object, focus Focus) (fields []FieldChange) {
	const slot = "value" // Diff compares maps, and the field in focus need not be one
	inFocus := func(o *Object) map[string]any {
		switch {
		case o == nil && focus.Field == "":
			return map[string]any{slot: map[string]any{}}
		case o == nil || o.fold().root.at(focus.Field) == nil:
			return nil
		}
		return map[string]any{slot: o.fold().root.at(focus.Field).value()}
	}
	veil := newVeil(was, is)
	for _, whole := range jsondoc.Diff(inFocus(was), inFocus(is)) {
		whole.Field = focus.Field + whole.Field[len("/"+slot):]
		for _, change := range byLeaf(whole) {
			field := FieldChange{Field: veil.redactPointer(change.Field), Op: change.Op, From: veil.over(change.From, change.Field), To: veil.over(change.To, change.Field)}
			if patched := field.credit(change, whole, was, is, focus); patched || focus.File == "" {
				field.Cause = veil.redact(field.Cause)
				fields = append(fields, field)
			}
		}
	}
	return fields
}

// byLeaf splits the adding or removal of a map or list, whose fields can have different authors.
func byLeaf(change jsondoc.Change) (leaves []jsondoc.Change) {
	if change.Op != jsondoc.Add && change.Op != jsondoc.Remove {
		return []jsondoc.Change{change}
	}
	value, side := change.To, func(c *jsondoc.Change) *any { return &c.To }
	if change.Op == jsondoc.Remove {
		value, side = change.From, func(c *jsondoc.Change) *any { return &c.From }
	}
	newField(value, 0, change.Field).walk(change.Field, func(pointer string, f *field) {
		if leaf := (jsondoc.Change{Op: change.Op, Field: pointer}); f.isLeaf() {
			*side(&leaf) = f.value()
			leaves = append(leaves, leaf)
		}
	})
	return leaves
}

// credit names the author of change, which is a part of whole. It reports whether
// the patch in focus made the change, or had set the value that gave way.
func (f *FieldChange) credit(change, whole jsondoc.Change, was, is *Object, focus Focus) (patched bool) {
	patched = change.Op != jsondoc.Add && was.isPatchedAt(change.Field, focus)
	if change.Op != jsondoc.Remove {
		f.By, f.Cause = is.AuthorOf(change.Field), is.causeOf(change, was)
		return patched || is.isPatchedAt(change.Field, focus)
	}
	if is != nil {
		if step, removed := is.remover(whole); removed {
			f.By = is.run.authorOf(step)
			f.Cause = "removed by " + f.By.String()
			return patched || is.run.isPatchIn(focus, step)
		}
	}
	f.By = was.AuthorOf(change.Field)
	f.Cause = "no longer set by " + f.By.String()
	return patched
}

func (o *Object) isPatchedAt(pointer string, focus Focus) bool {
	f := o.fold().root.at(pointer)
	return f != nil && o.run.isPatchIn(focus, o.author(f).step)
}

func (r *Run) isPatchIn(focus Focus, step int) bool {
	patch := Patch{File: r.steps[step].File, run: r, steps: []int{step}}
	return focus.File != "" && r.steps[step].Patch != nil && patch.Covers(focus.File, focus.Line)
}

// Identity returns the object's API group and its last Kind/namespace/name, unmasked.
func (o *Object) Identity() (group, name string) { return o.last().id.Group, o.last().String() }

// PatchFiles returns the files that list or hold the patches which changed the object.
func (o *Object) PatchFiles() (files []string) {
	for _, e := range o.events {
		files = withPatchFiles(files, &o.run.steps[e.step])
	}
	return files
}

// DeletingPatchFiles is [Object.PatchFiles] for the patches that deleted an object.
func (r *Run) DeletingPatchFiles() (files []string) {
	for _, o := range r.known {
		if step, deleted := o.deletedBy(); deleted {
			files = withPatchFiles(files, &r.steps[step])
		}
	}
	return files
}

func withPatchFiles(files []string, step *stages.Step) []string {
	for _, file := range []string{step.At.File, step.File} {
		if step.Patch != nil && file != "" && !slices.Contains(files, file) {
			files = append(files, file)
		}
	}
	return files
}
