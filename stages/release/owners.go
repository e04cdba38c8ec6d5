package release

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/fluxcd/cli-utils/pkg/object"
	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/fluxcd/pkg/apis/meta"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/stages/kit/helmspec"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

// The annotations by which Helm knows the objects of a release.
const (
	releaseNameAnnotation      = "meta.helm.sh/release-name"
	releaseNamespaceAnnotation = "meta.helm.sh/release-namespace"
)

// releaseOf returns the release in an object's annotations, which name no storage namespace.
func releaseOf(live metav1.Object) helmspec.Identity {
	return helmspec.Identity{Name: live.GetAnnotations()[releaseNameAnnotation], Namespace: live.GetAnnotations()[releaseNamespaceAnnotation]}
}

// otherRelease returns the namespace/name of the release in an object's annotations, unless that is own or there is none.
func otherRelease(live metav1.Object, own helmspec.Identity) string {
	release := releaseOf(live)
	isOwn := release.Name == own.Name && release.Namespace == own.Namespace
	if release.Name == "" || isOwn {
		return ""
	}
	return release.Namespace + "/" + release.Name
}

// otherOwners finds out who else manages the objects that one Helm action is about to delete.
type otherOwners struct {
	run *reconciliation
	own helmspec.Identity
	// releases has all HelmReleases, once they are needed.
	releases *api.HelmReleaseList
}

// handOver leaves a live object to whoever else manages it, and names that owner. It returns "" if there is none.
//
// It takes the release's marks off the object, on condition that the object has not changed. A Kustomization does the
// same, so of two owners that drop an object at once, one finds itself alone and deletes the object.
func (o *otherOwners) handOver(ctx context.Context, id object.ObjMetadata, live *metav1.PartialObjectMetadata) (owner string, err error) {
	if other := otherRelease(live, o.own); other != "" {
		return "the release " + other, nil
	}
	relabelled := live.DeepCopy()
	kustomization, err := o.kustomization(ctx, id, live)
	if err != nil {
		return "", err
	}
	if kustomization != "" {
		owner = "the Kustomization " + kustomization
		markForKustomization(relabelled, kustomization)
	} else {
		release, err := o.release(ctx, id)
		if release == nil {
			return "", err
		}
		owner = "the HelmRelease " + client.ObjectKeyFromObject(release).String()
		markForRelease(relabelled, release)
	}
	err = o.run.cluster.client.Patch(ctx, relabelled, client.MergeFromWithOptions(live, client.MergeFromWithOptimisticLock{}), client.FieldOwner(fieldManager))
	if apierrors.IsForbidden(err) {
		return owner, nil // the object stays all the same
	}
	return owner, client.IgnoreNotFound(err)
}

// kustomization returns the namespace/name of a Kustomization that has applied the object, or that the gate found to render it.
func (o *otherOwners) kustomization(ctx context.Context, id object.ObjMetadata, live metav1.Object) (string, error) {
	cleared := o.run.clearance.HandOver[id.String()]
	name, labelled := kubeobj.ParentOf(live)
	if !labelled {
		return cleared, nil
	}
	readers := []client.Reader{o.run.targets.Own().Client}
	if !o.run.installation.Here {
		readers = append(readers, o.run.cluster.client) // that cluster may have a reconciler of its own
	}
	for _, reader := range readers {
		k := &api.Kustomization{}
		switch err := reader.Get(ctx, name, k); {
		case apierrors.IsNotFound(err), apierrors.IsForbidden(err), apimeta.IsNoMatchError(err):
		case err != nil:
			return "", fmt.Errorf("reading the Kustomization %s: %w", name, err)
		case k.DeletionTimestamp.IsZero() && k.Status.Inventory != nil && lists(k.Status.Inventory.Entries, id):
			return name.String(), nil
		}
	}
	return cleared, nil
}

// release returns a HelmRelease whose release has the object, or that the gate found to render it. It is nil if there is none.
func (o *otherOwners) release(ctx context.Context, id object.ObjMetadata) (*api.HelmRelease, error) {
	if o.releases == nil {
		all := &api.HelmReleaseList{}
		if err := o.run.targets.Own().Client.List(ctx, all); err != nil {
			return nil, fmt.Errorf("listing the HelmReleases: %w", err)
		}
		o.releases = all
	}
	for i := range o.releases.Items {
		other := &o.releases.Items[i]
		installed, _ := helmspec.InstalledIdentity(other)
		if other.UID == o.run.object.UID || installed == o.own || !other.DeletionTimestamp.IsZero() {
			continue
		}
		if o.run.clearance.ToRelease[id.String()] == client.ObjectKeyFromObject(other).String() {
			return other, nil
		}
		// A release that is changing may be dropping the object too. The gate has asked its render, but not for a remediation.
		changing := apimeta.IsStatusConditionPresentAndEqual(other.Status.Conditions, meta.ReadyCondition, metav1.ConditionUnknown)
		counts := !changing || o.run.spared != nil
		if counts && lists(inventoryOf(&other.Status.HelmReleaseStatus), id) && o.run.sharesCluster(ctx, other) {
			return other, nil
		}
	}
	return nil, nil
}

func lists(inventory []kustomizev1.ResourceRef, id object.ObjMetadata) bool {
	wanted := id.String()
	return slices.ContainsFunc(inventory, func(entry kustomizev1.ResourceRef) bool { return entry.ID == wanted })
}

// markForKustomization writes the owner labels too, which the Kustomization never does if the object is marked IfNotPresent.
func markForKustomization(live *metav1.PartialObjectMetadata, owner string) {
	delete(live.Annotations, releaseNameAnnotation)
	delete(live.Annotations, releaseNamespaceAnnotation)
	delete(live.Labels, helmv2.GroupVersion.Group+"/name")
	delete(live.Labels, helmv2.GroupVersion.Group+"/namespace")
	namespace, name, _ := strings.Cut(owner, "/")
	setOwnerLabels(live, kustomizev1.GroupVersion.Group, types.NamespacedName{Namespace: namespace, Name: name})
}

func markForRelease(live *metav1.PartialObjectMetadata, owner *api.HelmRelease) {
	release := helmspec.DesiredIdentity(owner)
	live.Annotations = labels.Merge(live.Annotations, labels.Set{releaseNameAnnotation: release.Name, releaseNamespaceAnnotation: release.Namespace})
	setOwnerLabels(live, helmv2.GroupVersion.Group, client.ObjectKeyFromObject(owner))
}

func setOwnerLabels(live *metav1.PartialObjectMetadata, group string, owner types.NamespacedName) {
	live.Labels = labels.Merge(live.Labels, labels.Set{group + "/namespace": owner.Namespace, group + "/name": owner.Name})
}
