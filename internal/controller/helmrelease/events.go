package helmrelease

import (
	"cmp"
	"context"

	"sigs.k8s.io/controller-runtime/pkg/log"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	eventv1 "github.com/fluxcd/pkg/apis/event/v1beta1"
	"github.com/fluxcd/pkg/apis/meta"
	"github.com/fluxcd/pkg/runtime/conditions"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/policies"
	"github.com/sluice-gitops/sluice/internal/controller/reconciler"
	"github.com/sluice-gitops/sluice/stages"
)

// emitEvents emits the Events for what the status has gained since before.
func emitEvents(ctx context.Context, env *controller.Env, before, release *api.HelmRelease, run *controller.Run) error {
	events := env.EventsFor(release, helmv2.GroupVersion.Group)
	warned := false
	if release.Status.LastReleasingRun != before.Status.LastReleasingRun {
		released, _, err := controller.Payload(ctx, run, stages.ReleasedSlot)
		if err != nil {
			return err
		}
		for _, action := range released.Actions {
			if action.Warning {
				events.WithMetadata(action.Annotations).Warning(action.Reason, action.Message)
				warned = true
			} else {
				events.WithMetadata(action.Annotations).Normal(action.Reason, action.Message)
			}
			log.FromContext(ctx).Info("released", "run", run.ID(), "revision", run.Last().Revision, "action", action.Reason)
		}
	}
	events = events.WithMetadata(map[string]string{eventv1.MetaRevisionKey: cmp.Or(run.Last().Revision, release.Status.LastAttemptedRevision)})
	reconciler.EmitWarnings(events, before.Status.Warnings, release.Status.Warnings)
	reconciler.EmitRollback(events, before.Status.Rollback, release.Status.Rollback)
	if controller.Ready(release).Reason != api.DeletionsHeldCondition { // that is a failure, and has its Event below
		reconciler.EmitHeld(events, before, release)
	}
	policies.EmitHeld(events, before.Status.Change, release.Status.Change, controller.ApplierOf(release).Ref)
	reconciler.EmitRepair(events, before, release)
	if conditions.IsFalse(release, meta.HealthyCondition) && !conditions.IsFalse(before, meta.HealthyCondition) {
		events.Warning(conditions.GetReason(release, meta.HealthyCondition), conditions.GetMessage(release, meta.HealthyCondition))
	}
	failedAgain := release.Status.LastFinishedRun != before.Status.LastFinishedRun && run.Failed() && conditions.IsFalse(release, meta.ReadyCondition)
	switch failure, isNew := controller.NewFailure(before, release); {
	case warned:
	case failure.Reason == meta.DependencyNotReadyReason:
		if isNew {
			// Alerts filter on the start of Flux's text.
			events.Normal(failure.Reason, "dependencies do not meet ready condition ("+failure.Message+"): retrying when they change")
		}
	case isNew || failedAgain:
		events.Warning(failure.Reason, failure.Message)
	}
	return nil
}
