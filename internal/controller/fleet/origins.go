package fleet

import (
	"context"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
	fleetv1 "github.com/sluice-gitops/sluice/api/fleet"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/reconciler"
	"github.com/sluice-gitops/sluice/internal/controller/rollout"
	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

// PutOrigins names the lines of the Fleet that a member's spec came from or, where no render has them, the Fleet's fields.
func PutOrigins(ctx context.Context, env *controller.Env, k *api.Kustomization, inputs *stages.Payloads) (err error) {
	defer controller.RecoverAsError(ctx, &err)
	var written *provenance.Object
	f, err := Of(ctx, env, k)
	if parent, found := kubeobj.ParentOf(f); found {
		written, err = renderOfFleet(ctx, env, parent, f)
	}
	if client.IgnoreNotFound(err) != nil {
		return err
	}
	origins := rollout.Origins(k, written, controller.SourceOf(k.Namespace, &k.Spec).String())
	if written == nil {
		if err := reconciler.AssumeSecrets(ctx, env, origins, f, k, nil); err != nil {
			return err
		}
	}
	return stages.OriginsSlot.Put(ctx, inputs, origins)
}

// renderOfFleet returns f in the last render of parent, unless it has other patches or overrides there.
func renderOfFleet(ctx context.Context, env *controller.Env, parent client.ObjectKey, f *fleetv1.Fleet) (*provenance.Object, error) {
	entry, err := reconciler.LastRender(ctx, env, controller.Ref{Kind: kustomizev1.KustomizationKind, ObjectKey: parent})
	if err != nil {
		return nil, err
	}
	recorded, err := reconciler.LoadRecord(ctx, env, parent, entry)
	if err != nil {
		return nil, err
	}
	for _, object := range recorded.Rendered() {
		var rendered fleetv1.Fleet
		if kubeobj.NameOf(object.Final) == kubeobj.ObjectName(fleetv1.Kind, f.Namespace, f.Name) &&
			runtime.DefaultUnstructuredConverter.FromUnstructured(object.Final.Object, &rendered) == nil &&
			equality.Semantic.DeepEqual(rendered.Spec.Overrides, f.Spec.Overrides) &&
			equality.Semantic.DeepEqual(rendered.Spec.Template.Spec.Patches, f.Spec.Template.Spec.Patches) {
			return object, nil
		}
	}
	return nil, nil
}
