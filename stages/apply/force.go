package apply

import (
	"slices"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	ssautil "github.com/fluxcd/pkg/ssa/utils"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

// keepsFromForce reports whether force would delete an object that takes data or other objects with it, and may not.
// Desired is nil if force has decided to delete the object already.
func (s *synchronization) keepsFromForce(desired, live *unstructured.Unstructured) bool {
	kind := live.GroupVersionKind().GroupKind()
	guarded := kubeobj.HoldsData(kind) || kubeobj.ManagesObjects(kind)
	if !guarded || s.clearance.ReplaceAny || slices.Contains(s.clearance.Replace, entryOf(live).ID) {
		return false
	}
	marked := map[string]string{forceKey: kustomizev1.EnabledValue}
	return desired == nil || s.kustomization.Spec.Force || ssautil.AnyInMetadata(desired, marked) || ssautil.AnyInMetadata(live, marked)
}
