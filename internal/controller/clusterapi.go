package controller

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
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/sluice-gitops/sluice/internal/controller/rollout"
)

// firstListWait is how long a Fleet waits for Cluster API's clusters before its status says so.
const firstListWait = 5 * time.Second

// clusterAPI watches Cluster API's clusters apart from the manager's cache. Every
// controller waits for all of that, so a conversion webhook that is down would stop them all.
type clusterAPI struct{ toolscache.SharedIndexInformer }

// findClusterAPI returns nil if the cluster does not serve it.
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

// relabelled starts the watch with its controller.
func (c *clusterAPI) relabelled(wake handler.MapFunc) source.Source {
	events := &source.Informer{Informer: c, Handler: handler.EnqueueRequestsFromMapFunc(wake), Predicates: []predicate.Predicate{predicate.LabelChangedPredicate{}}}
	return source.Func(func(ctx context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
		go c.RunWithContext(ctx)
		return events.Start(ctx, queue)
	})
}

// labelsOf never guesses: without its labels, a cluster would leave its Fleet.
func (c *clusterAPI) labelsOf(namespace, name string) (labels.Set, error) {
	select {
	case <-c.HasSyncedChecker().Done():
	case <-time.After(firstListWait):
		return nil, &obstacle{meta.DependencyNotReadyReason, "Cluster API's Cluster objects cannot be listed; the log of sluice serve says why"}
	}
	found, _, err := c.GetStore().GetByKey(toolscache.NewObjectName(namespace, name).String())
	if object, exists := found.(metav1.Object); exists {
		return object.GetLabels(), nil
	}
	return nil, err
}
