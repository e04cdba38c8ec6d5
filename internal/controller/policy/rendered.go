package policy

import (
	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/api/changepolicy"
	"github.com/sluice-gitops/sluice/api/fleet"
)

// Typed returns a rendered ChangePolicy, or an object that one can select, in its own type. It returns nil
// for any other object, and for one that the API server would refuse for a field's type.
func Typed(rendered *unstructured.Unstructured) metav1.Object {
	var typed metav1.Object
	switch rendered.GroupVersionKind().GroupKind() {
	case changepolicy.GroupKind():
		typed = &changepolicy.ChangePolicy{}
	case kustomizev1.GroupVersion.WithKind(kustomizev1.KustomizationKind).GroupKind():
		typed = &api.Kustomization{}
	case helmv2.GroupVersion.WithKind(helmv2.HelmReleaseKind).GroupKind():
		typed = &api.HelmRelease{}
	case fleet.GroupVersion().WithKind(fleet.Kind).GroupKind():
		typed = &fleet.Fleet{}
	default:
		return nil
	}
	if runtime.DefaultUnstructuredConverter.FromUnstructured(rendered.Object, typed) != nil {
		return nil
	}
	return typed
}

// WaitsFor says what a change waits for under a policy, whatever the time is, or returns "".
func WaitsFor(spec changepolicy.Spec) string {
	hasWindows := len(spec.Windows) > 0
	switch {
	case len(Validate(spec)) > 0:
		return "a fix of the policy, which is invalid"
	case spec.NeedsApproval && hasWindows:
		return "approval, and for an open window"
	case spec.NeedsApproval:
		return "approval"
	case hasWindows:
		return "an open window"
	}
	return ""
}
