// Package kustomization reconciles Flux Kustomizations, with the loop of package reconciler.
//
// observe.go gathers the facts that package decision asks for, and act.go carries
// its decisions out. fold.go turns a run's events into the status.
package kustomization

import (
	"context"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/decision"
	"github.com/sluice-gitops/sluice/internal/controller/drift"
	"github.com/sluice-gitops/sluice/internal/controller/reconciler"
)

// cacheSize is above the number of Kustomizations that one source is likely to have.
const cacheSize = 8192

// Controller reconciles Kustomizations. All that it keeps in memory is a cache.
type Controller struct {
	env          *controller.Env
	dependencies reconciler.Dependencies
	origins      reconciler.Origins

	snapshots *Snapshots
	shared    *sharedRenders
	reader    *reconciler.Reader
	backlog   *backlog

	// These are set when the controller starts.
	baselines *baselines
	drift     *drift.Watcher
	prober    *prober
}

// reconciliation is one reconcile of one Kustomization.
type reconciliation struct {
	c      *Controller
	object *api.Kustomization
	// run is the object's newest run.
	run    *controller.Run
	drift  *reconciler.Drift
	status *controller.Status[*api.Kustomization]
}

// Reconcile implements [reconcile.Reconciler].
func (c *Controller) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	name := request.NamespacedName
	key := c.env.RunKeyOf(ctx, refTo(name))
	run, err := c.env.RecentRun(ctx, key)
	if err != nil {
		return controller.Requeue(ctx, 0, err)
	}
	object := &api.Kustomization{}
	err = c.reader.Get(ctx, name, object)
	switch {
	case apierrors.IsNotFound(err):
		c.stopWatching(name)
		c.prober.forget(name)
	case err != nil:
	case controller.RunKey(object) != key:
		return controller.Requeue(ctx, controller.ConflictDelay, nil) // the cache is behind
	case controller.IsDeleted(object) || object.Spec.Suspend || !c.env.Options.Scope.Selects(object):
		c.stopWatching(name)
	}
	if claimed, err := reconciler.Claim(ctx, c.env, object, err, run); !claimed {
		return controller.Requeue(ctx, 0, err)
	}

	r := &reconciliation{c: c, object: object, run: run}
	r.status = controller.NewStatus(c.env, object, func(ctx context.Context, before *api.Kustomization) error {
		return emitEvents(ctx, c.env, before, object, run)
	})
	r.status.Mask = reconciler.MaskStatus(c.env, object, run)
	r.drift = reconciler.NewDrift(c.env, c.drift, object, r, object.Spec.Interval.Duration)
	wait, err := reconciler.Reconcile(ctx, r, run, r.drift, r.status)
	if err == nil {
		c.reader.Done(object)
	}
	c.backlog.set(name, run.Phase() == decision.Rendering)
	return controller.Requeue(ctx, wait, err)
}

func refTo(name client.ObjectKey) controller.Ref {
	return controller.Ref{Kind: kustomizev1.KustomizationKind, ObjectKey: name}
}

func (c *Controller) stopWatching(name client.ObjectKey) {
	c.drift.Forget(name)
	c.baselines.set(name, baseline{})
	c.backlog.set(name, false)
}
