package fleet

import (
	"context"
	"time"

	"github.com/fluxcd/pkg/apis/meta"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/metadata/metadatainformer"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	ctrlsource "sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/sluice-gitops/sluice/api"
	fleetv1 "github.com/sluice-gitops/sluice/api/fleet"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/decision"
	"github.com/sluice-gitops/sluice/internal/controller/rollout"
)

// firstListWait is how long a Fleet waits for Cluster API's clusters before its status says so.
const firstListWait = 5 * time.Second

// clustersOf returns the Fleet's clusters. One whose member's name is another Kustomization's has a fault.
func (c *Controller) clustersOf(ctx context.Context, f *fleetv1.Fleet, members map[string]*api.Kustomization) ([]rollout.Cluster, error) {
	all, err := c.clustersIn(ctx, f.Namespace)
	if err != nil {
		return nil, err
	}
	clusters, err := rollout.Select(f, all)
	if err != nil {
		return nil, invalid(err.Error())
	}
	for i, cluster := range clusters {
		if members[cluster.Name] != nil {
			continue
		}
		name := client.ObjectKey{Namespace: f.Namespace, Name: rollout.MemberName(f, cluster.Name)}
		existing := &api.Kustomization{}
		if c.env.Client.Get(ctx, name, existing) == nil && !isMemberOf(existing, f) {
			clusters[i].Fault = "the Kustomization " + name.Name + " exists, and is not this Fleet's"
		}
	}
	return clusters, nil
}

// clustersIn finds the clusters of a namespace by their Secrets. A cluster of Cluster API
// gets the labels of its Cluster object, since its Secret has none of them.
func (c *Controller) clustersIn(ctx context.Context, namespace string) (clusters []rollout.Cluster, err error) {
	list := &metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: controller.SecretKind + "List"}}
	secrets, err := c.env.ListCached(ctx, list, client.InNamespace(namespace))
	if err != nil {
		return nil, err
	}
	for _, secret := range secrets {
		cluster, isCluster := rollout.ClusterOf(secret)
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

// clusterAPI watches Cluster API's clusters apart from the manager's cache. Every controller
// waits for all of that cache, so a conversion webhook that is down would stop them all.
type clusterAPI struct {
	informer toolscache.SharedIndexInformer
}

// findClusterAPI returns nil if the cluster does not serve Cluster API.
func findClusterAPI(mgr manager.Manager) (*clusterAPI, error) {
	mapping, err := mgr.GetRESTMapper().RESTMapping(schema.GroupKind{Group: rollout.ClusterAPIGroup, Kind: rollout.ClusterAPIKind})
	if apimeta.IsNoMatchError(err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	reader, err := metadata.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return nil, err
	}
	return &clusterAPI{metadatainformer.NewFilteredMetadataInformer(reader, mapping.Resource, metav1.NamespaceAll, 0, nil, nil).Informer()}, nil
}

// watchLabels starts the informer with its controller.
func (c *clusterAPI) watchLabels(concerned handler.MapFunc) ctrlsource.Source {
	events := &ctrlsource.Informer{
		Informer:   c.informer,
		Handler:    handler.EnqueueRequestsFromMapFunc(concerned),
		Predicates: []predicate.Predicate{predicate.LabelChangedPredicate{}},
	}
	return ctrlsource.Func(func(ctx context.Context, queue controller.Queue) error {
		go c.informer.RunWithContext(ctx)
		return events.Start(ctx, queue)
	})
}

// labelsOf never guesses: without its labels, a cluster would leave its Fleet.
func (c *clusterAPI) labelsOf(namespace, name string) (labels.Set, error) {
	select {
	case <-c.informer.HasSyncedChecker().Done():
	case <-time.After(firstListWait):
		return nil, decision.NotReady(meta.DependencyNotReadyReason, "Cluster API's Cluster objects cannot be listed; the log of sluice serve says why")
	}
	found, _, err := c.informer.GetStore().GetByKey(toolscache.NewObjectName(namespace, name).String())
	if object, exists := found.(metav1.Object); exists {
		return object.GetLabels(), nil
	}
	return nil, err
}
