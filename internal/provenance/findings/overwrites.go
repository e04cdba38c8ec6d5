package findings

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/internal/provenance/internal/show"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
)

const patchOverridden stages.Code = "patch-overridden"

// findOverwrites reports each later step that undoes what the patch set.
func (a *analysis) findOverwrites(patch *provenance.Patch) {
	undone := map[int][]string{}
	patch.VisitEffects(func(o *provenance.Object, step int, _ stages.Effect) {
		for _, w := range o.Overwrites() {
			if w.Patch == step && !slices.Contains(patch.Steps(), w.By) && !patch.Run().Step(w.By).Rehearsed && !fillsPlaceholder(o, w) {
				undone[w.By] = append(undone[w.By], jsondoc.FieldName(w.Pointer)+" of "+o.Name())
			}
		}
	})
	addConfirmedThenOverwritten(patch, undone)
	for _, by := range slices.Sorted(maps.Keys(undone)) {
		later := patch.Run().Step(by)
		if layered(patch.Step(), later) || later.Kind == stages.StepOwnerLabels {
			continue
		}
		finding := Finding{
			Code: patchOverridden, Severity: stages.Warning, Title: "a later step overwrites what this patch sets",
			Detail: fmt.Sprintf("%s runs afterwards, and sets %s", provenance.DescribeStep(later), show.List(undone[by])),
			Fix:    "change " + provenance.DescribeStep(later) + " instead",
		}
		if isException(patch, later) {
			finding.Severity = stages.Note
		}
		if later.Kind == stages.StepPlugin {
			finding.Fix = "take it out of the patch, or ask whoever runs Sluice about " + provenance.DescribeStep(later)
		}
		laterRunsLast := later.Patch != nil && later.Patch.AfterNamespace
		if patch.Use().Spec && !patch.Use().AfterNamespace && later.Stage == stages.Namespace && !laterRunsLast {
			finding.sluiceFix = `add "after: namespace" to this patch`
			finding.Edits = []Edit{{"after": "namespace"}}
		}
		a.addForPatch(patch, finding)
	}
}

// fillsPlaceholder reports whether a patch wrote a field for a later step to complete: an image with no
// tag for images, or a new field for replacements, which creates none by default.
func fillsPlaceholder(o *provenance.Object, w provenance.Overwrite) bool {
	switch o.Run().Step(w.By).Kind {
	case stages.StepImages:
		written, _ := jsondoc.ValueAt(o.DocumentBefore(w.By), w.Pointer)
		image, isText := written.(string)
		return isText && imageName.FindString(image) == image
	case stages.StepReplacements:
		_, existed := jsondoc.ValueAt(o.DocumentBefore(w.Patch), w.Pointer)
		return !existed
	}
	return false
}

// isException reports whether later is a patch that probably overrides the other on purpose.
// A rule followed by its exception is a common way to write patches.
func isException(patch *provenance.Patch, later *stages.Step) bool {
	if later.Patch == nil || isJSON6902Field(later) {
		return false
	}
	return patch.Verdict != provenance.Overridden || later.Patch.Injected || later.Patch.InheritedFrom != nil
}

// addConfirmedThenOverwritten adds to undone the fields that already had the patch's
// value, so that the patch recorded no change, and that a later transformer replaces.
func addConfirmedThenOverwritten(p *provenance.Patch, undone map[int][]string) {
	step := p.Steps()[len(p.Steps())-1]
	for _, id := range p.Run().Step(step).Patch.Matched {
		o := p.Run().AllObjects()[id]
		for index, e := range o.Effects() {
			later := p.Run().Step(index)
			if index <= step || later.Rehearsed || provenance.IsDerivation(later) || later.Patch != nil {
				continue
			}
			for _, change := range e.Changes {
				name := jsondoc.FieldName(change.Field) + " of " + o.Name()
				isName := change.Field == "/metadata/name" || change.Field == "/metadata/namespace"
				selectsObject := isName && p.Type == stages.StrategicMerge
				if change.Op != jsondoc.Replace || change.From == nil || selectsObject || slices.Contains(undone[index], name) {
					continue
				}
				wasConfirmed := jsondoc.Equal(o.ValueInPatch(step, change.Field), change.From)
				if wasConfirmed && !fillsPlaceholder(o, provenance.Overwrite{Patch: step, By: index, Pointer: change.Field}) {
					undone[index] = append(undone[index], name)
				}
			}
		}
	}
}

// isJSON6902Field reports whether a patch stands in the one list that runs after the transformers.
func isJSON6902Field(step *stages.Step) bool { return strings.HasPrefix(step.Field, "patchesJson6902") }

// layered reports whether later was written further out than patch. An overlay is meant to override its base.
func layered(patch, later *stages.Step) bool {
	inSpec := func(step *stages.Step) bool { return strings.HasPrefix(step.Field, "spec.") }
	if inSpec(patch) || inSpec(later) {
		return !inSpec(patch)
	}
	depth := len(patch.Within)
	if len(later.Within) < depth {
		return true
	}
	return !slices.Equal(patch.Within, later.Within[:depth]) && !patch.Within[depth-1].Component
}
