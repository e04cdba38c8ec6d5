package api

import (
	"cmp"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// +kubebuilder:object:root=true
// +kubebuilder:storageversion
// +kubebuilder:subresource:status
// +kubebuilder:resource:shortName=hr,categories=all;fluxcd;fluxcd-appliers
// +kubebuilder:metadata:annotations="kustomize.toolkit.fluxcd.io/substitute=disabled"
// +kubebuilder:printcolumn:name="Age",type="date",JSONPath=".metadata.creationTimestamp"
// +kubebuilder:printcolumn:name="Ready",type="string",JSONPath=".status.conditions[?(@.type==\"Ready\")].status"
// +kubebuilder:printcolumn:name="Status",type="string",JSONPath=".status.conditions[?(@.type==\"Ready\")].message"

// HelmRelease keeps a Helm release in step with a chart and its values.
type HelmRelease struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec HelmReleaseSpec `json:"spec,omitempty"`
	// +kubebuilder:default:={"observedGeneration":-1}
	Status HelmReleaseStatus `json:"status,omitempty"`
}

// +kubebuilder:object:root=true

// HelmReleaseList is a list of HelmReleases.
type HelmReleaseList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []HelmRelease `json:"items"`
}

// HelmReleaseSpec is Flux's spec with Sluice's optional fields.
type HelmReleaseSpec struct {
	helmv2.HelmReleaseSpec `json:",inline"`

	// DependsOn names the HelmReleases and Kustomizations that must be ready before this one is rendered.
	// +optional
	DependsOn []Dependency `json:"dependsOn,omitempty"`
}

// HelmReleaseStatus is Flux's status with Sluice's optional fields.
type HelmReleaseStatus struct {
	helmv2.HelmReleaseStatus `json:",inline"`
	RunStatus                `json:",inline"`

	// LastReleasingRun is the id of the newest run whose apply this status accounts for.
	// +optional
	LastReleasingRun string `json:"lastReleasingRun,omitempty"`

	// Deletions lists what the next upgrade would delete, while that is held or has been approved, and the leftovers.
	// +optional
	Deletions *Deletions `json:"deletions,omitempty"`

	// Leftovers has the ids of the objects that the release has dropped, and that are not deleted yet.
	// +optional
	Leftovers []string `json:"leftovers,omitempty"`

	// Rollback is set while a recorded render stands in for the chart.
	// +optional
	Rollback *Rollback `json:"rollback,omitempty"`

	// HealthyRenders has the renders to which a rollback can go without naming a run.
	// +optional
	HealthyRenders HealthyRenders `json:"healthyRenders,omitempty"`

	// DeployedDigest is the digest that healthyRenders has, or would have, for the last release that was in sync.
	// +optional
	DeployedDigest string `json:"deployedDigest,omitempty"`

	// Marked has the ids of the held objects that Sluice has annotated, so that helm-controller would keep them.
	// +optional
	Marked []string `json:"marked,omitempty"`

	// HeldStorageNamespace takes the place of storageNamespace while an uninstall is held. Without that
	// field, helm-controller uninstalls nothing.
	// +optional
	HeldStorageNamespace string `json:"heldStorageNamespace,omitempty"`

	// Kept has the ids of the inventory that an uninstall would leave, such as the CRDs of a crds folder.
	// +optional
	Kept []string `json:"kept,omitempty"`
}

// Flux returns a copy of r in Flux's own type, whose methods know the defaults.
func (r *HelmRelease) Flux() *helmv2.HelmRelease {
	flux := helmv2.HelmRelease{TypeMeta: r.TypeMeta, ObjectMeta: r.ObjectMeta, Spec: r.Spec.HelmReleaseSpec, Status: r.Status.HelmReleaseStatus}
	flux.Status.StorageNamespace = r.Status.InstalledStorageNamespace()
	return flux.DeepCopy()
}

// InstalledStorageNamespace returns the namespace of the installed release's records, or "" if there is none.
func (s *HelmReleaseStatus) InstalledStorageNamespace() string {
	return cmp.Or(s.StorageNamespace, s.HeldStorageNamespace)
}
