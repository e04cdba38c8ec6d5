package helmrelease

import (
	"cmp"
	"context"
	"crypto/rand"
	"slices"
	"time"

	"github.com/fluxcd/pkg/runtime/conditions"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/decision"
	"github.com/sluice-gitops/sluice/internal/controller/prune"
	"github.com/sluice-gitops/sluice/internal/controller/reconciler"
	"github.com/sluice-gitops/sluice/internal/controller/source"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/store"
)

// admission is the verdict on the run at the gate.
type admission struct {
	decision.Admission
	plan  prune.ReleasePlan
	moves prune.Moves
	// uninstalls says that the run would uninstall a release which the spec no longer asks for.
	uninstalls bool
	// successor names the HelmRelease that a deleted one waits for.
	successor string
}

// observeAdmission judges what the run at the gate would delete. A run with held objects that are not marked
// yet is admitted, only to mark them.
//
// The uninstall of a deleted HelmRelease was asked for by a person, or judged by its parent's plan. A run that
// reuses a render cannot upgrade unless it is a rollback, since that render is not for the next revision.
func (c *Controller) observeAdmission(ctx context.Context, release *api.HelmRelease, run *controller.Run) (admission, error) {
	env := c.env
	request := c.newRequest(release, run)
	if run.Owner.Deleting {
		return c.judgeUninstall(ctx, run, request)
	}
	if onlyChecks := run.First().Reuses != "" && !run.IsRollback(); onlyChecks {
		return c.judge(ctx, run, request)
	}
	forecast, found, err := controller.Payload(ctx, run, stages.ForecastSlot)
	if err != nil {
		return admission{}, err
	}
	if !found && !env.Options.Guard.Off {
		return admission{Admission: decision.Admission{Refusal: "the run has no record of what Helm would delete"}}, nil
	}
	if len(forecast.Upgraded)+len(forecast.Uninstalled)+len(forecast.Stranded)+len(forecast.TakenOver)+len(forecast.Hooks) == 0 {
		return c.judge(ctx, run, request)
	}
	request.Forecast = forecast
	request.Render, err = stages.ReadChartObjects(ctx, run.Payloads())
	if store.Lost(err) {
		return admission{Admission: decision.Admission{Refusal: "the store has lost the rendered objects"}}, nil
	}
	if err == nil && run.IsRollback() {
		request.Created, err = reconciler.CreatedSince(ctx, env, controller.ApplierOf(release), run.First().Reuses)
	}
	if err != nil {
		return admission{}, err
	}
	return c.judge(ctx, run, request)
}

// judgeUninstall is for a deleted HelmRelease. Under a policy, a renamed one stays until the gate has admitted its successor,
// which inherits the policy from it.
func (c *Controller) judgeUninstall(ctx context.Context, run *controller.Run, request prune.ReleaseRequest) (judged admission, err error) {
	judged.plan = prune.PlanUninstall(request)
	judged.moves, err = c.findMoves(ctx, run, request)
	if err != nil || len(request.Self.Status.Policies) == 0 {
		return judged, err
	}
	var successor *api.HelmRelease
	err = c.snapshots(ctx, run, func(cluster prune.Snapshot) { successor = prune.SuccessorOf(cluster, request.Self) })
	if successor == nil {
		judged.Deletes = max(len(controller.ApplierOf(request.Self).Inventory()), 1) // the uninstall runs hooks, whatever has moved
	} else {
		judged.successor = controller.ApplierOf(successor).Ref.String()
		judged.PeersRendering = successor.Status.AdmittedRun == ""
	}
	return judged, err
}

func (c *Controller) newRequest(release *api.HelmRelease, run *controller.Run) prune.ReleaseRequest {
	return prune.ReleaseRequest{Self: release, Policy: c.env.Options.Guard, Run: prune.Run{
		ID: run.ID(), Started: run.First().Time, Cause: causeOf(release, run), Salt: rand.Text(),
		Rollback: run.IsRollback(), Applied: run.Passed(stages.Apply),
	}}
}

