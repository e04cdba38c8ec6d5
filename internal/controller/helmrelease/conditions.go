package helmrelease

import (
	"fmt"
	"slices"

	"github.com/fluxcd/pkg/runtime/conditions"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/apis/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/decision"
	"github.com/sluice-gitops/sluice/internal/controller/reconciler"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/helmspec"
)

// copyCondition sets a condition with the generation that it was written for.
func copyCondition(release *api.HelmRelease, condition metav1.Condition) {
	controller.ConditionsAt(release, condition.ObservedGeneration).Set(condition.Type, condition.Status, condition.Reason, condition.Message)
}

// markStart leaves the conditions of a repeated run as they are, whether good or bad.
func markStart(release *api.HelmRelease, trigger decision.Trigger) {
	if !keepsInputs(trigger) {
		controller.ConditionsOf(release).MarkProgressing(controller.InProgress, activity(release, "Rendering the chart"))
	}
}

// markProgress shows a run that is under way.
func markProgress(release *api.HelmRelease, run *controller.Run, last result) {
	switch first := run.First(); {
	case last.released != nil:
		markOutcome(release, run, last)
	case first.Reuses != "" && keepsInputs(run.Trigger()) && controller.IsAvailable(release): // its dependents need not wait for a routine check
	case release.Status.AdmittedRun == run.ID():
		doing := fmt.Sprintf("Reconciling the release for revision %s with a timeout of %s", first.Revision, release.Flux().GetTimeout().Duration)
		controller.ConditionsOf(release).MarkProgressing(controller.InProgress, activity(release, doing))
	default:
		markStart(release, run.Trigger())
	}
}

func activity(release *api.HelmRelease, doing string) string {
	if controller.IsDeleted(release) {
		return "Uninstalling the release"
	}
	return doing
}

func markHealth(release *api.HelmRelease, run *controller.Run, last result) {
	state := controller.ConditionsAt(release, run.Owner.Generation)
	switch {
	case run.Last().Stage != string(stages.Health) || !watchesHealth(release, run, last):
	case run.Succeeded():
		state.Set(meta.HealthyCondition, metav1.ConditionTrue, meta.SucceededReason, "Health check passed")
	default:
		state.Set(meta.HealthyCondition, metav1.ConditionFalse, reconciler.ReadyReason(run.Last()), run.Last().Message+reconciler.ChangesSinceHealthy(release.Status.Failure, run))
	}
}

// markOutcome shows what apply made of the release, or else why the run failed before that.
func markOutcome(release *api.HelmRelease, run *controller.Run, last result) {
	state := controller.ConditionsAt(release, run.Owner.Generation)
	switch released := last.released; {
	case released != nil && released.Next == helmspec.NextRender:
		state.MarkProgressing(controller.InProgress, activity(release, "Rendering the chart"))
		return
	case released != nil:
		summary := []string{meta.ReadyCondition, meta.ReconcilingCondition, meta.StalledCondition}
		state.Delete(summary...)
		for _, condition := range released.Status.Conditions {
			if slices.Contains(summary, condition.Type) {
				if condition.Type == meta.ReadyCondition && run.IsRollback() && last.inSync {
					condition.Message += ", rolled back to run " + run.First().Reuses
				}
				if condition.Type == meta.ReadyCondition && condition.Status == metav1.ConditionFalse {
					condition.Message = withCause(condition.Message, release, run)
				}
				copyCondition(release, condition)
			}
		}
		if released.Next != helmspec.NextRetry {
			release.Status.ObservedGeneration = run.Owner.Generation
		}
	case run.Failed():
		reconciler.MarkFailure(release, run, failureReason(release, run))
	default:
		return
	}
	release.Status.LastHandledReconcileAt = run.Owner.RequestedAt
}

// withCause adds to the message of a failed Helm action what has changed. After a remediation, Flux's message
// speaks only of that, so the failure itself is added too.
func withCause(message string, release *api.HelmRelease, run *controller.Run) string {
	if conditions.IsTrue(release, helmv2.RemediatedCondition) && conditions.IsFalse(release, helmv2.ReleasedCondition) {
		message += "\n" + conditions.GetMessage(release, helmv2.ReleasedCondition)
	}
	return message + reconciler.ChangesSinceHealthy(release.Status.Failure, run)
}

// failureReason follows Flux, to which a chart that does not render is an install or an upgrade that fails.
func failureReason(release *api.HelmRelease, run *controller.Run) string {
	switch reason := reconciler.ReadyReason(run.Last()); {
	case reason != meta.BuildFailedReason:
		return reason
	case len(release.Status.History) == 0:
		return helmv2.InstallFailedReason
	}
	return helmv2.UpgradeFailedReason
}
