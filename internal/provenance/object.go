package provenance

import (
	"cmp"
	"iter"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/sluice-gitops/sluice/internal/provenance/internal/show"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
)

// Object is the history of one object in one run.
type Object struct {
	// Final is nil for an object that did not last to the end of the run.
	Final *unstructured.Unstructured

	run *Run
	id  stages.ObjectID
	// events starts with the object's creation.
	events []event

	// These are worked out when first needed.
	identities       []Identity
	folded           *fold
	patchesOfSecrets map[string]bool
}

type event struct {
	step int
	*stages.Effect
}

// fold is an object's events laid over one another.
type fold struct {
	root       *field
	overwrites []Overwrite
	// decrypted has each value that was decrypted into the object, or derived from one, as JSON.
	decrypted map[string]bool
}

// Overwrite is a field that a patch set or removed, and a later step undid.
type Overwrite struct {
	Patch, By int
	Pointer   string
}

// Name returns the object's last Kind/namespace/name.
func (o *Object) Name() string { return o.run.RedactNames(o.Identity().String()) }

// Resource returns the kind and the unmasked name that the API server knows the object by.
func (o *Object) Resource() (kind schema.GroupKind, name string) {
	id := o.Identity().ID
	return schema.GroupKind{Group: id.Group, Kind: id.Kind}, id.Name
}

// Run returns the run that holds the object.
func (o *Object) Run() *Run { return o.run }

// Document returns the object as its recorded changes leave it, unmasked.
func (o *Object) Document() map[string]any { return o.fold().root.document() }

// DocumentBefore returns the object as it stood when a step began, unmasked.
func (o *Object) DocumentBefore(step int) map[string]any { return o.before(step).document() }

// Has reports whether the object ends with a field at the JSON pointer.
func (o *Object) Has(pointer string) bool { return o.fold().root.at(pointer) != nil }

// Value returns the final, unmasked value at the JSON pointer.
func (o *Object) Value(pointer string) (value any, found bool) {
	f := o.fold().root.at(pointer)
	if f == nil {
		return nil, false
	}
	return f.value(), true
}

// YAML returns the object's final text, with secrets masked.
func (o *Object) YAML() string { return show.YAML(o.shown(o.fold().root, "")) }

// SetBy returns the step that chose the final value at the JSON pointer, which the object must have.
func (o *Object) SetBy(pointer string) (step int) { return o.author(o.fold().root.at(pointer)).step }

// Effects yields what each step did to the object, with the step's index, in order.
func (o *Object) Effects() iter.Seq2[int, *stages.Effect] {
	return func(yield func(int, *stages.Effect) bool) {
		for _, e := range o.events {
			if !yield(e.step, e.Effect) {
				return
			}
		}
	}
}

// Overwrites lists the fields that a patch set or removed, and a later step undid.
func (o *Object) Overwrites() []Overwrite { return o.fold().overwrites }

// ID returns the number that the run's steps know the object by.
func (o *Object) ID() stages.ObjectID { return o.id }

func (o *Object) CreatedBy() int { return o.events[0].step }

// DeletedBy returns the step that removed the object, if one did.
func (o *Object) DeletedBy() (step int, deleted bool) {
	last := o.events[len(o.events)-1]
	return last.step, last.Deleted
}

// File returns where the object was loaded or generated.
func (o *Object) File() string {
	step := &o.run.steps[o.CreatedBy()]
	return cmp.Or(step.File, step.At.Path())
}

func (o *Object) fold() *fold {
	if o.folded == nil {
		o.folded = o.replay(len(o.run.steps), nil)
	}
	return o.folded
}

// before returns the object as it stood when step began.
func (o *Object) before(step int) *field { return o.replay(step, nil).root }

// replay lays the events before the step end over one another, and shows each result to visit.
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
		holder, rest := result.root, change.Field
		for _, key := range jsondoc.SplitPointer(change.Field) {
			rest = rest[len(jsondoc.JoinPointer("", key)):]
			if gone, removed := holder.removed[key]; removed && gone.old.at(rest) != nil {
				undo(gone.step, change.Field)
				if rest == "" {
					delete(holder.removed, key)
				}
			}
			if holder = holder.child(key); holder == nil {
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
		o.run.maskForPlugin(step, added)
		result.markDecrypted(&o.run.steps[step], old, added)
	}
}

// author returns the write that chose a field's value. Later ones may have derived from it.
func (o *Object) author(f *field) write {
	for _, w := range slices.Backward(f.writes[1:]) {
		if !IsDerivation(&o.run.steps[w.step]) {
			return w
		}
	}
	return f.writes[0]
}

// IsDerivation reports whether a step works a value out from the one before, so that the earlier one still counts.
func IsDerivation(step *stages.Step) bool {
	return slices.Contains([]stages.StepKind{
		stages.StepNamePrefix, stages.StepNameSuffix, stages.StepHash, stages.StepNameReference,
		stages.StepVars, stages.StepEncoding, stages.StepDecryption, stages.StepSubstitution,
	}, step.Kind)
}

func NamesOf(objects []*Object) []string {
	names, named := []string{}, map[string]bool{}
	for _, o := range objects {
		if name := o.Name(); !named[name] {
			names, named[name] = append(names, name), true
		}
	}
	return names
}
