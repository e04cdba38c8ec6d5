package api

import (
	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// +kubebuilder:object:root=true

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
}

// HelmReleaseStatus is Flux's status with Sluice's optional fields.
type HelmReleaseStatus struct {
	helmv2.HelmReleaseStatus `json:",inline"`

	// AdmittedRun is the id of the one run that may write to the cluster.
	// +optional
	AdmittedRun string `json:"admittedRun,omitempty"`
}

// Flux returns a copy of r in Flux's own type, whose methods know the defaults.
func (r *HelmRelease) Flux() *helmv2.HelmRelease {
	flux := helmv2.HelmRelease{TypeMeta: r.TypeMeta, ObjectMeta: r.ObjectMeta, Spec: r.Spec.HelmReleaseSpec, Status: r.Status.HelmReleaseStatus}
	return flux.DeepCopy()
}
