package web

import (
	"cmp"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/fluxcd/pkg/apis/meta"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/api/fleet"
	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/view"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
	"github.com/sluice-gitops/sluice/store"
)

func kustomizationOwner(k *api.Kustomization) view.Owner {
	status := &k.Status
	owner := newOwner(kustomizev1.KustomizationKind, k, status.Conditions, status.RunStatus, k.Spec.Suspend)
	owner.Revision = cmp.Or(status.LastAppliedRevision, status.LastAttemptedRevision)
	owner.Deletions = withoutDigests(status.Deletions)
	owner.Rollback = status.Rollback
	entries := cmp.Or(status.Inventory, &kustomizev1.ResourceInventory{}).Entries
	owner.Objects = len(entries)
	owner.Inventory = func() []string { return shownNames(entries, status.Masking) }
	if member := k.Spec.Member; member != nil {
		owner.Key = controller.RunKey(k)
		owner.Parent = localKey(fleet.Kind, k.Namespace, member.Fleet)
	}
	return owner
}

func releaseOwner(release *api.HelmRelease) view.Owner {
	status := &release.Status
	owner := newOwner(helmv2.HelmReleaseKind, release, status.Conditions, status.RunStatus, release.Spec.Suspend)
	entries := cmp.Or(status.Inventory, &helmv2.ResourceInventory{}).Entries
	owner.Revision = status.LastAttemptedRevision
	owner.Deletions = withoutDigests(status.Deletions)
	owner.Rollback = status.Rollback
	owner.Objects = len(entries)
	owner.Inventory = func() []string {
		references := make([]kustomizev1.ResourceRef, len(entries))
		for i, entry := range entries {
			references[i].ID = entry.ID
		}
		return shownNames(references, status.Masking)
	}
	return owner
}

func shownNames(inventory []kustomizev1.ResourceRef, masking *api.Masking) []string {
	names := kubeobj.InventoryNames(inventory)
	for i, name := range names {
		names[i] = masking.Show(name)
	}
	return names
}

// withoutDigests leaves out what would let a viewer test guesses about a masked name.
func withoutDigests(deletions *api.Deletions) *api.Deletions {
	if deletions == nil {
		return nil
	}
	shown := deletions.DeepCopy()
	shown.Salt = ""
	for i := range shown.Groups {
		shown.Groups[i].Digests = nil
	}
	return shown
}

func fleetOwner(f *fleet.Fleet) view.Owner {
	owner := newOwner(fleet.Kind, f, f.Status.Conditions, api.RunStatus{}, false)
	owner.Revision = f.Status.Rollout.Revision
	owner.Fleet = &f.Status
	if owner.Reason == string(fleet.Paused) || owner.Reason == string(fleet.AwaitingApproval) {
		owner.State = view.Waiting
	}
	return owner
}

func newOwner(kind string, object client.Object, conditions []metav1.Condition, runs api.RunStatus, suspended bool) view.Owner {
	ready := cmp.Or(apimeta.FindStatusCondition(conditions, meta.ReadyCondition), &metav1.Condition{})
	owner := view.Owner{
		Key:   localKey(kind, object.GetNamespace(), object.GetName()),
		State: view.Progressing, Reason: ready.Reason, Message: ready.Message,
		Run: runs.LastFinishedRun, Applied: runs.AdmittedRun, Warnings: runs.Warnings, MoreWarnings: runs.MoreWarnings,
	}
	switch {
	case suspended:
		owner.State = view.Suspended
	case ready.ObservedGeneration != object.GetGeneration():
	case ready.Status == metav1.ConditionTrue:
		owner.State = view.Ready
	case ready.Reason == meta.DependencyNotReadyReason:
		owner.State = view.Waiting
	case ready.Status == metav1.ConditionFalse:
		owner.State = view.Failed
	}
	name, applied := kubeobj.ParentOf(object)
	if parent := localKey(kustomizev1.KustomizationKind, name.Namespace, name.Name); applied && parent != owner.Key {
		owner.Parent = parent
	}
	return owner
}

func localKey(kind, namespace, name string) bus.Key {
	return bus.Key{Cluster: store.LocalCluster, Kind: kind, Namespace: namespace, Name: name}
}
