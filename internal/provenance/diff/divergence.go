package diff

import (
	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/internal/provenance/internal/show"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
)

// FirstDivergence returns the first field in which two records of one render
// differ, with secrets masked. They need not be complete. A change with no
// field adds or removes a whole object.
func FirstDivergence(then, now *provenance.Run) (provenance.Change, bool) {
	was := survivors(then)
	is := survivors(now)
	for i := range max(len(was), len(is)) {
		inBoth := i < min(len(was), len(is))
		misaligned := !inBoth || was[i].Name() != is[i].Name()
		switch {
		case misaligned && len(was) > len(is):
			return provenance.Change{Object: was[i].Name(), Op: jsondoc.Remove}, true
		case misaligned && len(is) > len(was):
			return provenance.Change{Object: is[i].Name(), Op: jsondoc.Add}, true
		}
		if changes := jsondoc.Diff(finalDocument(was[i]), finalDocument(is[i])); len(changes) > 0 {
			first := changes[0]
			redactor := provenance.NewRedactor(was[i], is[i])
			return provenance.Change{
				Object: was[i].Name(), Op: first.Op, Field: redactor.Text(first.Field),
				From: redactor.Value(first.From, first.Field), To: redactor.Value(first.To, first.Field),
			}, true
		}
	}
	return provenance.Change{}, false
}

// survivors returns the objects that the run has made and not deleted, as far as it got.
func survivors(r *provenance.Run) (objects []*provenance.Object) {
	for _, o := range r.AllObjects() {
		if _, deleted := o.DeletedBy(); !deleted {
			objects = append(objects, o)
		}
	}
	return objects
}

// finalDocument returns the object as it went to apply or, for an incomplete run, as the trace leaves it.
func finalDocument(o *provenance.Object) map[string]any {
	if o.Final != nil {
		if document, err := jsondoc.Document([]byte(show.JSON(o.Final.Object))); err == nil {
			return document
		}
	}
	return o.Document()
}
