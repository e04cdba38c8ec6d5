package kustomization

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fluxcd/pkg/runtime/conditions"
	"github.com/fluxcd/pkg/ssa"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/decision"
	"github.com/sluice-gitops/sluice/internal/controller/helmrelease"
	"github.com/sluice-gitops/sluice/internal/controller/reconciler"
	"github.com/sluice-gitops/sluice/internal/controller/rollout"
	"github.com/sluice-gitops/sluice/internal/controller/source"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
	"github.com/sluice-gitops/sluice/stages/kit/phrase"
)

// Act implements [reconciler.Kind].
func (r *reconciliation) Act(ctx context.Context, next decision.Decision, seen decision.Observation, d *details) (time.Duration, error) {
	if err := r.recordObserved(ctx, seen, d); err != nil {
		return 0, err
	}
	poll := reconciler.RecordHold(r.object, seen, d.inputs)
	wait, err := r.carryOut(ctx, next, seen, d)
	wait = decision.Sooner(wait, poll)
	if err != nil || next.Action == decision.Start || next.Action == decision.SkipApply {
		return wait, err
	}
	return decision.Sooner(wait, r.c.monitorCluster(r.object, r.status.Saved(), r.run)), nil
}

// recordObserved puts in the status what was observed, whatever the decision is.
func (r *reconciliation) recordObserved(ctx context.Context, seen decision.Observation, d *details) error {
	if seen.Pruning != nil && d.pruning != nil {
		markPruning(ctx, r.object, r.run, *d.pruning)
		err := errors.Join(source.RequestFetches(ctx, r.c.env, d.pruning.Fetch), helmrelease.RequestReconciles(ctx, r.c.env, d.pruning.Deletions))
		if err != nil {
			return err
		}
	}
	if seen.Pruning != nil {
		r.object.Status.Terminating = d.terminating
	}
	if seen.Schedule != nil {
		markOutcome(r.object, r.run) // a reason to block that has since gone may have covered it
	}
	return nil
}

func (r *reconciliation) carryOut(ctx context.Context, next decision.Decision, seen decision.Observation, d *details) (time.Duration, error) {
	self := controller.ApplierOf(r.object)
	switch next.Action {
	case decision.Wait:
		return r.c.markProgress(r.object, r.run), nil
	case decision.AwaitPolicy, decision.RollBack: // the shared loop has done these
		return 0, nil
	case decision.Idle:
		if seen.Cluster != nil && seen.Unreachable {
			r.c.markProbe(r.object, r.status.Saved())
		}
		return 0, nil
	case decision.Block:
		var retryAfter time.Duration
		if interval := r.object.Spec.GetRetryInterval(); interval > 0 {
			retryAfter = max(interval, decision.ShortestInterval)
		}
		wait, err := reconciler.Block(ctx, self, r.run, next, retryAfter)
		return decision.Sooner(wait, r.c.dependencies.PollAfter(self, next.NotReady)), err
	case decision.Suspend:
		return 0, reconciler.Suspend(ctx, self, r.run)
	case decision.Finalize:
		return 0, r.finalize(ctx, seen.DeletedWith)
	case decision.Start:
		return r.start(ctx, next.Trigger, *d.inputs)
	case decision.KeepRollback, decision.EndRollback:
		return d.inputs.Hold.Conclude(ctx, r.c.env, self, next.Action)
	case decision.AwaitCluster:
		return r.awaitCluster(*seen.Cluster), nil
	case decision.AwaitPeers:
		wait := decision.Sooner(controller.PollAfter(r.run.Last().Time), r.c.markProgress(r.object, r.run))
		return wait, source.RequestFetches(ctx, r.c.env, d.admission.plan.Fetch)
	case decision.AwaitApproval:
		r.object.Status.Deletions = d.admission.plan.Deletions
		reconciler.MarkHeld(ctx, self, r.run, "")
		controller.ConditionsOf(r.object).MarkFailed(api.DeletionsHeldCondition, conditions.GetMessage(r.object, api.DeletionsHeldCondition))
		return 0, nil
	case decision.Refuse:
		return 0, r.run.Refuse(ctx, next.Refusal)
	case decision.SkipApply:
		return 0, r.skipApply(ctx)
	case decision.Admit:
		return r.admit(ctx, d.admission)
	}
	return 0, fmt.Errorf("a Kustomization has no action %q", next.Action)
}

