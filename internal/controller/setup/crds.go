package setup

import (
	"context"
	"time"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/install"
)

// schemaDelay is how long the API server gets to start using a CRD's new schema. Nothing reports when it has.
const schemaDelay = time.Second

// crdKeeper puts Sluice's fields back in one CRD that Flux also has. Meanwhile it pauses the controllers:
// the API server hides those fields from every read, and drops them for good with any write.
type crdKeeper struct {
	env   *controller.Env
	name  string
	pause *controller.Pause
}

// extendedCRDs names the CRDs in scope to which Sluice adds fields.
func extendedCRDs(scope controller.Scope) []string {
	if scope.Helm {
		return []string{api.KustomizationCRD, api.HelmReleaseCRD}
	}
	return []string{api.KustomizationCRD}
}

// CheckCRDs returns an error unless the cluster's CRDs have all that the controllers need. It first repairs those
// that were overwritten while no controller ran. It must come before any cache, which would lack the hidden fields.
func CheckCRDs(ctx context.Context, cluster client.Client, scope controller.Scope, logger *zap.Logger) error {
	for _, name := range extendedCRDs(scope) {
		repair, err := install.RepairOverwritten(ctx, cluster, name)
		if err != nil {
			return err
		}
		if repair != nil {
			logger.Warn(repair.Message(), zap.String("crd", name))
			awaitSchema(ctx)
		}
	}
	return install.Check(ctx, cluster, scope.FluxSources, scope.Helm)
}

func awaitSchema(ctx context.Context) {
	select {
	case <-time.After(schemaDelay):
	case <-ctx.Done():
	}
}

// addCRDKeepers adds their pauses to the options of env.
func addCRDKeepers(mgr manager.Manager, env *controller.Env) error {
	for _, name := range extendedCRDs(env.Options.Scope) {
		keeper := &crdKeeper{env: env, name: name, pause: &controller.Pause{}}
		env.Options.Pauses = append(env.Options.Pauses, keeper.pause)
		isKept := predicate.NewPredicateFuncs(func(crd client.Object) bool { return crd.GetName() == name })
		err := builder.ControllerManagedBy(mgr).Named(name).
			For(crdMetadata(), builder.WithPredicates(isKept, predicate.GenerationChangedPredicate{})).
			Complete(keeper)
		if err != nil {
			return err
		}
	}
	return nil
}

func crdMetadata() *metav1.PartialObjectMetadata {
	crd := &metav1.PartialObjectMetadata{}
	crd.SetGroupVersionKind(apiextensionsv1.SchemeGroupVersion.WithKind("CustomResourceDefinition"))
	return crd
}

// Reconcile leaves the controllers paused if it fails.
func (k *crdKeeper) Reconcile(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
	k.pause.Set(true)
	repair, err := install.RepairCRD(ctx, k.env.Client, k.name) // the client reads unstructured objects from the API server
	if err != nil {
		return reconcile.Result{}, err
	}
	if repair != nil {
		log.FromContext(ctx).Error(nil, repair.Message())
		k.env.Options.Events.Event(repair.CRD, corev1.EventTypeWarning, "FieldsRestored", repair.Message())
		awaitSchema(ctx)
	}
	k.pause.Set(false)
	return reconcile.Result{}, nil
}