func (c *Controller) judge(ctx context.Context, run *controller.Run, request prune.ReleaseRequest) (_ admission, err error) {
	request.Moves, err = c.findMoves(ctx, run, request)
	if err != nil {
		return admission{}, err
	}
	judged := admission{plan: prune.PlanRelease(request), moves: request.Moves, uninstalls: len(request.Forecast.Uninstalled) > 0}
	judged.Held = len(judged.plan.Held) > 0 && slices.Equal(judged.plan.Held, request.Self.Status.Marked)
	judged.Deletes = len(judged.plan.Delete)
	judged.PeersRendering = judged.plan.AwaitsPeers && !judged.Held
	return judged, nil
}

func (c *Controller) findMoves(ctx context.Context, run *controller.Run, request prune.ReleaseRequest) (moves prune.Moves, _ error) {
	if len(request.Stale()) == 0 {
		return moves, nil
	}
	err := c.snapshots(ctx, run, func(cluster prune.Snapshot) { moves = prune.FindMoves(cluster, request, time.Now()) })
	return moves, err
}

// admit writes the status first. It lists the leftovers, so none is lost with the process and the log.
func (r *reconciliation) admit(ctx context.Context, last result, judged admission) error {
	deletions := judged.plan.Deletions
	outputs := r.c.env.Engine.NewPayloads()
	err := stages.ClearanceSlot.Put(ctx, outputs, stages.Clearance{
		Hold:       judged.plan.Held,
		Leftovers:  judged.plan.Leftovers,
		Delete:     judged.plan.Delete,
		Reapply:    requestedReapply(r.object),
		HandOver:   judged.moves.ToKustomization,
		ToRelease:  judged.moves.ToRelease,
		ReplaceAny: r.c.env.Options.Guard.Off,
	})
	if err == nil && deletions != nil {
		err = stages.DeletionsSlot.Put(ctx, outputs, deletions)
	}
	if err != nil {
		return err
	}
	status := &r.object.Status
	// A hold that goes on keeps its condition. A new one gets it once the upgrade has shown what is left.
	if approvalOf(deletions) != approvalOf(status.Deletions) || len(judged.plan.Leftovers) == 0 {
		controller.ConditionsOf(r.object).Delete(api.DeletionsHeldCondition)
	}
	status.Deletions = deletions
	status.Leftovers = judged.plan.Leftovers
	status.StorageNamespace = status.InstalledStorageNamespace()
	status.HeldStorageNamespace = ""
	status.AdmittedRun = r.run.ID()
	markProgress(r.object, r.run, last)
	if err := r.status.Save(ctx); err != nil {
		return err
	}
	return reconciler.OpenGate(ctx, controller.ApplierOf(r.object), r.run, outputs)
}

func approvalOf(deletions *api.Deletions) string { return cmp.Or(deletions, &api.Deletions{}).Approval }

// awaitPeers keeps the run at the gate while others may be about to take over what it drops.
func (r *reconciliation) awaitPeers(ctx context.Context, judged admission) (time.Duration, error) {
	message := "Waiting for other Kustomizations and HelmReleases to render, before deleting objects"
	if judged.successor != "" {
		message = "Waiting for " + judged.successor + " to take the release over"
	}
	controller.ConditionsOf(r.object).MarkProgressing(controller.InProgress, message)
	return controller.PollAfter(r.run.Last().Time), source.RequestFetches(ctx, r.c.env, judged.moves.Fetch)
}

// causeOf names the change that the run brings.
func causeOf(release *api.HelmRelease, run *controller.Run) string {
	switch {
	case run.IsRollback():
		return prune.RollbackCause + run.First().Reuses
	case release.Generation != release.Status.LastAttemptedGeneration:
		return "a change of the spec"
	case run.Trigger() == decision.ValuesChanged:
		return "a change of the values"
	}
	return "the chart " + run.First().Revision
}

// awaitApproval shows what is held, with the render's warnings, which often name the mistake.
func (r *reconciliation) awaitApproval(ctx context.Context, judged admission) error {
	release := r.object
	if judged.uninstalls {
		release.Status.HeldStorageNamespace = release.Status.InstalledStorageNamespace()
		release.Status.StorageNamespace = ""
	}
	release.Status.Deletions = judged.plan.Deletions
	release.Status.LastHandledReconcileAt = r.run.Owner.RequestedAt
	reconciler.MarkHeld(ctx, controller.ApplierOf(release), r.run, ", and the release stays as it is")
	controller.ConditionsOf(release).MarkFailed(api.DeletionsHeldCondition, conditions.GetMessage(release, api.DeletionsHeldCondition))
	return foldWarnings(ctx, r.c.env, release, r.run)
}
