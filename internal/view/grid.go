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
	// Below has what the patch has selected in the Kustomizations and HelmReleases that it is handed down to.
	Below []PatchUse `json:"below,omitempty"`
}

// PatchUse is what a patch has selected in one run.
type PatchUse struct {
	Kind    string             `json:"kind"`
	Name    string             `json:"name"`
	Verdict provenance.Verdict `json:"verdict"`
	Matched []string           `json:"matched"`
}

// ReachesBelow reports whether the scope's first run hands a patch down to other runs.
func (s Scope) ReachesBelow() bool {
	return slices.ContainsFunc(s.Runs[0].Patches, func(patch *provenance.Patch) bool { return patch.Use().Recursive || patch.Use().Charts })
}

func (s Scope) usesBelow(patch *provenance.Patch) (uses []PatchUse) {
	if !patch.Use().Recursive && !patch.Use().Charts {
		return nil
	}
	for _, run := range s.Runs[1:] {
		for _, other := range run.Patches {
			if len(other.Matched) > 0 && findings.IsCopyOf(other, patch) {
				uses = append(uses, PatchUse{Kind: run.Run.OwnerKind(), Name: run.Name, Verdict: other.Verdict, Matched: other.Matched})
			}
		}
	}
	return uses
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
		grid.Patches = append(grid.Patches, Column{patch.Filtered(func(*provenance.Object) bool { return false }), patch.Verdicts(), s.usesBelow(patch)})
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
