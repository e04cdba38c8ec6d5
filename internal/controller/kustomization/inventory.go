package kustomization

import (
	"context"
	"slices"

	cliobject "github.com/fluxcd/cli-utils/pkg/object"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/prune"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

// forgetForbidden takes out of a tenant's inventory what the run at the gate no longer renders, and the tenant neither
// has written nor may write. Such an object is another's, or does not exist, and every prune of it would fail.
func forgetForbidden(ctx context.Context, env *controller.Env, k *api.Kustomization, run *controller.Run) error {
	if k.Status.Inventory == nil || !env.Options.Targets.Impersonates(k.Spec.ServiceAccountName) {
		return nil
	}
	objects, found, err := controller.Payload(ctx, run, stages.ObjectsSlot)
	rendered := prune.IDsOf(objects)
	hasStale := slices.ContainsFunc(prune.InventoryOf(k), func(id prune.ID) bool { return !rendered[id] })
	if !found || !hasStale {
		return err
	}
	applied, isKnown, err := lastApplied(ctx, env, k)
	if !isKnown {
		return err
	}
	written := inventoryWithout(applied, applied.Skipped())
	pending := k.Status.Deletions.Fates() // an apply skips these too
	kept := slices.DeleteFunc(slices.Clone(k.Status.Inventory.Entries), func(entry kustomizev1.ResourceRef) bool {
		id, err := cliobject.ParseObjMetadata(entry.ID)
		_, isPending := pending.Of(kubeobj.NameOfID(id))
		mayBeOwn := err != nil || rendered[id] || written[entry.ID] || isPending
		return !mayBeOwn && env.CannotApply(ctx, k.Namespace, &k.Spec, id)
	})
	k.Status.Inventory = &kustomizev1.ResourceInventory{Entries: kept}
	return nil
}

// lastApplied returns what k's last full apply did, which is nothing if it has had none. That is unknown if the log has lost the apply.
func lastApplied(ctx context.Context, env *controller.Env, k *api.Kustomization) (_ stages.Applied, isKnown bool, _ error) {
	last, err := env.LastFullApply(ctx, controller.RunKey(k))
	if err != nil {
		return stages.Applied{}, false, err
	}
	applied, found, err := controller.Payload(ctx, env.RunOf(last), stages.AppliedSlot)
	hasNeverApplied := k.Status.LastAppliedRevision == "" && k.Status.AppliedDigest == ""
	return applied, err == nil && (found || hasNeverApplied), err
}

// inventoryWithout returns the ids in the inventory of an apply, other than those in omitted.
func inventoryWithout(applied stages.Applied, omitted map[string]bool) map[string]bool {
	ids := map[string]bool{}
	for _, entry := range applied.Inventory {
		ids[entry.ID] = !omitted[entry.ID]
	}
	return ids
}
