package helmrelease

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/decision"
	"github.com/sluice-gitops/sluice/internal/controller/prune"
	"github.com/sluice-gitops/sluice/internal/controller/reconciler"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/phrase"
	"github.com/sluice-gitops/sluice/store"
)

// observeAdmission judges what the run at the gate would delete.
//
// The uninstall of a deleted HelmRelease was asked for by a person, or judged by its parent's plan. A run that
// reuses a render cannot upgrade, since that render is not for the next revision.
func observeAdmission(ctx context.Context, policy prune.Policy, release *api.HelmRelease, run *controller.Run) (*decision.Admission, *api.Deletions, error) {
	if run.Owner.Deleting || run.First().Reuses != "" || policy.Off {
		return &decision.Admission{}, nil, nil
	}
	forecast, found, err := controller.Payload(ctx, run, stages.ForecastSlot)
	if err != nil {
		return nil, nil, err
	}
	if !found {
		return &decision.Admission{Refusal: "the run has no record of what Helm would delete"}, nil, nil
	}
	if len(forecast.Upgraded)+len(forecast.Uninstalled) == 0 {
		return &decision.Admission{}, nil, nil
	}
	render, err := stages.ReadChartObjects(ctx, run.Payloads())
	if store.Lost(err) {
		return &decision.Admission{Refusal: "the store has lost the rendered objects"}, nil, nil
	}
	if err != nil {
		return nil, nil, err
	}
	deletions := prune.PlanRelease(prune.ReleaseRequest{
		Self: release, Forecast: forecast, Render: render, Policy: policy,
		Run: prune.Run{ID: run.ID(), Cause: causeOf(release, run)},
	})
	return &decision.Admission{Held: len(deletions.In(api.DeletionHeld)) > 0}, deletions, nil
}

// causeOf names the change that the run brings.
func causeOf(release *api.HelmRelease, run *controller.Run) string {
	switch {
	case release.Generation != release.Status.LastAttemptedGeneration:
		return "a change of the spec"
	case run.Trigger() == decision.ValuesChanged:
		return "a change of the values"
	}
	return "the chart " + run.First().Revision
}

// awaitApproval shows what is held, with the render's warnings, which often name the mistake.
func (r *reconciliation) awaitApproval(ctx context.Context, deletions *api.Deletions) error {
	release := r.object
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
