// Package helmrelease reconciles HelmReleases, with the loop of package reconciler.
//
// observe.go gathers the facts that package decision asks for, and act.go carries its decisions out.
// admission.go holds a run at the gate if Helm would delete what the guard protects, or what may be moving.
// pruning.go follows the objects that an upgrade has left in place, and reapply.go those that a Kustomization has left to the release.
// peer.go, peerchart.go and underflux.go tell the plans of other owners how far a release is.
// drift.go describes the release's objects for the drift watch.
// rollback.go puts a recorded render in place of the chart.
// What to do with the Helm release itself is decided by the apply stage, whose result fold.go puts in the status.
package helmrelease

import (
	"context"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	ctrlsource "sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/drift"
	"github.com/sluice-gitops/sluice/internal/controller/prune"
	"github.com/sluice-gitops/sluice/internal/controller/reconciler"
)

// Controller reconciles HelmReleases.
type Controller struct {
	env          *controller.Env
	dependencies reconciler.Dependencies
	origins      reconciler.Origins
	snapshots    Snapshots
	reader       *reconciler.Reader
	// drift is set when the controller starts.
	drift *drift.Watcher
}

// Snapshots calls ask with a snapshot of the cluster for a run. It returns the snapshot's first failure to answer.
type Snapshots func(ctx context.Context, run *controller.Run, ask func(prune.Snapshot)) error

// reconciliation is one reconcile of one HelmRelease.
type reconciliation struct {
	c      *Controller
	object *api.HelmRelease
	// run is the object's newest run.
	run    *controller.Run
	drift  *reconciler.Drift
	status *controller.Status[*api.HelmRelease]
}

// Register adds the controller to mgr.
func Register(ctx context.Context, mgr manager.Manager, env *controller.Env, origins reconciler.Origins, snapshots Snapshots) error {
	c := &Controller{env: env, dependencies: reconciler.NewDependencies(mgr, env), origins: origins, snapshots: snapshots, reader: reconciler.NewReader(env)}
	control, err := reconciler.NewBuilder(ctx, mgr, env, reconciler.Watches{
		Kind:          helmv2.HelmReleaseKind,
		Dependencies:  c.dependencies,
		SourceChanged: onNewChart(env),
		References:    referencesOf,
	})
	if err != nil {
		return err
	}
	if err := env.WatchNewOwners(ctx, mgr, control, helmv2.HelmReleaseKind, env.Options.Scope.ApplierKinds()...); err != nil {
		return err
	}
	return control.WatchesRawSource(ctrlsource.Func(c.start)).Complete(env.Pausable(c))
}

// start runs before any reconcile.
func (c *Controller) start(ctx context.Context, queue controller.Queue) error {
	c.drift = drift.New(ctx, drift.HelmReleases, func(name client.ObjectKey) { queue.Add(reconcile.Request{NamespacedName: name}) })
	return nil
}

func referencesOf(object client.Object) []controller.Reference {
	release, _ := object.(*api.HelmRelease)
	references := controller.KubeConfigReferences(release.Spec.KubeConfig)
	for _, from := range release.Spec.ValuesFrom {
		references = append(references, controller.Reference{Kind: from.Kind, Name: from.Name})
	}
	return references
}

// Reconcile implements [reconcile.Reconciler].
func (c *Controller) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	run, err := c.env.RecentRun(ctx, controller.KeyOf(controller.Ref{Kind: helmv2.HelmReleaseKind, ObjectKey: request.NamespacedName}))
	if err != nil {
		return controller.Requeue(ctx, 0, err)
	}
	object := &api.HelmRelease{}
	err = c.reader.Get(ctx, request.NamespacedName, object)
	wantsWatch := correctsDrift(object) && !object.Spec.Suspend && !controller.IsDeleted(object) && c.env.Options.Scope.Selects(object)
	if isKnown := err == nil || apierrors.IsNotFound(err); isKnown && !wantsWatch {
		c.drift.Forget(request.NamespacedName)
	}
	if claimed, err := reconciler.Claim(ctx, c.env, object, err, run); !claimed {
		return controller.Requeue(ctx, 0, err)
	}

	r := &reconciliation{c: c, object: object, run: run}
	r.status = controller.NewStatus(c.env, object, func(ctx context.Context, before *api.HelmRelease) error {
		return emitEvents(ctx, c.env, before, object, run)
	})
	r.status.Mask = reconciler.MaskStatus(c.env, object, run)
	r.drift = reconciler.NewDrift(c.env, c.drift, object, r, object.Spec.Interval.Duration)
	wait, err := reconciler.Reconcile(ctx, r, run, r.drift, r.status)
	if err == nil {
		c.reader.Done(object)
	}
	return controller.Requeue(ctx, wait, err)
}
