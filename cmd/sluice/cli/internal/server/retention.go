package server

import (
	"context"
	"time"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	fleetv1 "github.com/sluice-gitops/sluice/api/fleet"
	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/cmd/sluice/cli/internal/kube"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/exclusive"
	"github.com/sluice-gitops/sluice/internal/controller/fleet"
	"github.com/sluice-gitops/sluice/internal/history/retention"
	"github.com/sluice-gitops/sluice/store"
)

// Retention says which runs the controller keeps, and how often it drops the others.
type Retention struct {
	Policy retention.Policy
	Bound  retention.Bound
	// TrimInterval is for runs. CollectInterval is for payloads, which takes a read of the whole log.
	TrimInterval, CollectInterval time.Duration
}

func (s *server) addRetention(mgr manager.Manager, env *controller.Env) error {
	// The store has no object of its own, so its Lease stands for it.
	lease := &corev1.ObjectReference{
		APIVersion: coordinationv1.SchemeGroupVersion.String(), Kind: "Lease",
		Namespace: kube.RuntimeNamespace(), Name: exclusive.LeaseName(s.Controller.Scope),
	}
	keeper := &retention.Keeper{
		Engine: s.engine,
		Policy: s.Retention.Policy,
		Bound:  s.Retention.Bound,
		Gone:   goneFrom(mgr.GetAPIReader()),
		Needed: neededRuns{cluster: mgr.GetAPIReader(), env: env}.of,
		Alert: func(reason, message string) {
			env.Options.Events.Event(lease, corev1.EventTypeWarning, reason, message)
		},
	}
	return mgr.Add(manager.RunnableFunc(func(ctx context.Context) error {
		keeper.Run(ctx, s.Retention.TrimInterval, s.Retention.CollectInterval, s.Logger)
		return nil
	}))
}

// goneFrom returns a function that reports an object as deleted only if the API server answers NotFound.
func goneFrom(cluster client.Reader) func(context.Context, bus.Key) (bool, error) {
	return func(ctx context.Context, key bus.Key) (bool, error) {
		object := &metav1.PartialObjectMetadata{}
		object.SetGroupVersionKind(kindOf(key))
		err := cluster.Get(ctx, client.ObjectKey{Namespace: key.Namespace, Name: key.Name}, object)
		switch {
		case apimeta.IsNoMatchError(err):
			return false, nil
		case err == nil && key.Kind == fleetv1.Kind && key.Cluster != store.LocalCluster:
			return fleet.TrialsAreUnused(ctx, cluster, key)
		}
		return apierrors.IsNotFound(err), client.IgnoreNotFound(err)
	}
}

func kindOf(key bus.Key) schema.GroupVersionKind {
	if kind, applies := kube.ApplierKinds()[store.OwnerKind(key)]; applies {
		return kind
	}
	if key.Kind == fleetv1.Kind {
		return fleetv1.GroupVersion().WithKind(fleetv1.Kind)
	}
	return sourcev1.GroupVersion.WithKind(store.OwnerKind(key))
}
