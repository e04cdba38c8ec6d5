package findings

import (
	"fmt"
	"slices"

	"github.com/sluice-gitops/sluice/api/fleet"
	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
)

const sluiceOnly stages.Code = "sluice-only"

// ownPatchFields returns the fields of a patch's entry that only Sluice has, each with what to do on Flux.
func ownPatchFields() [][2]string {
	return [][2]string{
		{"after", "remove it, and target the object as it is before targetNamespace, namePrefix and nameSuffix"},
		{"recursive", "remove it, and repeat the patch in spec.patches of each nested Kustomization"},
		{"charts", "remove it, and put the patch in spec.postRenderers of each HelmRelease"},
		{"live", "remove the patch, or render the object with the annotation " + provenance.FluxGroup + "/ssa: Merge"},
		{"optional", "remove it; Flux ignores a target that matches nothing"},
	}
}

// settleAdvice marks the fix that needs Sluice, or drops it if Flux runs the cluster.
func (a *analysis) settleAdvice(finding *Finding) {
	if a.UnderFlux {
		finding.Edits = slices.DeleteFunc(finding.Edits, func(edit Edit) bool {
			return slices.ContainsFunc(ownPatchFields(), func(field [2]string) bool { return edit[field[0]] != "" })
		})
	} else if finding.sluiceFix != "" {
		finding.Fix += ". With Sluice only, not Flux: " + finding.sluiceFix
	}
	finding.sluiceFix = ""
}

// findOwnFields reports what Flux's CRDs do not have.
func (a *analysis) findOwnFields(o *provenance.Object) {
	if !a.UnderFlux {
		return
	}
	if o.Final.GroupVersionKind().Group == fleet.Group {
		a.add(o.Run(), Finding{
			Code: sluiceOnly, Severity: stages.Warning, Position: o.Position(""), Title: "Flux does not know this kind",
			Detail: fmt.Sprintf("only Sluice has the kind of %s, so Flux cannot apply it", o.Name()), Fix: "remove it until Sluice runs this cluster",
		})
	}
	if !isApplier(o) {
		return
	}
	a.reportOwnField(o, "/spec/strictPatches", "remove it; sluice check reports a patch that matches nothing")
	for _, dependency := range entriesAt(o, "/spec/dependsOn") {
		a.reportOwnField(o, dependency+"/kind", "remove it, and depend on an object of the same kind")
	}
	for _, patch := range entriesAt(o, "/spec/patches") {
		if o.Has(patch + "/inheritedFrom") {
			continue // the parent's own entry is reported
		}
		for _, field := range ownPatchFields() {
			a.reportOwnField(o, patch+"/"+field[0], field[1])
		}
	}
}

func (a *analysis) reportOwnField(o *provenance.Object, pointer, fix string) {
	if o.Has(pointer) {
		a.add(o.Run(), Finding{
			Code: sluiceOnly, Severity: stages.Warning, Position: o.Position(pointer), Title: "Flux does not know this field",
			Detail: fmt.Sprintf("only Sluice has %s, so Flux cannot apply %s", jsondoc.FieldName(pointer), o.Name()), Fix: fix,
		})
	}
}
