package kustomization

import (
	"context"
	"errors"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/engine"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/decision"
	"github.com/sluice-gitops/sluice/internal/controller/fleet"
	"github.com/sluice-gitops/sluice/internal/controller/reconciler"
	"github.com/sluice-gitops/sluice/stages"
)

// newPlan returns the run that follows previous. It adds the inputs that come from other runs, whose change starts no run.
func (c *Controller) newPlan(ctx context.Context, k *api.Kustomization, previous *controller.Run, trigger decision.Trigger, inputs reconciler.Inputs) (engine.Plan, error) {
	plan, err := reconciler.NewPlan(ctx, c.env, controller.ApplierOf(k), previous, controller.RunKey(k), inputs.Payloads, trigger)
	if err != nil {
		return plan, err
	}
	plan.Revision = inputs.Revision
	plan.AfterQuiet = wasQuiet(ctx, previous) && !k.Status.HealthyRenders.Has(previous.ID())
	switch {
	case inputs.Hold.IsHolding():
		plan.Reuses = inputs.Hold.Rollback.Run
	case controller.IsDeleted(k):
	case k.Spec.Member != nil:
		err = fleet.PutOrigins(ctx, c.env, k, plan.Inputs)
	default:
		err = c.origins.Put(ctx, plan.Inputs, controller.ApplierOf(k), previous)
		if err == nil {
			err = c.origins.AddSpecSource(ctx, &plan, controller.ApplierOf(k), previous)
		}
	}
	if k.Spec.Member != nil && k.Generation != k.Status.ObservedGeneration {
		plan.Requests = append(plan.Requests, fleet.RequestsFor(ctx, c.env, k)...)
	}
	if err := errors.Join(err, carryClaims(ctx, k, previous, plan.Inputs)); err != nil {
		return plan, err
	}
	work := inputs.Work
	work.LivePatches = work.LivePatches || len(k.Status.LivePatched) > 0 || stages.ClaimsSlot.IsSet(plan.Inputs)
	plan.Route = stages.Route(work)
	if work.Render && hasRollout(k) {
		return withRecordedRender(ctx, c.env, k, plan)
	}

	rendered, hasRender := previous.Render()
	if !work.Render || !hasRender || previous.IsRollback() {
		return plan, nil
	}
	known := c.baselines.get(client.ObjectKeyFromObject(k))
	// Plug-ins and key services may answer differently by now, so the interval asks them again.
	isPure := len(work.Plugins) == 0 && !work.Decrypt
	switch {
	case trigger == decision.SourceChanged && known.isTrusted(k, time.Now()):
		plan, _, err = c.env.Engine.ReuseIfUnaffected(ctx, plan, rendered)
	case trigger == decision.Interval && isPure && known.applied.Run == previous.ID():
		var lastLoss time.Time
		lastLoss, err = c.env.Engine.Content.LastLoss(ctx)
		if !known.needsRender(lastLoss, time.Now()) {
			plan = c.env.Engine.ReuseIfSame(plan, rendered)
		}
	}
	return plan, err
}

// carryClaims hands the previous run's live patches on to the next, whatever became of that run.
func carryClaims(ctx context.Context, k *api.Kustomization, previous *controller.Run, inputs *stages.Payloads) error {
	if previous.Owner.UID != k.UID {
		return nil
	}
	claims, _, err := controller.Payload(ctx, previous, stages.ClaimsSlot)
	if len(claims) > 0 {
		stages.ClaimsSlot.Refer(inputs, stages.ClaimsSlot.Digest(previous.Payloads()))
	}
	return err
}
