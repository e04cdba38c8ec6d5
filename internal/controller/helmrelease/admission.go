package helmrelease

import (
	"context"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/decision"
	"github.com/sluice-gitops/sluice/internal/controller/prune"
	"github.com/sluice-gitops/sluice/internal/controller/reconciler"
	"github.com/sluice-gitops/sluice/internal/controller/source"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/phrase"
	"github.com/sluice-gitops/sluice/store"
)

// admission is the verdict on the run at the gate.
type admission struct {
	decision.Admission
	plan  prune.ReleasePlan
	moves prune.Moves
	// uninstalls says that the run would uninstall a release which the spec no longer asks for.
	uninstalls bool
}

// observeAdmission judges what the run at the gate would delete. A run with held objects that are not marked
// yet is admitted, only to mark them.
//
// The uninstall of a deleted HelmRelease was asked for by a person, or judged by its parent's plan. A run that
// reuses a render cannot upgrade unless it is a rollback, since that render is not for the next revision.
func (c *Controller) observeAdmission(ctx context.Context, release *api.HelmRelease, run *controller.Run) (admission, error) {
	env := c.env
	if run.Owner.Deleting {
		moves, err := c.findMoves(ctx, release, run, prune.Uninstalled(release))
		return admission{moves: moves}, err
	}
	if onlyChecks := run.First().Reuses != "" && !run.IsRollback(); onlyChecks {
		return admission{}, nil
	}
	forecast, found, err := controller.Payload(ctx, run, stages.ForecastSlot)
	if err != nil {
		return admission{}, err
	}
	if !found && !env.Options.Guard.Off {
		return admission{Admission: decision.Admission{Refusal: "the run has no record of what Helm would delete"}}, nil
	}
	if len(forecast.Upgraded)+len(forecast.Uninstalled)+len(forecast.Hooks) == 0 {
		return admission{}, nil
	}
	request := prune.ReleaseRequest{
		Self: release, Forecast: forecast, Policy: env.Options.Guard,
		Run: prune.Run{ID: run.ID(), Cause: causeOf(release, run), Rollback: run.IsRollback()},
	}
	request.Render, err = stages.ReadChartObjects(ctx, run.Payloads())
	if store.Lost(err) {
		return admission{Admission: decision.Admission{Refusal: "the store has lost the rendered objects"}}, nil
	}
	if err == nil && run.IsRollback() {
		request.Created, err = reconciler.CreatedSince(ctx, env, controller.ApplierOf(release), run.First().Reuses)
	}
	if err == nil {
		request.Moves, err = c.findMoves(ctx, release, run, request.Dropped())
	}
	if err != nil {
		return admission{}, err
	}
	judged := admission{plan: prune.PlanRelease(request), moves: request.Moves, uninstalls: len(forecast.Uninstalled) > 0}
	judged.Held = len(judged.plan.Held) > 0 && slices.Equal(judged.plan.Held, release.Status.Marked)
	judged.PeersRendering = request.Moves.Undecided && !judged.Held && !run.IsRollback() // a rollback is no commit
	return judged, nil
}

func (c *Controller) findMoves(ctx context.Context, release *api.HelmRelease, run *controller.Run, dropped []prune.ID) (moves prune.Moves, _ error) {
	if len(dropped) == 0 {
		return moves, nil
	}
	err := c.snapshots(ctx, run, func(cluster prune.Snapshot) {
		moves = prune.FindMoves(cluster, release, dropped, run.First().Time, time.Now())
	})
	return moves, err
}

// awaitPeers keeps the run at the gate while others may be about to take over what it drops.
func (r *reconciliation) awaitPeers(ctx context.Context, moves prune.Moves) (time.Duration, error) {
	controller.ConditionsOf(r.object).MarkProgressing(controller.InProgress, "Waiting for other Kustomizations and HelmReleases to render, before deleting objects")
	return controller.PollAfter(r.run.Last().Time), source.RequestFetches(ctx, r.c.env, moves.Fetch)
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
	deletions := judged.plan.Deletions
	if judged.uninstalls {
		release.Status.HeldStorageNamespace = release.Status.InstalledStorageNamespace()
		release.Status.StorageNamespace = ""
	}
	release.Status.Deletions = deletions
	release.Status.LastHandledReconcileAt = r.run.Owner.RequestedAt
	held := deletions.In(api.DeletionHeld)
	count := 0
	for _, group := range held {
		count += len(group.Objects)
	}
	message := fmt.Sprintf("%s held, and the release stays as it is. %s. To go ahead: sluice approve %s --code %s", phrase.Count(count, "deletion is", "deletions are"),
		reconciler.DescribeHeld(ctx, r.run, held), controller.ApplierOf(release).Ref, deletions.Approval)
	state := controller.ConditionsOf(release)
	state.Set(api.DeletionsHeldCondition, metav1.ConditionTrue, string(api.DeletionHeld), message)
	state.MarkFailed(api.DeletionsHeldCondition, message)
	return foldWarnings(ctx, r.c.env, release, r.run)
}
