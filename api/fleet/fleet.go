package fleet

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice-gitops/sluice/api"
)

// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:metadata:annotations="kustomize.toolkit.fluxcd.io/substitute=disabled"
// +kubebuilder:validation:XValidation:rule="size(self.metadata.name) <= 57",message="a Fleet's name goes into a label, so it has at most 57 characters"
// +kubebuilder:printcolumn:name="Age",type="date",JSONPath=".metadata.creationTimestamp"
// +kubebuilder:printcolumn:name="Ready",type="string",JSONPath=".status.conditions[?(@.type==\"Ready\")].status"
// +kubebuilder:printcolumn:name="Status",type="string",JSONPath=".status.conditions[?(@.type==\"Ready\")].message"

// Fleet keeps many clusters in step with one path of a source, wave by wave.
type Fleet struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec Spec `json:"spec"`
	// +kubebuilder:default:={"observedGeneration":-1}
	Status Status `json:"status,omitempty"`
}

// +kubebuilder:object:root=true

// FleetList is a list of Fleets.
type FleetList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []Fleet `json:"items"`
}

// Spec says what a Fleet's clusters get, and in which order.
type Spec struct {
	// ClusterSelector picks among the clusters of the Fleet's namespace. An empty one picks all.
	ClusterSelector metav1.LabelSelector `json:"clusterSelector"`

	// Template is the Kustomization that each cluster gets.
	Template Template `json:"template"`

	// Overrides add variables and patches for some clusters, in order.
	// +optional
	Overrides []Override `json:"overrides,omitempty"`

	// Waves go one after another. A cluster is in the first that selects it, or
	// else in a last one called "rest".
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=100
	// +optional
	Waves []Wave `json:"waves,omitempty"`

	// DependsOn names other Fleets of the namespace. A cluster is updated only once it is healthy at the newest rollout of each.
	// +kubebuilder:validation:MaxItems=32
	// +optional
	DependsOn []Dependency `json:"dependsOn,omitempty"`

	// MaxInFlight is how many clusters are updated at once: 10 by default.
	// +kubebuilder:validation:Minimum=1
	// +optional
	MaxInFlight int `json:"maxInFlight,omitempty"`

	// Paused lets no further cluster be updated or removed.
	// +optional
	Paused bool `json:"paused,omitempty"`

	// RollbackOnFailure takes a rollout back as soon as a cluster fails in it.
	// +optional
	RollbackOnFailure bool `json:"rollbackOnFailure,omitempty"`
}

// Dependency is another Fleet.
type Dependency struct {
	// +kubebuilder:validation:MinLength=1
	Name string `json:"name"`
}

// Template is a Kustomization without a cluster.
type Template struct {
	// +optional
	Metadata Metadata `json:"metadata,omitzero"`

	// Spec is a Kustomization's. Its deletionPolicy, Orphan by default, says
	// what becomes of the workloads of a cluster that leaves the Fleet.
	// +kubebuilder:validation:XValidation:rule="!has(self.kubeConfig) && !has(self.member)",message="the Fleet sets kubeConfig and member for each cluster"
	// +kubebuilder:validation:XValidation:rule="!has(self.suspend) || !self.suspend",message="to hold a rollout, set the Fleet's spec.paused"
	Spec api.KustomizationSpec `json:"spec"`
}

// Metadata is given to each cluster's Kustomization.
type Metadata struct {
	// +optional
	Labels map[string]string `json:"labels,omitempty"`
	// +optional
	Annotations map[string]string `json:"annotations,omitempty"`
}

// Override is for the clusters that it names, and those that it selects.
// +kubebuilder:validation:XValidation:rule="has(self.clusters) || has(self.selector)",message="an override needs clusters or a selector"
type Override struct {
	// +optional
	Clusters []string `json:"clusters,omitempty"`
	// +optional
	Selector *metav1.LabelSelector `json:"selector,omitempty"`

	// Variables are laid over the template's postBuild.substitute.
	// +optional
	Variables map[string]string `json:"variables,omitempty"`

	// Patches follow the template's.
	// +optional
	Patches []api.Patch `json:"patches,omitempty"`
}

// Wave is clusters that are updated together.
// +kubebuilder:validation:XValidation:rule="self.name != 'rest' || !has(self.selector)",message="the wave called rest takes all that are left, so it has no selector"
// +kubebuilder:validation:XValidation:rule="!has(self.soak) || !has(self.disableWait) || !self.disableWait",message="a soak needs health checks, which disableWait turns off"
type Wave struct {
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	// +kubebuilder:validation:MaxLength=63
	Name string `json:"name"`

	// Selector picks its clusters. Without one, it takes all that are left.
	// +optional
	Selector *metav1.LabelSelector `json:"selector,omitempty"`

	// MaxInFlight takes the place of the Fleet's.
	// +kubebuilder:validation:Minimum=1
	// +optional
	MaxInFlight int `json:"maxInFlight,omitempty"`

	// NeedsApproval has each rollout wait for a person before this wave.
	// +optional
	NeedsApproval bool `json:"needsApproval,omitempty"`

	// Soak is how long each of its clusters must stay healthy before the next wave starts.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=20
	// +kubebuilder:validation:Pattern=`^([0-9]{1,4}h)?([0-9]{1,5}m)?([0-9]{1,6}s)?$`
	// +kubebuilder:validation:MinLength=2
	// +optional
	Soak *metav1.Duration `json:"soak,omitempty"`

	// DisableWait passes the wave as soon as it is applied, if the template has neither wait nor
	// healthChecks. By default, a wave with a selector waits until all its objects are healthy.
	// +optional
	DisableWait bool `json:"disableWait,omitempty"`
}

// NeedsHealth reports whether the wave's clusters must be healthy before it passes. Any wave with a selector leaves clusters to a later one.
func (w Wave) NeedsHealth() bool { return w.Soak != nil || (w.Selector != nil && !w.DisableWait) }
