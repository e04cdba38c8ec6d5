package controller

import (
	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Scope says which objects are this process's to reconcile; by default, all. It
// still reads the others, as dependencies and as sources.
type Scope struct {
	Selector labels.Selector
	// FluxSources leaves every source to Flux's source-controller.
	FluxSources bool
	// Helm takes the HelmReleases too, which are else helm-controller's.
	Helm bool
}

func (s Scope) applierKinds() []string {
	if s.Helm {
		return []string{kustomizev1.KustomizationKind, helmv2.HelmReleaseKind}
	}
	return []string{kustomizev1.KustomizationKind}
}

func (s Scope) selects(object client.Object) bool {
	return s.Selector == nil || s.Selector.Matches(labels.Set(object.GetLabels()))
}

func (s Scope) requirements() (requirements labels.Requirements) {
	if s.Selector != nil {
		requirements, _ = s.Selector.Requirements()
	}
	return requirements
}

// keeps reports whether Sluice fetches a source and writes its status. Of any
// other, it only mirrors the artifact.
func (s Scope) keeps(source sourceView) bool {
	return !s.FluxSources && source.kind != sourcev1.ExternalArtifactKind && s.selects(source)
}
