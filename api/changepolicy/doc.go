// Package changepolicy holds the ChangePolicy, which says when the changes of Kustomizations, HelmReleases and Fleets may land.
//
// +kubebuilder:object:generate=true
// +groupName=sluice.gitops
// +versionName=v1
package changepolicy

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Kind is the name of the kind.
const Kind = "ChangePolicy"

// TimeZoneAnnotation on a cluster's Secret names its time zone, for a window with useClusterTimeZone.
const TimeZoneAnnotation = "sluice.gitops/time-zone"

// GroupVersion returns the ChangePolicy's.
func GroupVersion() schema.GroupVersion {
	return schema.GroupVersion{Group: "sluice.gitops", Version: "v1"}
}

// GroupKind returns the ChangePolicy's.
func GroupKind() schema.GroupKind { return GroupVersion().WithKind(Kind).GroupKind() }

// AddToScheme registers the ChangePolicy.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion(), &ChangePolicy{}, &ChangePolicyList{})
	metav1.AddToGroupVersion(scheme, GroupVersion())
	return nil
}
