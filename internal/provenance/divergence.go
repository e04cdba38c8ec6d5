package provenance

import "github.com/sluice-gitops/sluice/stages/kit/jsondoc"

// FirstDivergence returns the first field in which two records of one render
// differ, with secrets masked. They need not be complete. A change with no
// field adds or removes a whole object.
func FirstDivergence(then, now *Run) (Change, bool) {
	was, is := then.standing(), now.standing()
	for i := range max(len(was), len(is)) {
		switch {
		case i >= len(is) || i < len(was) && len(was) > len(is) && was[i].Name() != is[i].Name():
			return Change{Object: was[i].Name(), Op: jsondoc.Remove}, true
		case i >= len(was) || len(is) > len(was) && was[i].Name() != is[i].Name():
			return Change{Object: is[i].Name(), Op: jsondoc.Add}, true
		}
		if changes := jsondoc.Diff(was[i].handedOn(), is[i].handedOn()); len(changes) > 0 {
			first, veil := changes[0], newVeil(was[i], is[i])
			return Change{
				Object: was[i].Name(), Op: first.Op, Field: veil.redact(first.Field),
				From: veil.over(first.From, first.Field), To: veil.over(first.To, first.Field),
			}, true
		}
	}
	return Change{}, false
}

// standing returns the objects that the run has made and not deleted, as far as it got.
func (r *Run) standing() (objects []*Object) {
	for _, o := range r.known {
		if _, deleted := o.deletedBy(); !deleted {
			objects = append(objects, o)
		}
	}
	return objects
}

// handedOn prefers what went to apply to what the trace says of it.
func (o *Object) handedOn() map[string]any {
	if o.Final != nil {
		if document, err := jsondoc.Document([]byte(compact(o.Final.Object))); err == nil {
			return document
		}
	}
	return o.Document()
}
