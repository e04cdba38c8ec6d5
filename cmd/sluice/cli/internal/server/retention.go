package server

import (
	"context"
	"strings"
	"time"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	fleetv1 "github.com/sluice-gitops/sluice/api/fleet"
	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/cmd/sluice/cli/internal/kube"
	"github.com/sluice-gitops/sluice/internal/controller/fleet"
	"github.com/sluice-gitops/sluice/internal/history/retention"
	"github.com/sluice-gitops/sluice/store"
)

// Retention says which runs the controller keeps, and how often it drops the others.
type Retention struct {
	Policy retention.Policy
	// TrimInterval is for runs. CollectInterval is for payloads, which takes a read of the whole log.
	TrimInterval, CollectInterval time.Duration
}

func (s *server) addRetention(mgr manager.Manager) error {
	keeper := &retention.Keeper{Engine: s.engine, Policy: s.Retention.Policy, Gone: goneFrom(mgr.GetAPIReader())}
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
	if kind, applies := kube.ApplierKinds()[key.Kind]; applies {
		return kind
	}
	if key.Kind == fleetv1.Kind {
		return fleetv1.GroupVersion().WithKind(fleetv1.Kind)
	}
	return sourcev1.GroupVersion.WithKind(strings.TrimSuffix(key.Kind, store.MirrorSuffix))
}
