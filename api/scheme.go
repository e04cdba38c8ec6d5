package api

import (
	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// AddToScheme registers Sluice's Kustomization and HelmRelease. They take the
// place of Flux's, so a scheme can hold only one of each.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(kustomizev1.GroupVersion, &Kustomization{}, &KustomizationList{})
	metav1.AddToGroupVersion(scheme, kustomizev1.GroupVersion)
	scheme.AddKnownTypes(helmv2.GroupVersion, &HelmRelease{}, &HelmReleaseList{})
	metav1.AddToGroupVersion(scheme, helmv2.GroupVersion)
	return nil
}

// The CRDs to which Sluice adds fields.
const (
	KustomizationCRD = "kustomizations.kustomize.toolkit.fluxcd.io"
	// HelmReleaseCRD is installed with the rest, and needed only by serve --helm.
	HelmReleaseCRD = "helmreleases.helm.toolkit.fluxcd.io"
)

// IsServedCRD reports whether name is that of a CRD which sluice install owns.
// Where source-controller keeps the sources, their CRDs are Flux's.
func IsServedCRD(name string, fluxSources bool) bool {
	switch name {
	case "gitrepositories.source.toolkit.fluxcd.io", "ocirepositories.source.toolkit.fluxcd.io",
		"buckets.source.toolkit.fluxcd.io", "externalartifacts.source.toolkit.fluxcd.io",
		"helmrepositories.source.toolkit.fluxcd.io", "helmcharts.source.toolkit.fluxcd.io":
		return !fluxSources
	}
	return name == KustomizationCRD || name == HelmReleaseCRD || name == "fleets.sluice.gitops" || name == "changepolicies.sluice.gitops"
}
