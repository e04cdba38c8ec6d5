package kustomization

import (
	"context"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/drift"
	"github.com/sluice-gitops/sluice/internal/controller/reconciler"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

// Watched implements [reconciler.Workload].
func (r *reconciliation) Watched(ctx context.Context) (watched reconciler.Watched, err error) {
	k := r.object
	watched.Patched = k.Status.LivePatched
	if inventory := k.Status.Inventory; inventory != nil {
		watched.Rendered = inventory.Entries
	}
	watched.Target, err = r.c.env.TargetOf(ctx, k.Namespace, &k.Spec)
	return watched, err
}

// Desired implements [reconciler.Workload].
func (r *reconciliation) Desired(ctx context.Context, run *controller.Run) (drift.Desired, error) {
	objects, _, objectsErr := controller.Payload(ctx, run, stages.ObjectsSlot)
	claims, _, claimsErr := controller.Payload(ctx, run, stages.ClaimsSlot)
	applied, _, appliedErr := controller.Payload(ctx, run, stages.AppliedSlot)
	objects = slices.DeleteFunc(objects, func(object *unstructured.Unstructured) bool {
		return slices.Contains(applied.Replaced, kubeobj.NameOf(object)) // rendered, and never applied
	})
	spec := &r.object.Spec
	desired := drift.Desired{OwnerName: spec.OwnerName(r.object.Name), Objects: objects, Claims: claims, Ignore: spec.Ignore}
	if run != r.run { // as in a repair's apply
		then, _, err := controller.Payload(ctx, run, stages.SpecSlot)
		desired.Ignore = slices.Concat(desired.Ignore, then.Kustomization.Ignore)
		appliedErr = errors.Join(appliedErr, err)
	}
	return desired, errors.Join(objectsErr, claimsErr, appliedErr)
}

// LastApplied implements [reconciler.Workload].
func (r *reconciliation) LastApplied(ctx context.Context) (*controller.Run, error) {
	k := r.object
	if k.Status.Inventory == nil || k.Status.AdmittedRun == "" {
		return nil, nil
	}
	run, err := reconciler.LastApply(ctx, r.c.env, k, r.run)
	if run == nil || err != nil || !ownsRun(k, run) || !hasApplied(run) {
		return nil, err
	}
	then, found, err := controller.Payload(ctx, run, stages.SpecSlot)
	if !found || !hasSameAccess(k, &then.Kustomization) {
		return nil, err
	}
	return run, nil
}

// NewInputs implements [reconciler.Workload].
func (r *reconciliation) NewInputs(ctx context.Context) reconciler.Inputs {
	return newInputs(ctx, r.c.env, r.object)
}
