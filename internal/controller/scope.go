package controller

import (
	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
)

// Scope says which objects this process reconciles: by default, all. It
// still reads the others, as dependencies and as sources.
type Scope struct {
	Selector labels.Selector
	// FluxSources leaves every source to Flux's source-controller.
	FluxSources bool
	// Helm takes over the HelmReleases from helm-controller.
	Helm bool
}

// ApplierKinds returns the kinds of [Applier] that are in scope.
func (s Scope) ApplierKinds() []string {
	if s.Helm {
		return []string{kustomizev1.KustomizationKind, helmv2.HelmReleaseKind}
	}
	return []string{kustomizev1.KustomizationKind}
}

// Selects reports whether the object's labels put it in scope.
func (s Scope) Selects(object metav1.Object) bool {
	return s.Selector == nil || s.Selector.Matches(labels.Set(object.GetLabels()))
}

// ReconcilesRelease is false for a HelmRelease that is left to another controller.
func (s Scope) ReconcilesRelease(release metav1.Object) bool { return s.Helm && s.Selects(release) }

// LabelKeys returns the labels that the selector looks at.
func (s Scope) LabelKeys() (keys []string) {
	if s.Selector == nil {
		return nil
	}
	requirements, _ := s.Selector.Requirements()
	for _, requirement := range requirements {
		keys = append(keys, requirement.Key())
	}
	return keys
}

// Fetches reports whether Sluice fetches a source and writes its status. Of any
// other source, it only mirrors the artifact.
func (s Scope) Fetches(view sourcespec.View) bool {
	return !s.FluxSources && !view.Kind.External && s.Selects(view)
}
