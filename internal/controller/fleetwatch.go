package controller

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/api/fleet"
	"github.com/sluice-gitops/sluice/internal/controller/rollout"
)

// byFleet indexes members by their Fleet.
const byFleet = "fleet"

func fleetOf(k *api.Kustomization) []client.ObjectKey {
	if k.Spec.Member == nil {
		return nil
	}
	return []client.ObjectKey{{Namespace: k.Namespace, Name: k.Spec.Member.Fleet}}
}

func (c *fleets) register(ctx context.Context, mgr manager.Manager) (err error) {
	if err := index(ctx, mgr, &api.Kustomization{}, byFleet, fleetOf); err != nil {
		return err
	}
	control := builder.ControllerManagedBy(mgr).Named("fleet").WithOptions(controllerOptions()).
		For(&fleet.Fleet{}, builder.WithPredicates(predicate.Or[client.Object](predicate.GenerationChangedPredicate{}, predicate.AnnotationChangedPredicate{}, predicate.LabelChangedPredicate{}))).
		Watches(&api.Kustomization{}, handler.EnqueueRequestsFromMapFunc(func(_ context.Context, object client.Object) (requests []reconcile.Request) {
			member, _ := object.(*api.Kustomization)
			for _, name := range fleetOf(member) {
				requests = append(requests, reconcile.Request{NamespacedName: name})
			}
			return requests
		})).
		WatchesMetadata(metadataOf(secretKind), handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, secret client.Object) []reconcile.Request {
			if _, isCluster := rollout.ClusterOf(secret); !isCluster {
				return nil
			}
			return c.beside(ctx, secret)
		}))
	for _, kind := range servedSourceKinds(mgr) {
		if err := index(ctx, mgr, &fleet.Fleet{}, bySource+kind, func(f *fleet.Fleet) []client.ObjectKey {
			return ofKind(kind, applierOf(&api.Kustomization{ObjectMeta: f.ObjectMeta, Spec: f.Spec.Template.Spec}).source)
		}); err != nil {
			return err
		}
		control.Watches(newSource(kind), handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, source client.Object) []reconcile.Request {
			return c.indexed(ctx, &fleet.FleetList{}, bySource+kind, source)
		}), onChangeOf(c.offerOf))
	}
	if c.clusterAPI, err = findClusterAPI(mgr); err != nil {
		return err
	}
	if c.clusterAPI != nil {
		control.WatchesRawSource(c.clusterAPI.relabelled(c.beside))
	}
	return control.Complete(c)
}

// beside finds the Fleets in an object's namespace.
func (c *fleets) beside(ctx context.Context, object client.Object) (requests []reconcile.Request) {
	var list fleet.FleetList
	if err := c.client.List(ctx, &list, client.InNamespace(object.GetNamespace()), client.UnsafeDisableDeepCopy); err != nil && ctx.Err() == nil {
		log.FromContext(ctx).Error(err, "cannot list Fleets")
	}
	for i := range list.Items {
		requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(&list.Items[i])})
	}
	return requests
}

// membersOf returns a Fleet's members by cluster. They are the cache's own: do not change them.
func (a access) membersOf(ctx context.Context, name client.ObjectKey) (map[string]*api.Kustomization, error) {
	var list api.KustomizationList
	err := a.client.List(ctx, &list, client.MatchingFields{byFleet: name.String()}, client.UnsafeDisableDeepCopy)
	members := make(map[string]*api.Kustomization, len(list.Items))
	for i, member := range list.Items {
		members[member.Spec.Member.Cluster] = &list.Items[i]
	}
	return members, err
}

// clustersIn gives a cluster of Cluster API the labels of its Cluster object, since its Secret has none of them.
func (c *fleets) clustersIn(ctx context.Context, namespace string) (clusters []rollout.Cluster, err error) {
	secrets := &metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: secretKind + "List"}}
	if err := c.client.List(ctx, secrets, client.InNamespace(namespace), client.UnsafeDisableDeepCopy); err != nil {
		return nil, err
	}
	for i := range secrets.Items {
		cluster, isCluster := rollout.ClusterOf(&secrets.Items[i])
		if !isCluster {
			continue
		}
		if cluster.InClusterAPI != "" && c.clusterAPI != nil {
			more, err := c.clusterAPI.labelsOf(namespace, cluster.InClusterAPI)
			if err != nil {
				return nil, err
			}
			cluster.Labels = labels.Merge(more, cluster.Labels)
		}
		clusters = append(clusters, cluster)
	}
	return clusters, nil
}
