package policies

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/prune"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

// IsRestored reports whether the parent of a deleted object renders it and has applied it, as after a revert of its removal.
// Kubernetes cannot take a deletion back, so such an object goes without its workloads, and the parent creates it again.
func IsRestored(ctx context.Context, env *controller.Env, object client.Object) (bool, error) {
	name, hasParent := kubeobj.ParentOf(object)
	if !hasParent {
		return false, nil
	}
	parent := &api.Kustomization{}
	if err := env.Client.Get(ctx, name, parent, client.UnsafeDisableDeepCopy); err != nil || controller.IsDeleted(parent) {
		return false, client.IgnoreNotFound(err)
	}
	kind, err := env.Client.GroupVersionKindFor(object)
	id := prune.ID{GroupKind: kind.GroupKind(), Namespace: object.GetNamespace(), Name: object.GetName()}
	if err != nil || !slices.Contains(prune.InventoryOf(parent), id) {
		return false, err
	}
	admitted, err := env.Engine.Log.LastCallFor(ctx, controller.RunKey(parent), string(stages.Apply))
	if err != nil {
		return false, err
	}
	objects, _, err := controller.Payload(ctx, env.RunOf(admitted), stages.ObjectsSlot)
	return prune.IDsOf(objects)[id], err
}

// EmitRestored says why an object for which [IsRestored] is true has deleted nothing.
func EmitRestored(env *controller.Env, object client.Object) {
	parent, _ := kubeobj.ParentOf(object)
	message := fmt.Sprintf("the Kustomization %s renders it, so it goes without its objects, and is created again", parent)
	env.Options.Events.Event(object, corev1.EventTypeNormal, api.LeftInPlaceReason, message)
}

// WatchParents has control reconcile the deleted objects of a kind when their parent has run.
func WatchParents(ctx context.Context, mgr manager.Manager, env *controller.Env, control *builder.Builder, kind client.Object) error {
	children, err := env.Index(ctx, mgr, kind, "deletedChild", func(object client.Object) []client.ObjectKey {
		if parent, hasParent := kubeobj.ParentOf(object); hasParent && controller.IsDeleted(object) {
			return []client.ObjectKey{parent}
		}
		return nil
	})
	hasRun := controller.OnChangeOf(func(parent *api.Kustomization) string {
		return parent.Status.AdmittedRun + parent.Status.LastChangingRun + parent.Status.LastFinishedRun
	})
	control.Watches(&api.Kustomization{}, handler.EnqueueRequestsFromMapFunc(children), hasRun)
	return err
}
