package provenance

import (
	"slices"

	"github.com/sluice-gitops/sluice/internal/provenance/internal/show"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
	"github.com/sluice-gitops/sluice/stages/kit/redact"
)

// LivePatched returns the objects of the cluster that the run's live patches changed.
func (r *Run) LivePatched() []*Object {
	return slices.DeleteFunc(slices.Clone(r.allObjects), func(o *Object) bool {
		return r.steps[o.CreatedBy()].Kind != stages.StepCluster || len(o.events) == 1
	})
}

// liveDiff shows only the fields that change. The rest of an object from the cluster
// is someone else's, and may hold secrets that this run does not know.
func liveDiff(entry HistoryEntry) string {
	if len(entry.Changes) == 0 {
		return show.Diff("", "# "+entry.Object+", as the cluster had it\n")
	}
	var before, after string
	for _, change := range entry.Changes {
		field := jsondoc.FieldName(change.Field)
		if change.From == redact.Mask && change.To == redact.Mask {
			change.To = redact.Mask + " (changed)" // or the diff would show no change
		}
		if change.Op != jsondoc.Add {
			before += show.YAML(map[string]any{field: change.From})
		}
		if change.Op != jsondoc.Remove {
			after += show.YAML(map[string]any{field: change.To})
		}
	}
	return show.Diff(before, after)
}

// LiveChange is the last change that a live patch made to one field.
type LiveChange struct {
	// Change has its secrets masked.
	Change
	// Value is the field's new value, unmasked.
	Value any
	// Step is the index of the patch's step.
	Step int
}

// LiveChanges returns the last change to each field of one of [Run.LivePatched], by unmasked JSON pointer.
func (o *Object) LiveChanges() map[string]*LiveChange {
	changes := map[string]*LiveChange{}
	for _, e := range o.events {
		for _, change := range e.Changes {
			changes[change.Field] = &LiveChange{Change: o.maskedChange(e.step, change), Value: change.To, Step: e.step}
		}
	}
	return changes
}

// LiveValues returns the values that live patches give the object, unmasked, by JSON pointer.
func (o *Object) LiveValues() map[string]any {
	values := map[string]any{}
	for pointer, change := range o.LiveChanges() {
		values[pointer] = change.Value
	}
	return values
}
