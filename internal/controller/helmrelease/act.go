package helmrelease

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"

	"github.com/sluice-gitops/sluice/engine"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/decision"
	"github.com/sluice-gitops/sluice/internal/controller/reconciler"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/helmspec"
	"github.com/sluice-gitops/sluice/store"
)

// blockedPause is the time between looks at what keeps a release from running. Most such things also lead to a reconcile when they change.
const blockedPause = 30 * time.Second

// Act implements [reconciler.Kind].
func (r *reconciliation) Act(ctx context.Context, next decision.Decision, seen decision.Observation, d *details) (time.Duration, error) {
	last, err := resultOf(ctx, r.object, r.run)
	if err != nil {
		return 0, err
	}
	switch {
	case seen.Schedule != nil:
		markOutcome(r.object, r.run, last) // a reason to block that has since gone may have covered it
	case next.Action == decision.Wait:
		markProgress(r.object, r.run, last)
	}
	if seen.Pruning != nil {
		if err := r.recordPruning(ctx, d.pruning); err != nil {
			return 0, err
		}
	}
	poll := reconciler.RecordHold(r.object, seen, d.inputs)
	wait, err := r.carryOut(ctx, next, seen, d, last)
	return decision.Sooner(wait, poll), err
}

func (r *reconciliation) carryOut(ctx context.Context, next decision.Decision, seen decision.Observation, d *details, last result) (time.Duration, error) {
	self := controller.ApplierOf(r.object)
	switch next.Action {
	case decision.Wait, decision.Idle, decision.AwaitPolicy, decision.RollBack: // the shared loop has done the last two
		return 0, nil
	case decision.Block:
		return reconciler.Block(ctx, self, r.run, next, blockedPause)
	case decision.Suspend:
		return 0, reconciler.Suspend(ctx, self, r.run)
	case decision.Finalize:
		return 0, r.finalize(ctx, seen.DeletedWith)
	case decision.Start:
		return 0, r.start(ctx, next.Trigger, *d.inputs, last)
	case decision.KeepRollback, decision.EndRollback:
		return d.inputs.Hold.Conclude(ctx, r.c.env, self, next.Action)
	case decision.AwaitPeers:
		return r.awaitPeers(ctx, d.admission)
	case decision.AwaitApproval:
		return 0, r.awaitApproval(ctx, d.admission)
	case decision.Refuse:
		return 0, r.run.Refuse(ctx, next.Refusal)
	case decision.Admit:
		return 0, r.admit(ctx, last, d.admission)
	}
	return 0, fmt.Errorf("a HelmRelease has no action %q", next.Action)
}

// start saves the status before it starts the run, since the old run is never folded again.
func (r *reconciliation) start(ctx context.Context, trigger decision.Trigger, inputs reconciler.Inputs, last result) error {
	if err := r.run.Supersede(ctx, trigger.Message()); err != nil {
		return err
	}
	if err := reportFormerUnadopted(ctx, r.c.env, r.object, r.run); err != nil {
		return err
	}
	self := controller.ApplierOf(r.object)
	plan, err := reconciler.NewPlan(ctx, r.c.env, self, r.run, self.Key, inputs.Payloads, trigger)
	if err == nil {
		err = r.drift.Explain(ctx, &plan)
	}
	if err != nil {
		return err
	}
	plan.Route = stages.Route(inputs.Work)
	plan.Revision = inputs.Revision
	plan.AfterQuiet = wasQuiet(r.object, r.run, last)
	markStart(r.object, trigger)
	if err := r.status.Save(ctx); err != nil {
		return err
	}
	owner := ownerOf(r.c.env, r.object)
	keepsRender := keepsInputs(trigger) || trigger == decision.DeletionsDue || trigger == decision.Handover
	onlyChecks := keepsRender && last.inSync && !owner.Deleting
	if inputs.Hold.IsHolding() {
		plan.Reuses = inputs.Hold.Rollback.Run
	} else if rendered, found := r.run.Render(); found && onlyChecks {
		reusing := plan.Reusing(rendered)
		reusing.Reuses = cmp.Or(r.run.First().Reuses, reusing.Reuses)
		if err := r.run.StartNext(ctx, reusing, owner); !store.Lost(err) {
			return err
		}
	}
	if err := r.putFromEarlierRuns(ctx, &plan, trigger, last); err != nil {
		return err
	}
	return r.run.StartNext(ctx, plan, owner)
}

// putFromEarlierRuns adds the inputs that come from other runs, whose change starts no run.
func (r *reconciliation) putFromEarlierRuns(ctx context.Context, plan *engine.Plan, trigger decision.Trigger, last result) error {
	inputs := plan.Inputs
	triesAgain := trigger == decision.Retry || trigger == decision.ReleaseChanged
	if triesAgain && !last.inSync {
		if err := stages.RetriesSlot.Put(ctx, inputs, last.retries+1); err != nil {
			return err
		}
	}
	if controller.IsDeleted(r.object) || stages.RollbackSlot.IsSet(inputs) {
		return nil
	}
	// While the inputs stay the same, so do a template's random values. A forced upgrade draws them anew.
	sameInputs := keepsInputs(trigger) || slices.Contains([]decision.Trigger{decision.Requested, decision.Resumed, decision.ReleaseChanged}, trigger)
	if sameInputs && !helmv2.ShouldHandleForceRequest(r.object.Flux()) {
		for _, slot := range []stages.Slot[helmspec.Answers]{stages.EarlierAnswersSlot, stages.AnswersSlot} {
			_, found, err := controller.Payload(ctx, r.run, slot)
			if err != nil {
				return err
			}
			if found {
				stages.EarlierAnswersSlot.Refer(inputs, slot.Digest(r.run.Payloads()))
			}
		}
	}
	self := controller.ApplierOf(r.object)
	if err := r.c.origins.Put(ctx, inputs, self, r.run); err != nil {
		return err
	}
	return r.c.origins.AddSpecSource(ctx, plan, self, r.run)
}

func (r *reconciliation) finalize(ctx context.Context, deletedWith string) error {
	if err := r.run.Supersede(ctx, decision.Deleted.Message()); err != nil {
		return err
	}
	if !r.object.Spec.Suspend && deletedWith == "" {
		if err := removeChart(ctx, r.c.env, r.object); err != nil {
			return err
		}
		reportUnadopted(ctx, r.c.env, r.object)
	}
	if err := r.status.Save(ctx); err != nil { // for its Events
		return err
	}
	if deletedWith != "" {
		r.c.env.EmitLeftInPlace(r.object, deletedWith, "the objects of its release")
	}
	return r.c.env.RemoveFinalizer(ctx, r.object)
}