// start saves the status before it starts the run, since the old run is never folded again.
func (r *reconciliation) start(ctx context.Context, trigger decision.Trigger, inputs reconciler.Inputs) (time.Duration, error) {
	if err := r.run.Supersede(ctx, trigger.Message()); err != nil {
		return 0, err
	}
	plan, err := r.c.newPlan(ctx, r.object, r.run, trigger, inputs)
	if err == nil && trigger == decision.Retry {
		err = countRetry(ctx, r.run, plan.Inputs)
	}
	if err == nil {
		err = r.drift.Explain(ctx, &plan)
	}
	if err != nil {
		return 0, err
	}
	markStart(r.object, plan.Revision, trigger)
	if err := r.status.Save(ctx); err != nil {
		return 0, err
	}
	if r.object.Spec.Member != nil && slices.Contains(plan.Route, stages.Build) {
		return r.c.shared.start(ctx, r.c.env, r.object, r.run, plan)
	}
	wait := quietFor
	if startsSilently(r.object, trigger) {
		wait = r.c.backlog.quiet(client.ObjectKeyFromObject(r.object))
	}
	return wait, r.run.StartNext(ctx, plan, controller.OwnerOf(r.object))
}

// admit writes the status first. The status names the run, which fences out all older runs. Its inventory gains the
// rendered objects, so whatever apply creates can be pruned even if the process and the log are lost halfway.
func (r *reconciliation) admit(ctx context.Context, admitted admission) (time.Duration, error) {
	outputs := r.c.env.Engine.NewPayloads()
	err := stages.ClearanceSlot.Put(ctx, outputs, admitted.clearance)
	if err == nil && admitted.plan.Deletions != nil {
		err = stages.DeletionsSlot.Put(ctx, outputs, admitted.plan.Deletions)
	}
	if err == nil {
		err = helmrelease.RequestReapply(ctx, r.c.env, admitted.plan.ToRelease)
	}
	if err != nil {
		return 0, err
	}
	before := r.object.Status.DeepCopy()
	markAdmitted(r.object, r.run, admitted.objects, admitted.plan.Deletions)
	wait := r.c.markProgress(r.object, r.run)
	err = r.status.Save(ctx)
	if isTooLarge(err) {
		entries := len(r.object.Status.Inventory.Entries)
		r.object.Status = *before
		return 0, r.run.Refuse(ctx, fmt.Sprintf("the cluster cannot store a status with an inventory of %d objects: split the Kustomization", entries))
	}
	if err != nil {
		return 0, err
	}
	return wait, reconciler.OpenGate(ctx, controller.ApplierOf(r.object), r.run, outputs)
}

// isTooLarge knows etcd's two refusals by their text, which is all that the API server passes on.
func isTooLarge(err error) bool {
	if err == nil {
		return false
	}
	return apierrors.IsRequestEntityTooLargeError(err) ||
		strings.Contains(err.Error(), "request is too large") || strings.Contains(err.Error(), "message larger than max")
}

// skipApply has one event stand for the gate and apply. The run needs no admission, so it costs one write of the status.
func (r *reconciliation) skipApply(ctx context.Context) error {
	applied := stages.Applied{Inventory: r.object.Status.Inventory.Entries, Terminating: r.object.Status.Terminating}
	for _, name := range kubeobj.InventoryNames(applied.Inventory) {
		applied.Actions = append(applied.Actions, stages.ObjectAction{Object: name, Action: ssa.UnchangedAction.String()})
	}
	outputs := r.c.env.Engine.NewPayloads()
	if err := stages.AppliedSlot.Put(ctx, outputs, applied); err != nil {
		return err
	}
	return r.run.PassThrough(ctx, stages.Apply, outputs, phrase.Count(len(applied.Inventory), "object", "objects")+" unchanged; the watch saw no drift")
}

func (r *reconciliation) awaitCluster(cluster decision.Cluster) time.Duration {
	if cluster.MissedTurn {
		controller.ConditionsOf(r.object).MarkFailed(rollout.UnreachableReason, "the cluster did not answer at its turn, and is asked again when the rollout goes on")
		return probePause
	}
	wait := r.c.markProgress(r.object, r.run)
	r.c.markProbe(r.object, r.status.Saved())
	return decision.Sooner(probePause, wait)
}

func (r *reconciliation) finalize(ctx context.Context, deletedWith string) error {
	if err := r.run.Supersede(ctx, decision.Deleted.Message()); err != nil {
		return err
	}
	if err := r.status.Save(ctx); err != nil { // for its Events
		return err
	}
	if err := emitAbandoned(ctx, r.c.env, r.object, r.run); err != nil {
		return err
	}
	if deletedWith != "" {
		r.c.env.EmitLeftInPlace(r.object, deletedWith, "its objects")
	}
	return r.c.env.RemoveFinalizer(ctx, r.object)
}
