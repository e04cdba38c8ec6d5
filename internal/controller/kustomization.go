package controller

import (
	"cmp"
	"context"
	"errors"
	"time"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/fluxcd/pkg/apis/meta"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/engine"
	"github.com/sluice-gitops/sluice/internal/controller/drift"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/store"
)

// kustomizations reconciles Kustomizations.
type kustomizations struct {
	appliers
	// outlines holds what renders have in them.
	outlines *lru.Cache
	// versions holds each object's resourceVersion as its last pass left it.
	versions  *lru.Cache
	drift     *drift.Watcher
	prober    *prober
	shared    sharedRenders
	baselines baselines
	// began is when this process took up the work.
	began time.Time
}

func (c *kustomizations) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	object := &api.Kustomization{}
	key := c.runKeyOf(ctx, request.NamespacedName)
	newest, err := c.newestRun(ctx, key)
	if err != nil {
		return requeue(ctx, 0, err)
	}
	if err = c.read(ctx, request.NamespacedName, object); err == nil && RunKey(object) != key {
		return requeue(ctx, lostRaceDelay, nil) // the cache is behind
	}
	deleting := !object.DeletionTimestamp.IsZero()
	if apierrors.IsNotFound(err) || err == nil && (deleting || object.Spec.Suspend || !c.scope.selects(object)) {
		c.drift.Forget(request.NamespacedName)
		c.baselines.set(request.NamespacedName, baseline{})
	}
	if apierrors.IsNotFound(err) {
		c.prober.forget(request.NamespacedName)
	}
	if apierrors.IsNotFound(err) || deleting && !controllerutil.ContainsFinalizer(object, kustomizev1.KustomizationFinalizer) {
		return requeue(ctx, 0, newest.supersede(ctx, "the Kustomization is gone"))
	}
	if err == nil && !c.scope.selects(object) {
		return reconcile.Result{}, nil
	}
	if err == nil {
		err = c.editFinalizers(ctx, object, controllerutil.AddFinalizer)
	}
	if err != nil {
		return requeue(ctx, 0, err)
	}
	current := &pass{kustomizations: c, object: object, saved: object.Status.DeepCopy(), run: newest}
	wait, err := current.step(ctx)
	if err == nil {
		wait = sooner(wait, current.watchCluster())
		err = current.save(ctx)
	} else if needsOperator(err) {
		current.conditions().failed(meta.ReconciliationFailedReason, clip(err.Error()))
		err = errors.Join(err, current.save(ctx))
	}
	c.noteVersion(request.NamespacedName, object, err)
	return requeue(ctx, wait, err)
}

// pass is one reconcile of one Kustomization. Its methods edit the object's
// status, and those that return a duration ask for another pass after it.
type pass struct {
	*kustomizations
	object *api.Kustomization
	// saved is the status as the cluster has it.
	saved *api.KustomizationStatus
	run   *run

	// Planning finds the source's revision, and the rollback that holds, if any.
	sourceRevision string
	rollback       *api.Rollback
	// starting says that run is about to be the newest no more.
	starting bool
	// rendered is what the run has rendered, once a decision needs it.
	rendered *outline
}

func (p *pass) step(ctx context.Context) (time.Duration, error) {
	if err := p.fold(ctx); err != nil {
		return 0, err
	}
	switch {
	case p.run.writes():
		return p.showProgress(), nil // nothing overtakes an apply
	case p.deleting() && !hasObjectsToDelete(p.object):
		return 0, p.release(ctx)
	case p.object.Spec.Suspend:
		applierOf(p.object).showSuspended()
		return 0, p.run.supersede(ctx, "the Kustomization is suspended")
	}
	plan, err := p.plan(ctx)
	if blocked, ok := errors.AsType[*obstacle](err); ok {
		return p.showObstacle(blocked), p.run.supersede(ctx, blocked.Error())
	}
	if err == nil {
		err = p.showRollback(ctx)
	}
	if err != nil {
		return 0, err
	}
	switch reason := p.run.change(ownerOf(p.object), plan.Inputs); {
	case p.rollback != nil && rollbackSlot.Digest(plan.Inputs) != p.run.rollback():
		return p.start(ctx, plan, onRollback)
	case p.rollback == nil && p.run.rollback() != "" && !p.deleting():
		return p.start(ctx, plan, onRelease)
	case reason != "":
		return p.start(ctx, plan, reason)
	case !p.ownsRun():
		return p.start(ctx, plan, onOldLog)
	case p.run.waitsFor(stages.Gate):
		return p.gate(ctx)
	}
	var pause time.Duration
	for _, look := range []func(context.Context, engine.Plan) (bool, time.Duration, error){p.followUp, p.repairDrift} {
		started, wait, err := look(ctx, plan)
		if started || err != nil {
			return wait, err
		}
		pause = sooner(pause, wait)
	}
	if !p.run.ended() {
		return sooner(pause, p.showProgress()), nil
	}
	wait, err := p.rest(ctx, plan)
	return sooner(pause, wait), err
}

