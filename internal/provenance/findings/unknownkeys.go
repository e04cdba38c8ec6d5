package findings

import (
	"errors"
	"fmt"
	"strings"

	sigsjson "sigs.k8s.io/json"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/internal/provenance/internal/show"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

// findUnknownKeys reports the keys of a Flux Kustomization's or a rendered
// HelmRelease's spec that its CRD lacks. In a target, a misspelt key widens the selection.
func (a *analysis) findUnknownKeys(o *provenance.Object) {
	var current api.KustomizationSpec
	var beta struct {
		api.KustomizationSpec
		stages.LegacyPatches
		Validation string `json:"validation"`
	}
	var spec any = &current
	switch {
	case a.validates(o.Run()):
		return // findInvalidObjects says more
	case kubeobj.IsHelmRelease(o.Final) && provenance.ReleaseOf(a.runs, o) != nil:
		spec = &api.HelmReleaseSpec{}
	case !kubeobj.IsFluxKustomization(o.Final):
		return
	case strings.Contains(o.Final.GetAPIVersion(), "beta"):
		spec = &beta
	}
	unknown, _ := sigsjson.UnmarshalStrict([]byte(show.JSON(o.Final.Object["spec"])), spec, sigsjson.DisallowUnknownFields) // the object's own run reports wrong types
	for _, err := range unknown {
		if key, ok := errors.AsType[sigsjson.FieldError](err); ok {
			pointer, _ := o.Resolve("spec." + key.FieldPath())
			a.add(o.Run(), Finding{
				Code: stages.KeyUnknown, Severity: stages.Warning, Position: o.Position(pointer), Title: noteTitle(stages.KeyUnknown),
				Detail: fmt.Sprintf("a %s %s has no spec.%s; it is rendered without it here, and the API server refuses it or drops the key", o.Identity().ID.Version, o.Final.GetKind(), key.FieldPath()),
				Fix:    "correct the key, or remove it",
			})
		}
	}
}
