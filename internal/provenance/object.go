package provenance

import (
	"cmp"
	"iter"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/sluice-gitops/sluice/internal/provenance/internal/show"
	"github.com/sluice-gitops/sluice/stages"
)

// Object is the history of one object in one run.
type Object struct {
	// Final is nil for an object that was deleted, or whose run failed, or that only a live patch touched.
	Final *unstructured.Unstructured

	run *Run
	id  stages.ObjectID
	// events starts with the object's creation.
	events []event

	// These are computed when first needed.
	identities       []Identity
	folded           *fold
	patchesOfSecrets map[string]bool
	secretTemplates  *secretTemplates
}

type event struct {
	step int
	*stages.Effect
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
func (o *Object) YAML() string { return show.YAML(o.masked(o.fold().root, "")) }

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

// CreatedBy returns the step that loaded or generated the object.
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

// NamesOf returns the distinct masked names of objects, in order.
func NamesOf(objects []*Object) []string {
	names := []string{}
	named := map[string]bool{}
	for _, o := range objects {
		if name := o.Name(); !named[name] {
			names = append(names, name)
			named[name] = true
		}
	}
	return names
}
