package kubeobj

import (
	"strings"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Marker is a label or an annotation with which an object steers the Kustomization that applies it. Helm ignores it.
// It is spelt as in YAML, without the API group.
type Marker string

// The markers that keep an apply or a prune from an object.
const (
	ReconcileDisabled Marker = "reconcile: " + kustomizev1.DisabledValue
	PruneDisabled     Marker = "prune: " + kustomizev1.DisabledValue
	SSAIgnore         Marker = "ssa: " + kustomizev1.IgnoreValue
	SSAIfNotPresent   Marker = "ssa: " + kustomizev1.IfNotPresentValue
	// SSAMerge keeps the fields that kubectl has set.
	SSAMerge Marker = "ssa: " + kustomizev1.MergeValue
)

// Key returns the name of the label or annotation.
func (m Marker) Key() string {
	name, _, _ := strings.Cut(string(m), ": ")
	return kustomizev1.GroupVersion.Group + "/" + name
}

// IsOn reports whether an object has the marker. As in Flux, the case of the value does not matter.
func (m Marker) IsOn(object metav1.Object) bool {
	_, value, _ := strings.Cut(string(m), ": ")
	key := m.Key()
	return strings.EqualFold(object.GetAnnotations()[key], value) || strings.EqualFold(object.GetLabels()[key], value)
}

// ExcludedBy returns the marker that keeps every apply from an object, or "". On a live object it also stops a prune.
func ExcludedBy(object metav1.Object) Marker {
	for _, marker := range []Marker{ReconcileDisabled, SSAIgnore} {
		if marker.IsOn(object) {
			return marker
		}
	}
	return ""
}

// SkippedBy returns the marker that keeps an apply from a rendered object, or "". Exists says that the cluster has the object.
func SkippedBy(rendered metav1.Object, exists bool) Marker {
	marker := ExcludedBy(rendered)
	if marker == "" && exists && SSAIfNotPresent.IsOn(rendered) {
		return SSAIfNotPresent
	}
	return marker
}

// IsKeptFromPrune reports whether a marker on a live object stops a prune.
func IsKeptFromPrune(live metav1.Object) bool {
	return PruneDisabled.IsOn(live) || ExcludedBy(live) != ""
}
