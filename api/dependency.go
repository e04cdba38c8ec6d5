package api

import "github.com/fluxcd/pkg/apis/meta"

// Dependency is an entry of spec.dependsOn.
type Dependency struct {
	meta.DependencyReference `json:",inline"`

	// Kind of the referent, defaults to the kind of the object that contains the reference.
	// +kubebuilder:validation:Enum=Kustomization;HelmRelease
	// +optional
	Kind string `json:"kind,omitempty"`
}
