package helmrelease

import (
	"context"
	"errors"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"

	"github.com/fluxcd/pkg/apis/meta"
	"github.com/fluxcd/pkg/runtime/conditions"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/reconciler"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/helmspec"
	"github.com/sluice-gitops/sluice/store"
)

// result is what a run has done to the release so far.
type result struct {
	// event is the run's newest.
	event store.Event
	// released is nil until apply has reported, and for a run that does not speak for the object.
	released *helmspec.Released
	// inSync says that apply left the release as it should be.
	inSync bool
	// retries counts the failed runs just before this one.
	retries int
}

func resultOf(ctx context.Context, release *api.HelmRelease, run *controller.Run) (result, error) {
	retries, _, retriesErr := controller.Payload(ctx, run, stages.RetriesSlot)
	released, found, releasedErr := controller.Payload(ctx, run, stages.ReleasedSlot)
	last := result{event: run.Last().Event, retries: retries}
	if found && ownsRun(release, run) {
		last.released = &released
		last.inSync = released.Next == helmspec.NextAtInterval && run.Passed(stages.Apply)
	}
	return last, errors.Join(retriesErr, releasedErr)
}

// ownsRun reports whether the run may speak for the object. It may not if it was for an earlier object of the
// same name, or if the status has gone on without it, under a log that was lost or under helm-controller.
func ownsRun(release *api.HelmRelease, run *controller.Run) bool {
	if run.Owner.UID != release.UID {
		return false
	}
	status := release.Status
	statusWiped := status.AdmittedRun == "" && status.StorageNamespace == "" && len(status.History) == 0
	return !run.Passed(stages.Gate) || status.AdmittedRun == run.ID() || statusWiped
}

// fold brings the status up to date with the log. An apply enters the status once, and without waiting for health.
func (c *Controller) fold(ctx context.Context, release *api.HelmRelease, run *controller.Run) (result, error) {
	status := &release.Status
	if !ownsRun(release, run) || reconciler.IsLogBehind(&status.RunStatus, run) {
		return result{}, nil
	}
	last, err := resultOf(ctx, release, run)
	if err != nil {
		return last, err
	}
	newlyApplied := last.released != nil && status.LastReleasingRun != run.ID()
	newlyFinished := run.Finished() && status.LastFinishedRun != run.ID()
	endedBeforeApply := newlyFinished && last.released == nil
	if newlyApplied || endedBeforeApply {
		if err := foldWarnings(ctx, c.env, release, run); err != nil {
			return last, err
		}
		markFights(ctx, release, run, c.drift.Fights(client.ObjectKeyFromObject(release)))
	}
	if newlyApplied {
		foldReleased(release, run, last)
	}
	if newlyFinished {
		foldFailure(ctx, c.env, release, run, last)
		foldHealthy(status, run, last)
		reconciler.MarkFinished(&status.RunStatus, run, wasQuiet(release, run, last))
		markHealth(release, run, last)
	}
	if newlyApplied || newlyFinished {
		markOutcome(release, run, last)
	}
	return last, nil
}

// foldReleased takes Flux's status from apply, except for the fields that the controller sets.
func foldReleased(release *api.HelmRelease, run *controller.Run, last result) {
	status := &release.Status
	healthy := conditions.Get(release, meta.HealthyCondition)
	own := status.HelmReleaseStatus
	status.HelmReleaseStatus = *last.released.Status.DeepCopy()
	status.HelmChart = own.HelmChart
	status.LastHandledReconcileAt = own.LastHandledReconcileAt
	status.ObservedGeneration = own.ObservedGeneration
	status.AdmittedRun = run.ID()
	status.LastReleasingRun = run.ID()
	status.Kept = last.released.Kept
	status.Marked = last.released.Marked
	status.Leftovers = last.released.Leftovers
	if last.inSync {
		status.DeployedDigest = last.released.Digest
	}
	if last.inSync && len(status.Leftovers) == 0 {
		status.Deletions = nil // until then, an approval must outlast a failed upgrade
	}

	state := controller.ConditionsOf(release)
	state.Delete(meta.HealthyCondition)
	watched := watchesHealth(release, run, last)
	stillApplies := watched || !last.inSync
	switch {
	case healthy != nil && len(last.released.Actions) == 0 && stillApplies:
		copyCondition(release, *healthy)
	case watched:
		state.Set(meta.HealthyCondition, metav1.ConditionUnknown, meta.ProgressingReason, "Running health checks")
	}
}

// foldFailure brings status.failure up to date with a finished run. A run that only prepares the next one changes nothing.
func foldFailure(ctx context.Context, env *controller.Env, release *api.HelmRelease, run *controller.Run, last result) {
	status := &release.Status
	reason := failureReason(release, run)
	switch {
	case run.Succeeded() && last.inSync:
		status.Failure = nil
	case run.Failed() && reason != api.DeletionsHeldCondition:
		status.Failure = reconciler.NewFailure(ctx, env, &status.RunStatus, status.HealthyRenders, run, reason)
		if conditions.IsTrue(release, helmv2.RemediatedCondition) {
			status.Failure.PartlyApplied = false
		}
	}
}

func watchesHealth(release *api.HelmRelease, run *controller.Run, last result) bool {
	return last.inSync && run.Includes(stages.Health) && last.released.NeedsHealthCheck(release.Spec.HelmReleaseSpec)
}

// foldWarnings explains the run's render, unless that is the last render over again.
func foldWarnings(ctx context.Context, env *controller.Env, release *api.HelmRelease, run *controller.Run) error {
	defer controller.RecoverAndLog(ctx)
	explained := run.First().Reuses != "" && release.Status.LastReleasingRun != "" && !run.IsRollback()
	if run.Owner.Deleting || explained {
		return nil
	}
	recorded, err := reconciler.LoadRecord(ctx, env, client.ObjectKeyFromObject(release), run.Last())
	if err != nil {
		return err
	}
	warnings, err := reconciler.FindingWarnings(ctx, env, recorded, run.Last())
	reconciler.SetWarnings(&release.Status.RunStatus, warnings)
	return err
}

// wasQuiet reports whether the run repeated the one before it, and did nothing to the release.
func wasQuiet(release *api.HelmRelease, run *controller.Run, last result) bool {
	switch {
	case !run.Repeated(), release.Status.HealthyRenders.Has(run.ID()):
		return false
	case last.released == nil:
		return !run.Passed(stages.Gate)
	}
	return len(last.released.Actions) == 0 && last.released.Next != helmspec.NextRender
}
