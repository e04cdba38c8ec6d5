package kubeobj

import (
	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/sluice-gitops/sluice/api/changepolicy"
	fleetv1 "github.com/sluice-gitops/sluice/api/fleet"
)

// HoldsData reports whether deleting an object of the kind loses data, or deletes objects that it contains.
func HoldsData(kind schema.GroupKind) bool {
	switch kind {
	case schema.GroupKind{Kind: "Namespace"},
		schema.GroupKind{Kind: "PersistentVolumeClaim"},
		schema.GroupKind{Kind: "PersistentVolume"},
		schema.GroupKind{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"}:
		return true
	}
	return false
}

// IsGuarded reports whether creating an object of the kind again would not make up for its deletion.
// While a ChangePolicy is gone, the changes that it holds land.
func IsGuarded(kind schema.GroupKind) bool {
	return HoldsData(kind) || ManagesObjects(kind) || kind == changepolicy.GroupKind()
}

// ManagesObjects reports whether deleting an object of the kind can delete all that it has applied.
func ManagesObjects(kind schema.GroupKind) bool {
	switch kind {
	case kustomizev1.GroupVersion.WithKind(kustomizev1.KustomizationKind).GroupKind(),
		helmv2.GroupVersion.WithKind(helmv2.HelmReleaseKind).GroupKind(),
		fleetv1.GroupVersion().WithKind(fleetv1.Kind).GroupKind():
		return true
	}
	return false
}
