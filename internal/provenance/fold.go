package provenance

import (
	"slices"

	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
)

// fold is an object's state after its events have been applied in order.
type fold struct {
	root       *field
	overwrites []Overwrite
	// decrypted has each value that was decrypted into the object, or derived from one, as JSON.
	decrypted map[string]bool
}

// Overwrite is a field that a patch set or removed, and a later step undid.
type Overwrite struct {
	// Patch and By are the two steps.
	Patch, By int
	Pointer   string
}

func (o *Object) fold() *fold {
	if o.folded == nil {
		o.folded = o.replay(len(o.run.steps), nil)
	}
	return o.folded
}

// before returns the object as it stood when step began.
func (o *Object) before(step int) *field { return o.replay(step, nil).root }

// replay applies the events before the step end in order, and calls visit after each.
func (o *Object) replay(end int, visit func(event, *field)) *fold {
	result := &fold{root: newField(o.events[0].Created, o.CreatedBy(), ""), decrypted: map[string]bool{}}
	o.run.maskForPlugin(o.CreatedBy(), result.root)
	result.markSecretValues(o.events[0].Values)
	for _, e := range o.events {
		if e.step >= end {
			break
		}
		for _, change := range e.Changes {
			o.applyChange(result, change, e.step)
		}
		if visit != nil {
			visit(e, result.root)
		}
	}
	return result
}

func (o *Object) applyChange(result *fold, change jsondoc.Change, step int) {
	undo := func(patch int, pointer string) {
		if patch != step && o.run.steps[patch].Patch != nil && !IsDerivation(&o.run.steps[step]) {
			result.overwrites = append(result.overwrites, Overwrite{Patch: patch, By: step, Pointer: pointer})
		}
	}
	if change.Op == jsondoc.Add {
		holder := result.root
		rest := change.Field
		for _, key := range jsondoc.SplitPointer(change.Field) {
			rest = rest[len(jsondoc.JoinPointer("", key)):]
			if gone, removed := holder.removed[key]; removed && gone.old.at(rest) != nil {
				undo(gone.step, change.Field)
				if rest == "" {
					delete(holder.removed, key)
				}
			}
			holder = holder.child(key)
			if holder == nil {
				break
			}
		}
	}
	old, added := result.root.apply(change, step)
	if old != nil {
		old.walk(change.Field, func(pointer string, f *field) {
			if f.isLeaf() {
				undo(o.author(f).step, pointer)
			}
		})
	}
	if added != nil {
		if o.run.revealsSecret(&o.run.steps[step], change) {
			added.walk("", func(_ string, below *field) { below.secret = true })
		}
		if o.run.copiesSecret(&o.run.steps[step], change) {
			result.markSecret(added)
		}
		o.run.maskForPlugin(step, added)
		result.markDecrypted(&o.run.steps[step], old, added)
	}
}

// author returns the write that chose a field's value. It skips later writes that only derive from that value.
func (o *Object) author(f *field) write {
	for _, w := range slices.Backward(f.writes[1:]) {
		if !IsDerivation(&o.run.steps[w.step]) {
			return w
		}
	}
	return f.writes[0]
}
