package api

import (
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/fluxcd/pkg/apis/kustomize"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// +kubebuilder:object:root=true
// +kubebuilder:storageversion
// +kubebuilder:subresource:status
// +kubebuilder:resource:shortName=ks,categories=all;fluxcd;fluxcd-appliers
// +kubebuilder:metadata:annotations="kustomize.toolkit.fluxcd.io/substitute=disabled"
// +kubebuilder:printcolumn:name="Age",type="date",JSONPath=".metadata.creationTimestamp"
// +kubebuilder:printcolumn:name="Ready",type="string",JSONPath=".status.conditions[?(@.type==\"Ready\")].status"
// +kubebuilder:printcolumn:name="Status",type="string",JSONPath=".status.conditions[?(@.type==\"Ready\")].message"

// Kustomization keeps a cluster in step with one path of a source.
type Kustomization struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec KustomizationSpec `json:"spec,omitempty"`
	// +kubebuilder:default:={"observedGeneration":-1}
	Status KustomizationStatus `json:"status,omitempty"`
}

// +kubebuilder:object:root=true

// KustomizationList is a list of Kustomizations.
type KustomizationList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []Kustomization `json:"items"`
}

// KustomizationStatus is Flux's status with Sluice's optional fields.
type KustomizationStatus struct {
	kustomizev1.KustomizationStatus `json:",inline"`
	RunStatus                       `json:",inline"`

	// LastChangingRun is the id of the newest run that created, changed or deleted an object.
	// +optional
	LastChangingRun string `json:"lastChangingRun,omitempty"`

	// Deletions are the objects that are no longer rendered, and not deleted yet.
	// +optional
	Deletions *Deletions `json:"deletions,omitempty"`

	// Terminating lists the objects that were pruned, and that finalizers keep from going.
	// +optional
	Terminating []kustomizev1.ResourceRef `json:"terminating,omitempty"`

	// ClusterID identifies the cluster of spec.kubeConfig, so that two kubeconfigs of one cluster count as one.
	// +optional
	ClusterID string `json:"clusterID,omitempty"`

	// Rivals names the other Kustomizations that render one of this one's objects.
	// +optional
	Rivals []string `json:"rivals,omitempty"`

	// Rollback is set while a recorded render stands in for the source.
	// +optional
	Rollback *Rollback `json:"rollback,omitempty"`

	// HealthyRenders has the renders to which a rollback can go without naming a run.
	// +optional
	HealthyRenders HealthyRenders `json:"healthyRenders,omitempty"`

	// Soak says for how long a Fleet's member has been healthy, if its wave soaks.
	// +optional
	Soak *Soak `json:"soak,omitempty"`

	// LivePatched lists the objects that live patches have changed. They are never pruned.
	// +optional
	LivePatched []kustomizev1.ResourceRef `json:"livePatched,omitempty"`
}

// KustomizationSpec is Flux's spec with Sluice's optional fields.
type KustomizationSpec struct {
	kustomizev1.KustomizationSpec `json:",inline"`

	// DependsOn names the Kustomizations and HelmReleases that must be ready before this one is applied.
	// +optional
	DependsOn []Dependency `json:"dependsOn,omitempty"`

	// Patches are strategic merge or JSON 6902 patches, applied in order.
	// +optional
	Patches []Patch `json:"patches,omitempty"`

	// StrictPatches fails a run that has a patch which matches nothing.
	// +optional
	StrictPatches bool `json:"strictPatches,omitempty"`

	// Member is set by a Fleet on the Kustomizations that it makes.
	// +optional
	Member *Membership `json:"member,omitempty"`
}

// AfterNamespace is the one value of [Patch.After].
const AfterNamespace = "namespace"

// Patch is an entry of spec.patches.
type Patch struct {
	kustomize.Patch `json:",inline"`

	// Recursive also applies the patch in every Flux Kustomization below this one.
	// +optional
	Recursive bool `json:"recursive,omitempty"`

	// Charts also applies the patch to what the HelmReleases in its reach render, as their last post-renderer.
	// +optional
	Charts bool `json:"charts,omitempty"`

	// After delays the patch until names and namespaces are final.
	// +kubebuilder:validation:Enum=namespace
	// +optional
	After string `json:"after,omitempty"`

	// Live selects objects in the cluster that this Kustomization does not render.
	// +optional
	Live bool `json:"live,omitempty"`

	// Optional says that matching nothing is expected.
	// +optional
	Optional bool `json:"optional,omitempty"`

	// InheritedFrom is set by Sluice on the copies of a recursive patch.
	// +optional
	InheritedFrom *PatchOrigin `json:"inheritedFrom,omitempty"`
}

// PatchOrigin says where a recursive patch was declared.
type PatchOrigin struct {
	// Kustomization is the namespace/name of the declaring Kustomization.
	Kustomization string `json:"kustomization"`

	// Index is the patch's place in that Kustomization's spec.patches.
	Index int `json:"index"`
}

// ChecksHealth reports whether a run ends with health checks.
func (s *KustomizationSpec) ChecksHealth() bool { return s.Wait || len(s.HealthChecks) > 0 }
