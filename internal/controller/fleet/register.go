package fleet

import (
	"context"

	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/sluice-gitops/sluice/api"
	fleetv1 "github.com/sluice-gitops/sluice/api/fleet"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/policies"
	"github.com/sluice-gitops/sluice/internal/controller/rollout"
	"github.com/sluice-gitops/sluice/internal/controller/source"
)

// byFleet indexes members by their Fleet.
const byFleet = "fleet"

// cachedCandidates is above the number of Fleets that are likely to be held at once.
const cachedCandidates = 256

// Register adds the controller to mgr.
func Register(ctx context.Context, mgr manager.Manager, env *controller.Env) error {
	if _, err := env.Index(ctx, mgr, &api.Kustomization{}, byFleet, fleetOf); err != nil {
		return err
	}
	fleetsBeside := func(ctx context.Context, object client.Object) []reconcile.Request {
		return env.ListRequests(ctx, &fleetv1.FleetList{}, client.InNamespace(object.GetNamespace()))
	}
	fleetsOfCluster := func(ctx context.Context, secret client.Object) []reconcile.Request {
		if _, isCluster := rollout.ClusterOf(secret); !isCluster {
			return nil
		}
		return fleetsBeside(ctx, secret)
	}
	itself := func(_ context.Context, f client.Object) []reconcile.Request {
		return controller.Requests(client.ObjectKeyFromObject(f))
	}
	edited := predicate.Or[client.Object](predicate.GenerationChangedPredicate{}, predicate.AnnotationChangedPredicate{}, predicate.LabelChangedPredicate{})
	// The reconcile of a Fleet that shows an outage is tried until NATS is back, and then sets Ready again.
	inOutage := predicate.NewPredicateFuncs(controller.ShowsOutage)
	control := controller.NewBuilder(mgr, fleetv1.Kind).
		For(&fleetv1.Fleet{}, builder.WithPredicates(predicate.Or(edited, inOutage))).
		Watches(&api.Kustomization{}, enqueueFleet(env.Client)).
		WatchesRawSource(env.WatchRuns(fleetv1.Kind, itself)).
		WatchesMetadata(controller.MetadataOf(controller.SecretKind), handler.EnqueueRequestsFromMapFunc(fleetsOfCluster))
	dependents, err := env.Index(ctx, mgr, &fleetv1.Fleet{}, byDependency, dependenciesOf)
	if err != nil {
		return err
	}
	control.Watches(&fleetv1.Fleet{}, handler.EnqueueRequestsFromMapFunc(dependents))
	policies.Watch(control, env, fleetv1.Kind, func() client.ObjectList { return &fleetv1.FleetList{} })
	if err := policies.WatchParents(ctx, mgr, env, control, &fleetv1.Fleet{}); err != nil {
		return err
	}
	for _, kind := range controller.ServedSourceKinds(mgr) {
		users, err := env.Index(ctx, mgr, &fleetv1.Fleet{}, controller.BySource+kind.Name, func(object client.Object) []client.ObjectKey {
			f, _ := object.(*fleetv1.Fleet)
			return controller.KeysOfKind(kind.Name, sourceOf(f))
		})
		if err != nil {
			return err
		}
		control.Watches(kind.New(), handler.EnqueueRequestsFromMapFunc(users), source.OnNewOffer(env))
	}
	if err := env.WatchReferences(ctx, mgr, control, &fleetv1.Fleet{}, variableSources); err != nil {
		return err
	}
	clusters, err := findClusterAPI(mgr)
	if err != nil {
		return err
	}
	if clusters != nil {
		control.WatchesRawSource(clusters.watchLabels(fleetsBeside))
	}
	return control.Complete(env.Pausable(&Controller{env: env, clusterAPI: clusters, candidates: lru.New(cachedCandidates)}))
}

// fleetOf names the Fleet of a Kustomization that is a member.
func fleetOf(object client.Object) []client.ObjectKey {
	k, _ := object.(*api.Kustomization)
	if k.Spec.Member == nil {
		return nil
	}
	return []client.ObjectKey{{Namespace: k.Namespace, Name: k.Spec.Member.Fleet}}
}