// sooner returns the shorter of two waits, of which 0 is none.
func sooner(a, b time.Duration) time.Duration { return min(cmp.Or(a, b), cmp.Or(b, a)) }

// rest follows an ended run whose inputs still hold.
func (p *pass) rest(ctx context.Context, plan engine.Plan) (time.Duration, error) {
	p.showOutcome() // an obstacle that has since gone may have covered it
	reason, wait := p.run.due(p.object.Spec.Interval.Duration, p.object.Spec.GetRetryInterval())
	if fullPass, due := p.untilFullPass(); due {
		reason = cmp.Or(reason, onInterval)
	} else {
		wait = sooner(wait, fullPass)
	}
	if reason == "" && p.run.endedAs(store.Failed) && p.wasUnreachable() && p.reachable(recently()) {
		reason = onRetry
	}
	if reason != "" {
		return p.start(ctx, plan, reason)
	}
	if p.run.endedAs(store.Failed) && !p.run.passed(stages.Gate) {
		// A dependency may yet bring what the render lacked. The inputs then
		// change, and start a new run; if they do not, the failure stands.
		blocked, err := p.checkDependencies(ctx, plan.Revision)
		if err != nil {
			return 0, err
		}
		if blocked != nil {
			p.showObstacle(blocked)
		}
	}
	return wait, nil
}

// start saves the status first: once a new run is the newest, the old one is
// never folded again.
func (p *pass) start(ctx context.Context, plan engine.Plan, reason trigger) (time.Duration, error) {
	if err := p.run.supersede(ctx, reason.message()); err != nil {
		return 0, err
	}
	if err := errors.Join(p.addOrigins(ctx, plan), p.addLiveStages(ctx, &plan)); err != nil {
		return 0, err
	}
	if reason == onRevision {
		var err error
		if plan, err = p.reuseRender(ctx, plan); err != nil {
			return 0, err
		}
	}
	p.showStart(plan, reason)
	if err := p.save(ctx); err != nil {
		return 0, err
	}
	plan.Reason, plan.Message = string(reason), cmp.Or(plan.Message, reason.message())
	plan.AfterQuiet = p.wasQuiet(ctx)
	first, wait, err := p.launch(ctx, plan)
	if p.starting = first.Next != string(stages.Gate); p.starting || err != nil {
		return wait, err
	}
	// With no stage to wait for, nothing would wake it.
	p.run, p.rendered = &run{Run: store.Run{first}, owner: ownerOf(p.object), engine: p.engine}, nil
	return p.gate(ctx)
}

// save writes the status if it has changed. It fails with a conflict if the
// object has, so no decision is saved for a spec that it did not see.
func (p *pass) save(ctx context.Context) error {
	settle(p.object.Status.Conditions, p.saved.Conditions)
	if equality.Semantic.DeepEqual(&p.object.Status, p.saved) {
		return nil
	}
	if err := p.client.Status().Update(ctx, p.object); err != nil {
		return err
	}
	before := p.saved
	p.saved = p.object.Status.DeepCopy()
	return p.announce(ctx, before)
}

func (p *pass) deleting() bool { return !p.object.DeletionTimestamp.IsZero() }

// release lets the cluster remove a deleted Kustomization.
func (p *pass) release(ctx context.Context) error {
	if err := p.run.supersede(ctx, onDeletion.message()); err != nil {
		return err
	}
	if err := p.save(ctx); err != nil { // for its Events
		return err
	}
	if err := p.announceAbandoned(ctx); err != nil {
		return err
	}
	return p.editFinalizers(ctx, p.object, controllerutil.RemoveFinalizer)
}

// hasObjectsToDelete reports whether a deleted Kustomization needs a last run.
// One that succeeds empties the inventory.
func hasObjectsToDelete(object *api.Kustomization) bool {
	if status := object.Status; object.Spec.Suspend || status.Inventory == nil || len(status.Inventory.Entries)+len(status.LivePatched) == 0 {
		return false
	}
	switch object.Spec.DeletionPolicy {
	case "", kustomizev1.DeletionPolicyMirrorPrune:
		return object.Spec.Prune
	case kustomizev1.DeletionPolicyDelete, kustomizev1.DeletionPolicyWaitForTermination:
		return true
	}
	return false
}
