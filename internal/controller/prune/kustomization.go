package prune

import (
	"cmp"

	cliobject "github.com/fluxcd/cli-utils/pkg/object"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/fluxcd/pkg/apis/meta"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
	"github.com/sluice-gitops/sluice/stages/kit/target"
)

// InventoryOf leaves out the entries that do not parse. They are never deleted.
func InventoryOf(k *api.Kustomization) (ids []ID) {
	if k.Status.Inventory == nil {
		return nil
	}
	for _, entry := range k.Status.Inventory.Entries {
		if id, err := cliobject.ParseObjMetadata(entry.ID); err == nil {
			ids = append(ids, id)
		}
	}
	return ids
}

// DeletesObjects reports whether deleting k deletes objects, or takes live patches back.
func DeletesObjects(k *api.Kustomization) bool {
	inventory := k.Status.Inventory
	if k.Spec.Suspend || inventory == nil || len(inventory.Entries)+len(k.Status.LivePatched) == 0 {
		return false
	}
	switch k.Spec.DeletionPolicy {
	case "", kustomizev1.DeletionPolicyMirrorPrune:
		return k.Spec.Prune
	case kustomizev1.DeletionPolicyDelete, kustomizev1.DeletionPolicyWaitForTermination:
		return true
	}
	return false
}

// ShareSource reports whether two Kustomizations name the same source.
func ShareSource(a, b *api.Kustomization) bool {
	sourceOf := func(k *api.Kustomization) string {
		reference := k.Spec.SourceRef
		return kubeobj.ObjectName(reference.Kind, cmp.Or(reference.Namespace, k.Namespace), reference.Name)
	}
	return sourceOf(a) == sourceOf(b)
}

// sharesUpstream reports whether k gets the same commits as the Kustomization being planned for, through any source.
func (p planner) sharesUpstream(k *api.Kustomization) bool {
	if ShareSource(k, p.Self) {
		return true
	}
	upstream := p.snapshot.Source(p.Self).Upstream
	return upstream != "" && p.snapshot.Source(k).Upstream == upstream
}

// sharesRevisions reports whether k also gets each commit as soon as it can. A member waits for its wave.
func (p planner) sharesRevisions(k *api.Kustomization) bool {
	return k.Spec.Member == nil && p.Self.Spec.Member == nil && p.sharesUpstream(k)
}

func clusterOf(k *api.Kustomization) target.ClusterRef {
	return target.ClusterOf(k.Namespace, k.Spec.KubeConfig)
}

func keyOf(k *api.Kustomization) types.NamespacedName {
	return types.NamespacedName{Namespace: k.Namespace, Name: k.Name}
}

func kustomizationKind() schema.GroupKind {
	return kustomizev1.GroupVersion.WithKind(kustomizev1.KustomizationKind).GroupKind()
}

func idOf(k *api.Kustomization) ID {
	return ID{GroupKind: kustomizationKind(), Namespace: k.Namespace, Name: k.Name}
}

func nameOf(id ID) string { return kubeobj.NameOfID(id) }

func isDeleted(k *api.Kustomization) bool { return !k.DeletionTimestamp.IsZero() }

func isFailing(k *api.Kustomization) bool {
	return apimeta.IsStatusConditionFalse(k.Status.Conditions, meta.ReadyCondition)
}

// isHalted reports whether k applies nothing until a person acts, or a window opens.
func isHalted(k *api.Kustomization) bool {
	return isFailing(k) || k.Spec.Suspend || k.Status.Change.IsHeld()
}

// isDroppedBy reports whether parent is about to prune child, or would once that is approved.
func isDroppedBy(parent, child *api.Kustomization) bool {
	fate, isStale := parent.Status.Deletions.Fates().Of(nameOf(idOf(child)))
	return isStale && fate.State != api.DeletionMoving && !fate.Replace
}
