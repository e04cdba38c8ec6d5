package provenance

import "slices"

// Filter says which objects a reader may see. The nil Filter passes all.
type Filter func(*Object) bool

// Passes applies the filter to one object.
func (f Filter) Passes(o *Object) bool { return f == nil || f(o) }

// Of returns the objects that pass.
func (f Filter) Of(objects []*Object) []*Object {
	return slices.DeleteFunc(slices.Clone(objects), func(o *Object) bool { return !f.Passes(o) })
}
