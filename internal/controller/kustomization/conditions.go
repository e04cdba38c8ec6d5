package kustomization

import (
	"fmt"
	"slices"
	"time"

	"github.com/fluxcd/pkg/apis/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/decision"
	"github.com/sluice-gitops/sluice/internal/controller/prune"
	"github.com/sluice-gitops/sluice/internal/controller/reconciler"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/phrase"
	"github.com/sluice-gitops/sluice/store"
)

// quietFor is how long a routine run leaves a Ready Kustomization Ready. Most end
// sooner, and so never hold up or reconcile the objects that depend on it.
const quietFor = 5 * time.Second

// startsSilently reports whether a run leaves the status alone until its gate, or for [backlog.quiet].
// When a commit starts a run of each of many Kustomizations, the status writes are most of the cost.
func startsSilently(k *api.Kustomization, trigger decision.Trigger) bool {
	byCommit := decision.SourceChanged
	if k.Spec.Member != nil {
		byCommit = decision.SpecChanged // its Fleet sees from the generation that the status is not of the rollout
	}
	switch trigger {
	case byCommit:
		return controller.IsAvailable(k)
	case decision.New:
		return len(k.Status.Conditions) == 0
	}
	return false
}

func markStart(k *api.Kustomization, revision string, trigger decision.Trigger) {
	if !k.Spec.ChecksHealth() {
		controller.ConditionsOf(k).Delete(meta.HealthyCondition)
	}
	if !startsSilently(k, trigger) {
		markBuilding(k, revision, trigger)
	}
}

func markBuilding(k *api.Kustomization, revision string, trigger decision.Trigger) {
	if !controller.IsDeleted(k) {
		k.Status.LastAttemptedRevision = revision
	}
	if !trigger.IsRoutine() || !controller.IsAvailable(k) {
		controller.ConditionsOf(k).MarkProgressing(controller.InProgress, activity(k, "Building manifests", revision))
	}
}

// markProgress shows a run that is under way. While that may stay unseen, it returns for how much longer.
func (c *Controller) markProgress(k *api.Kustomization, run *controller.Run) time.Duration {
	routine := run.Trigger().IsRoutine() && controller.IsAvailable(k)
	silent := startsSilently(k, run.Trigger()) && k.Status.AdmittedRun != run.ID()
	mayStayUnseen := routine || silent
	quiet := quietFor
	if silent && run.Phase() == decision.Rendering {
		quiet = c.backlog.quiet(client.ObjectKeyFromObject(k))
	}
	if left := time.Until(run.First().Time.Add(quiet)); left > 0 && mayStayUnseen {
		return left
	}
	revision := run.First().Revision
	if !controller.IsDeleted(k) {
		k.Status.LastAttemptedRevision = revision
	}
	state := controller.ConditionsOf(k)
	switch {
	case run.WaitsFor(stages.Health):
		checking := activity(k, "Running health checks", revision)
		state.MarkProgressing(controller.InProgress, checking)
		state.Set(meta.HealthyCondition, metav1.ConditionUnknown, meta.ProgressingReason, checking)
	case run.Phase() == decision.Rendering:
		state.MarkProgressing(controller.InProgress, activity(k, "Building manifests", revision))
	default:
		state.MarkProgressing(controller.InProgress, activity(k, "Detecting drift", revision))
	}
	return 0
}

func activity(k *api.Kustomization, doing, revision string) string {
	if controller.IsDeleted(k) {
		return "Deleting the objects of the inventory"
	}
	return fmt.Sprintf("%s for revision %s with a timeout of %s", doing, revision, k.Spec.GetTimeout())
}

// markOutcome shows a run that has succeeded or failed.
func markOutcome(k *api.Kustomization, run *controller.Run) {
	state := controller.ConditionsAt(k, run.Owner.Generation)
	last := run.Last()
	reason := reconciler.ReadyReason(last)
	checkedHealth := last.Stage == string(stages.Health)
	switch {
	case run.Failed() && checkedHealth:
		message := last.Message + reconciler.ChangesSinceHealthy(k.Status.Failure, run)
		state.MarkFailed(reason, fmt.Sprintf("health check failed after %s: %s", last.Took.Round(time.Millisecond), message))
		state.Set(meta.HealthyCondition, metav1.ConditionFalse, reason, message)
	case run.Failed():
		reconciler.MarkFailure(k, run, reason)
	case run.Succeeded() && !run.Owner.Deleting:
		state.MarkReady(reason, readyMessage(k, run))
		if isPruning(k.Status.Deletions) {
			state.MarkProgressing(controller.InProgress, "Waiting for other Kustomizations to render, before pruning")
		}
		if checkedHealth {
			state.Set(meta.HealthyCondition, metav1.ConditionTrue, meta.SucceededReason, healthyMessage(last))
		}
		k.Status.ObservedGeneration = run.Owner.Generation
	}
}

// isPruning keeps Ready from being True before the prune. A wait for a HelmRelease is the exception,
// since a HelmRelease renders only once its dependencies are Ready.
func isPruning(deletions *api.Deletions) bool {
	return len(deletions.In(api.DeletionWaiting, api.DeletionDue)) > 0 && !slices.ContainsFunc(deletions.WaitsFor, prune.IsRelease)
}

// readyMessage also says how the cluster differs from the source.
func readyMessage(k *api.Kustomization, run *controller.Run) string {
	message := "Applied revision: " + run.Last().Revision
	if run.IsRollback() {
		message += ", rolled back to run " + run.First().Reuses
	}
	if held := k.Status.Deletions.CountHeld(); held > 0 {
		message += ", with " + phrase.Count(held, "deletion", "deletions") + " held"
	}
	return message
}

func healthyMessage(checked store.Entry) string {
	return fmt.Sprintf("Health check passed in %s", checked.Took.Round(time.Millisecond))
}
