package findings

import (
	"slices"
	"strings"

	"github.com/fluxcd/pkg/apis/kustomize"

	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/internal/provenance/internal/show"
	"github.com/sluice-gitops/sluice/stages"
)

const patchSelectsEverything stages.Code = "patch-selects-everything"

// findEmptyTarget reports "target: {}", which selects every object.
func (a *analysis) findEmptyTarget(patch *provenance.Patch) {
	if target := patch.Use().Target; target == nil || *target != (kustomize.Selector{}) {
		return
	}
	kind, name := subjectOf(patch)
	others := slices.DeleteFunc(patch.MatchedObjects(), func(o *provenance.Object) bool {
		return o.FirstIdentity().ID.Kind == kind && o.FirstIdentity().ID.Name == name
	})
	if len(others) == 0 {
		return
	}
	finding := Finding{
		Code: patchSelectsEverything, Severity: stages.Warning, Title: "an empty target selects every object", Target: patch.Target,
		Detail: "the patch also lands on " + show.List(provenance.NamesOf(others)),
		Fix:    "remove target, so that the patch goes to the object that it names",
		Edits:  []Edit{{"target": ""}},
	}
	deletes := slices.ContainsFunc(patch.Changes, func(change provenance.Change) bool { return change.Field == "" })
	if deletes {
		finding.Detail = "the patch also deletes " + show.List(provenance.NamesOf(others))
	}
	if len(others) == len(patch.MatchedObjects()) { // the patch names none of them, so it may be meant for all
		finding.Detail = strings.Replace(finding.Detail, " also", "", 1)
		finding.Fix = `say what it is for in target; "name: .*" says that it is for all`
		finding.Edits = []Edit{{"target.name": ".*"}}
		if !deletes {
			finding.Severity = stages.Note
		}
	}
	a.addForPatch(patch, finding)
}
