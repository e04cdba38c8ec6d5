package controller

import (
	"context"
	"errors"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/apis/meta"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/engine"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/helmspec"
	"github.com/sluice-gitops/sluice/store"
)

// obstaclePause is between looks at what keeps a release from running. Most such things also wake it.
const obstaclePause = 30 * time.Second

// releases reconciles HelmReleases.
type releases struct{ appliers }

func releaseKey(name client.ObjectKey) bus.Key { return keyOf(helmv2.HelmReleaseKind, name) }

func (c *releases) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	newest, err := c.newestRun(ctx, releaseKey(request.NamespacedName))
	if err != nil {
		return requeue(ctx, 0, err)
	}
	object := &api.HelmRelease{}
	switch err = c.live.Get(ctx, request.NamespacedName, object); {
	case apierrors.IsNotFound(err), !object.DeletionTimestamp.IsZero() && !controllerutil.ContainsFinalizer(object, helmv2.HelmReleaseFinalizer):
		return requeue(ctx, 0, newest.supersede(ctx, "the HelmRelease is gone"))
	case err != nil || !c.scope.selects(object):
		return requeue(ctx, 0, err)
	}
	if err := c.editFinalizers(ctx, object, controllerutil.AddFinalizer); err != nil {
		return requeue(ctx, 0, err)
	}
	current := &releasePass{releases: c, object: object, self: applierOf(object), saved: object.Status.DeepCopy(), run: newest}
	wait, err := current.step(ctx)
	if err == nil {
		err = current.save(ctx)
	} else if needsOperator(err) {
		current.self.state().failed(meta.ReconciliationFailedReason, clip(err.Error()))
		err = errors.Join(err, current.save(ctx))
	}
	return requeue(ctx, wait, err)
}

// releasePass is one reconcile of one HelmRelease, as a [pass] is of a Kustomization.
type releasePass struct {
	*releases
	object *api.HelmRelease
	self   applier
	// saved is the status as the cluster has it.
	saved *api.HelmReleaseStatus
	run   *run
	// released is what the run's apply did, if it got as far as to say.
	released *helmspec.Released
}

func (p *releasePass) step(ctx context.Context) (time.Duration, error) {
	if err := p.fold(ctx); err != nil {
		return 0, err
	}
	switch {
	case p.run.writes():
		p.showProgress() // nothing overtakes an apply
		return 0, nil
	case p.deleting() && !p.mayBeInstalled():
		return 0, p.letGo(ctx)
	case p.object.Spec.Suspend:
		p.self.showSuspended()
		return 0, p.run.supersede(ctx, "the HelmRelease is suspended")
	}
	plan, err := p.plan(ctx)
	if blocked, ok := errors.AsType[*obstacle](err); ok {
		_, wait, err := p.heldBy(ctx, blocked)
		return wait, err
	}
	if err != nil {
		return 0, err
	}
	switch reason := p.run.change(ownerOf(p.object), plan.Inputs); {
	case reason != "":
		return p.start(ctx, plan, reason)
	case !p.ownsRun():
		return p.start(ctx, plan, onOldLog)
	case p.run.waitsFor(stages.Gate):
		return p.gate(ctx)
	case !p.run.ended():
		p.showProgress()
		return 0, nil
	}
	p.showOutcome() // an obstacle that has since gone may have covered it
	reason, wait, err := p.due(ctx)
	if reason == "" || err != nil {
		return wait, err
	}
	return p.start(ctx, plan, reason)
}

// heldBy ends the run and shows why, if the release has an obstacle or an unready dependency. A
// dependency is blamed first, since it often brings the source, the values or the kubeconfig.
func (p *releasePass) heldBy(ctx context.Context, blocked *obstacle) (held bool, wait time.Duration, err error) {
	if !p.deleting() && (blocked == nil || !blocked.stalls()) {
		dependency, err := p.unreadyDependency(ctx, p.self, nil)
		if err != nil {
			return true, 0, err
		}
		if dependency != nil {
			blocked = dependency
		}
	}
	if blocked == nil {
		return false, 0, nil
	}
	if p.self.showObstacle(blocked) {
		wait = obstaclePause
	}
	return true, wait, p.run.supersede(ctx, blocked.message)
}

// start waits for the dependencies, where a Kustomization's run would wait at the gate: templates
// ask the cluster for the APIs and objects that those bring. It saves the status first,
// since the old run is never folded again.
func (p *releasePass) start(ctx context.Context, plan engine.Plan, reason trigger) (time.Duration, error) {
	if held, wait, err := p.heldBy(ctx, nil); held {
		return wait, err
	}
	if err := p.run.supersede(ctx, reason.message()); err != nil {
		return 0, err
	}
	plan.Reason, plan.Message, plan.AfterQuiet = string(reason), reason.message(), p.wasQuiet()
	p.showStart(reason)
	if err := errors.Join(p.run.creditPlugins(ctx, ownerOf(p.object), &plan), p.save(ctx)); err != nil {
		return 0, err
	}
	if reason.repeats() && p.inSync() && !p.deleting() {
		if _, err := p.engine.Start(ctx, p.takingOver(plan)); !store.Lost(err) {
			return 0, err
		}
	}
	if err := p.addHindsight(ctx, plan, reason); err != nil {
		return 0, err
	}
	_, err := p.engine.Start(ctx, plan)
	return 0, err
}

// gate names the run in the status, which fences out all older ones, and lets it go on to apply.
func (p *releasePass) gate(ctx context.Context) (time.Duration, error) {
	if held, wait, err := p.heldBy(ctx, nil); held {
		return wait, err
	}
	p.object.Status.AdmittedRun = p.run.id()
	p.showProgress()
	if err := p.save(ctx); err != nil {
		return 0, err
	}
	return 0, p.run.openGate(ctx, p.self, p.engine.NewPayloads())
}

// save writes the status if it has changed. It fails with a conflict if the object has.
func (p *releasePass) save(ctx context.Context) error {
	settle(p.object.Status.Conditions, p.saved.Conditions)
	if equality.Semantic.DeepEqual(&p.object.Status, p.saved) {
		return nil
	}
	if err := p.client.Status().Update(ctx, p.object); err != nil {
		return err
	}
	p.announce(p.saved)
	p.saved = p.object.Status.DeepCopy()
	return nil
}

func (p *releasePass) deleting() bool { return !p.object.DeletionTimestamp.IsZero() }

// mayBeInstalled reports whether a deleted HelmRelease needs a last run. A suspended one leaves its release behind.
func (p *releasePass) mayBeInstalled() bool {
	status := p.object.Status
	uninstalled := p.ownsRun() && p.run.owner.Deleting && p.run.endedAs(store.Succeeded)
	return !p.object.Spec.Suspend && !uninstalled && (status.StorageNamespace != "" || status.AdmittedRun != "")
}

// letGo lets the cluster remove a deleted HelmRelease.
func (p *releasePass) letGo(ctx context.Context) error {
	if err := p.run.supersede(ctx, onDeletion.message()); err != nil {
		return err
	}
	if !p.object.Spec.Suspend {
		if err := p.removeChart(ctx); err != nil {
			return err
		}
	}
	if err := p.save(ctx); err != nil { // for its Events
		return err
	}
	return p.editFinalizers(ctx, p.object, controllerutil.RemoveFinalizer)
}
