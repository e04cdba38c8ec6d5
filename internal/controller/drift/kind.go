package drift

import (
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

// Kind is the kind of the owners whose objects a [Watcher] watches. Each kind writes and marks them in its own way.
type Kind string

// The kinds.
const (
	Kustomizations Kind = kustomizev1.KustomizationKind
	HelmReleases   Kind = helmv2.HelmReleaseKind
)

func (k Kind) group() string {
	if k == HelmReleases {
		return helmv2.GroupVersion.Group
	}
	return kustomizev1.GroupVersion.Group
}

// nameLabel and namespaceLabel name the owner, on every object that it applies.
func (k Kind) nameLabel() string      { return k.group() + "/name" }
func (k Kind) namespaceLabel() string { return k.group() + "/namespace" }

// isApplier reports whether the entry has the fields of a render. Helm without server-side apply writes
// them by an update, and so does the correction of a release's drift.
func (k Kind) isApplier(entry metav1.ManagedFieldsEntry) bool {
	if k == HelmReleases {
		return entry.Manager == "helm-controller" && entry.Subresource == ""
	}
	return entry.Manager == "kustomize-controller" && entry.Operation == metav1.ManagedFieldsOperationApply
}

// isUnmanaged reports whether an object has opted out of repairs.
func (k Kind) isUnmanaged(object metav1.Object) bool {
	if k == HelmReleases {
		return isMarked(object, helmv2.DriftDetectionMetadataKey, helmv2.DriftDetectionDisabledValue)
	}
	return kubeobj.ExcludedBy(object) != ""
}

// isOnlyCreated reports whether an object is left alone once it exists.
func (k Kind) isOnlyCreated(object metav1.Object) bool {
	return k == Kustomizations && kubeobj.SSAIfNotPresent.IsOn(object)
}

func isMarked(object metav1.Object, key, value string) bool {
	return strings.EqualFold(object.GetAnnotations()[key], value) || strings.EqualFold(object.GetLabels()[key], value)
}
