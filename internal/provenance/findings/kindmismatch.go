package findings

import (
	"fmt"
	"slices"
	"strings"

	"github.com/fluxcd/pkg/apis/kustomize"
	"sigs.k8s.io/kustomize/kyaml/openapi"
	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/internal/provenance/internal/show"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/schemalock"
	"github.com/sluice-gitops/sluice/stages/kit/yamlpos"
)

const patchKindMismatch stages.Code = "patch-kind-mismatch"

// findKindMismatch reports a patch whose target selects another kind than its body names.
func (a *analysis) findKindMismatch(patch *provenance.Patch) {
	target := patch.Use().Target
	kind, _ := subjectOf(patch)
	if target == nil || *target == (kustomize.Selector{}) || !isRealKind(patch, kind) {
		return
	}
	var others []*provenance.Object
	patch.VisitEffects(func(o *provenance.Object, step int, _ stages.Effect) {
		if o.IdentityAt(step).ID.Kind != kind {
			others = append(others, o)
		}
	})
	if len(others) == 0 {
		return
	}
	finding := Finding{
		Code: patchKindMismatch, Severity: stages.Warning, Title: "patch lands on another kind than it names", Target: patch.Target,
		Detail: fmt.Sprintf("its body is a %s, but only the target counts, and that selects %s", kind, show.List(provenance.NamesOf(others))),
		Fix:    fmt.Sprintf("set target.kind to \"%s\"", kind),
		Edits:  []Edit{{"target.kind": kind}},
	}
	if strings.Contains(target.Kind, "|") || strings.Contains(target.Kind, "*") {
		finding.Severity = stages.Note // the target names several kinds on purpose
	}
	if len(provenance.NamesOf(others)) == len(patch.Matched) {
		finding.Fix = "correct the target, or the kind in the patch"
		finding.Edits = nil
	}
	a.addForPatch(patch, finding)
}

// isRealKind reports whether kind is more than a placeholder, which patches with a target often have.
func isRealKind(patch *provenance.Patch, kind string) bool {
	if kind == "" {
		return false
	}
	apiVersion := yamlpos.Text(bodyOf(patch), "apiVersion")
	release := schemalock.ShareScopes()
	_, builtIn := openapi.IsNamespaceScoped(kyaml.TypeMeta{APIVersion: apiVersion, Kind: kind})
	release()
	isFluxKind := strings.Contains(apiVersion, ".toolkit.fluxcd.io/") && kind[0] >= 'A' && kind[0] <= 'Z'
	return builtIn || isFluxKind || slices.ContainsFunc(patch.Run().AllObjects(), func(o *provenance.Object) bool { return o.FirstIdentity().ID.Kind == kind })
}
