package provenance

import (
	"slices"
	"strings"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
)

// liveChanges lists what live patches make of an object that is not rendered:
// against the earlier patches for a field that they set too, and else against the cluster.
func liveChanges(was, is *Object, focus Focus) (fields []FieldChange) {
	before, after := was.patchedFields(), is.patchedFields()
	for _, pointer := range sortedKeys(after) {
		field, old := after[pointer], before[pointer]
		if old != nil && jsondoc.Equal(old.value, field.value) {
			continue
		}
		if old != nil {
			field.Op, field.From = jsondoc.Replace, old.To
		}
		if field.isIn(focus, pointer) {
			fields = append(fields, field.FieldChange)
		}
	}
	for _, pointer := range sortedKeys(before) {
		if old := before[pointer]; after[pointer] == nil && old.isIn(focus, pointer) {
			fields = append(fields, FieldChange{Field: old.Field, Op: jsondoc.Replace, From: old.To, To: old.From, By: old.By, Cause: "no longer " + old.Cause})
		}
	}
	return fields
}

// patchedField is the last change that a live patch made to one field, and its unmasked value.
type patchedField struct {
	FieldChange
	value any
	run   *Run
	step  int
}

func (f *patchedField) isIn(focus Focus, pointer string) bool {
	related := strings.HasPrefix(pointer+"/", focus.Field+"/") || strings.HasPrefix(focus.Field, pointer+"/")
	return related && (focus.File == "" || f.run.isPatchIn(focus, f.step))
}

func (o *Object) patchedFields() map[string]*patchedField {
	fields := map[string]*patchedField{}
	for i := 0; o != nil && i < len(o.events); i++ {
		for _, change := range o.events[i].Changes {
			step := o.events[i].step
			shown, by := o.shownChange(step, change), o.run.authorOf(step)
			fields[change.Field] = &patchedField{
				FieldChange: FieldChange{Field: shown.Field, Op: shown.Op, From: shown.From, To: shown.To, By: by, Cause: "set by " + by.String()},
				value:       change.To, run: o.run, step: step,
			}
		}
	}
	return fields
}

// PatchedFields returns the values that live patches give the object, unmasked, by pointer.
func (o *Object) PatchedFields() map[string]any {
	values := map[string]any{}
	for pointer, field := range o.patchedFields() {
		values[pointer] = field.value
	}
	return values
}

// LivePatched returns the objects of the cluster that the run's live patches changed.
func (r *Run) LivePatched() []*Object {
	return slices.DeleteFunc(slices.Clone(r.known), func(o *Object) bool {
		return r.steps[o.created()].Kind != stages.StepCluster || len(o.events) == 1
	})
}

// liveDiff shows only the fields that change. The rest of an object from the cluster
// is someone else's, and may hold secrets that this run does not know.
func liveDiff(episode Episode) string {
	if len(episode.Changes) == 0 {
		return unified("", "# "+episode.Object+", as the cluster had it\n")
	}
	var before, after string
	for _, change := range episode.Changes {
		field := jsondoc.FieldName(change.Field)
		if change.Op != jsondoc.Add {
			before += toYAML(map[string]any{field: change.From})
		}
		if change.Op != jsondoc.Remove {
			after += toYAML(map[string]any{field: change.To})
		}
	}
	return unified(before, after)
}
