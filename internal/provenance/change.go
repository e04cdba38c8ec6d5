package provenance

import (
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
	"github.com/sluice-gitops/sluice/stages/kit/redact"
)

// Change is one field that a step changed, with secrets masked.
type Change struct {
	// Object is the final Kind/namespace/name.
	Object string `json:"object"`
	// Field is a JSON pointer. It is empty where the whole object was deleted.
	Field string     `json:"field"`
	Op    jsondoc.Op `json:"op"`
	From  any        `json:"from"`
	To    any        `json:"to"`
	// MovedFrom is the index that a moved list entry had.
	MovedFrom *int `json:"movedFrom,omitempty"`
}

func (o *Object) maskedEffect(step int, effect stages.Effect) (changes []Change) {
	switch {
	case effect.Created != nil:
		return []Change{{Object: o.Name(), Op: jsondoc.Add}}
	case effect.Deleted:
		return []Change{{Object: o.Name(), Op: jsondoc.Remove}}
	}
	for _, change := range effect.Changes {
		changes = append(changes, o.maskedChange(step, change))
	}
	return changes
}

// maskedChange returns a recorded change with secrets masked.
func (o *Object) maskedChange(step int, change jsondoc.Change) Change {
	mask := func(value any) any {
		if value == nil {
			return nil
		}
		f := newField(value, step, change.Field)
		o.run.maskForPlugin(step, f)
		return o.masked(f, change.Field)
	}
	shown := Change{Object: o.Name(), Op: change.Op, Field: Redactor{objects: []*Object{o}}.Pointer(change.Field), From: mask(change.From), To: mask(change.To)}
	if o.run.revealsSecret(&o.run.steps[step], change) {
		shown.To = redact.Mask
	}
	if o.events[0].MayHoldSecrets {
		shown = withoutLiveValues(shown, &o.run.steps[step])
	}
	if change.Op == jsondoc.Move {
		shown.MovedFrom = &change.Index
	}
	return shown
}

// withoutLiveValues masks what a live patch has taken from its object: the earlier value, and any that it moved or copied.
func withoutLiveValues(change Change, step *stages.Step) Change {
	if change.From != nil {
		change.From = redact.Mask
	}
	copies := step.Patch != nil && copyOperation.MatchString(step.Patch.Text)
	isTaken := copies || change.Op == jsondoc.Move
	if isTaken && change.To != nil {
		change.To = redact.Mask
	}
	return change
}
