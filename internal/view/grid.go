package view

import (
	"slices"

	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/internal/provenance/findings"
)

// Grid is a run's patches against its objects. It holds no object's content.
type Grid struct {
	// Error is why the render failed.
	Error  string             `json:"error,omitempty"`
	Chart  string             `json:"chart,omitempty"`
	Values []provenance.Value `json:"values,omitempty"`
	// Objects names the rendered objects. Others names those that a patch deleted, or changed in the cluster.
	Objects  []string           `json:"objects"`
	Others   []string           `json:"others"`
	Patches  []Column           `json:"patches"`
	Findings []findings.Finding `json:"findings"`
}

// Column is one patch of a [Grid].
type Column struct {
	*provenance.Patch
	// Cells has the patch's verdict for each object that it selected.
	Cells map[string]provenance.Verdict `json:"cells"`
}

// Grid returns the grid of the scope's first run.
func (s Scope) Grid() Grid {
	run := s.Runs[0]
	grid := Grid{Error: run.Error, Chart: run.Chart, Values: run.Values, Objects: []string{}, Others: []string{}, Patches: []Column{}, Findings: run.Findings}
	listed := map[string]bool{}
	list := func(names *[]string, name string) {
		if !listed[name] {
			listed[name] = true
			*names = append(*names, name)
		}
	}
	for _, object := range run.Run.Rendered() {
		list(&grid.Objects, object.Name())
	}
	for _, patch := range run.Patches {
		grid.Patches = append(grid.Patches, Column{patch.Filtered(func(*provenance.Object) bool { return false }), patch.Verdicts()})
		for _, name := range patch.Matched {
			list(&grid.Others, name)
		}
	}
	return grid
}

// Cell says what the patch at an index of the [Grid] did to one object.
func (s Scope) Cell(index int, object string) (Explanation, error) {
	run := s.Runs[0]
	if index < 0 || index >= len(run.Patches) || !slices.Contains(run.Patches[index].Matched, object) {
		return Explanation{}, NotFoundf("%s has no patch %d that selects %s", run.Run.Label(), index, object)
	}
	explanation := explainPatch(run, run.Patches[index], func(o *provenance.Object) bool { return o.Name() == object && s.Visible.Passes(o) })
	explanation.Patch.Matched = []string{object}
	if len(explanation.Steps) == 0 && explanation.Patch.Verdict != provenance.Failed {
		return Explanation{}, HiddenError{object}
	}
	return explanation, run.Run.Err()
}
