package view

import (
	"fmt"
	"slices"

	"github.com/agnivade/levenshtein"

	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/internal/provenance/findings"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
)

// Scope is the part of a report that a reader asks about.
type Scope struct {
	*findings.Report
	// Within, if set, names the one run to look in.
	Within string
	// Field, if set, is the JSON pointer to the one field of an object to look at.
	Field string
	// Visible says whose content the reader may see. Names are never hidden.
	Visible provenance.Filter
}

// NotFoundError means that the runs lack what was asked for.
type NotFoundError struct{ error }

// NotFoundf returns an [NotFoundError].
func NotFoundf(format string, args ...any) error { return NotFoundError{fmt.Errorf(format, args...)} }

// HiddenError means that the reader may not see an object.
type HiddenError struct{ Object string }

func (e HiddenError) Error() string { return "this token may not get " + e.Object }

func (s Scope) includes(run *findings.RunReport) bool {
	return s.Within == "" || s.Within == run.Name || s.Within == run.Run.Label()
}

// find returns the objects that query names: those that were rendered to the end, if any were.
func (s Scope) find(query string) ([]*provenance.Object, error) {
	var found []*provenance.Object
	var names []string
	query = s.withKind(query)
	for _, run := range s.Runs {
		if s.includes(run) {
			named := run.Run.Find(query)
			found = append(found, named...)
			for _, object := range run.Run.Rendered() {
				names = append(names, object.Name())
				if len(named) == 0 && object.Name() == query { // the query holds a masked part of the name
					found = append(found, object)
				}
			}
		}
	}
	if rendered := slices.DeleteFunc(slices.Clone(found), func(o *provenance.Object) bool { return o.Final == nil }); len(rendered) > 0 {
		found = rendered
	}
	switch shown := s.Visible.Of(found); {
	case len(shown) > 0:
		return shown, nil
	case len(found) > 0:
		return nil, HiddenError{found[0].Name()}
	case s.Within != "" && !slices.ContainsFunc(s.Runs, s.includes):
		return nil, NotFoundf("no run is named %s; give namespace/name, as sluice tree shows it", s.Within)
	case len(names) == 0:
		return nil, NotFoundf("no run renders %s", query)
	}
	nearest := slices.MinFunc(names, func(a, b string) int {
		return levenshtein.ComputeDistance(a, query) - levenshtein.ComputeDistance(b, query)
	})
	return nil, NotFoundf("no run renders %s; the nearest is %s", query, nearest)
}

func (s Scope) noField(object *provenance.Object) error {
	return NotFoundf("%s has no field %s", object.Name(), jsondoc.FieldName(s.Field))
}
