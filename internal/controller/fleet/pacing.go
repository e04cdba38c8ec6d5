package fleet

import (
	"context"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	fleetv1 "github.com/sluice-gitops/sluice/api/fleet"
	"github.com/sluice-gitops/sluice/internal/controller"
)

const (
	pausePerCluster = 500 * time.Microsecond
	longestPause    = 2 * time.Second
)

// pauseFor returns for how long a Fleet collects the changes of its members. A reconcile plans for every cluster and
// writes the state of each, so one for each change would make the cost of a rollout quadratic.
func pauseFor(f *fleetv1.Fleet) time.Duration {
	return min(time.Duration(len(f.Status.Clusters))*pausePerCluster, longestPause)
}

// enqueueFleet reconciles the Fleet of a member that has changed, after [pauseFor]. Later changes do not put that off.
func enqueueFleet(cached client.Reader) handler.EventHandler {
	enqueue := func(ctx context.Context, queue controller.Queue, member client.Object) {
		for _, name := range fleetOf(member) {
			f := &fleetv1.Fleet{}
			_ = cached.Get(ctx, name, f, client.UnsafeDisableDeepCopy) // a Fleet that is not cached gets no pause
			queue.AddAfter(reconcile.Request{NamespacedName: name}, pauseFor(f))
		}
	}
	return handler.Funcs{
		CreateFunc: func(ctx context.Context, e event.CreateEvent, queue controller.Queue) { enqueue(ctx, queue, e.Object) },
		DeleteFunc: func(ctx context.Context, e event.DeleteEvent, queue controller.Queue) { enqueue(ctx, queue, e.Object) },
		UpdateFunc: func(ctx context.Context, e event.UpdateEvent, queue controller.Queue) {
			enqueue(ctx, queue, e.ObjectOld)
			enqueue(ctx, queue, e.ObjectNew)
		},
	}
}
