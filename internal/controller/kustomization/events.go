package kustomization

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/log"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	eventv1 "github.com/fluxcd/pkg/apis/event/v1beta1"
	"github.com/fluxcd/pkg/apis/meta"
	"github.com/fluxcd/pkg/ssa"
	corev1 "k8s.io/api/core/v1"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/policies"
	"github.com/sluice-gitops/sluice/internal/controller/reconciler"
	"github.com/sluice-gitops/sluice/internal/controller/source"
	"github.com/sluice-gitops/sluice/stages"
)

// maxListed bounds the objects that one Event names.
const maxListed = 200

// emitEvents emits the Events for what the status has gained since before.
func emitEvents(ctx context.Context, env *controller.Env, before, k *api.Kustomization, run *controller.Run) error {
	revision := run.Last().Revision
	origin, _, err := controller.Payload(ctx, run, stages.SourceOriginSlot)
	if err != nil {
		return err
	}
	if run.Owner.Deleting {
		revision = k.Status.LastAppliedRevision
		origin = k.Status.LastAppliedOriginRevision
	}
	revisions := map[string]string{eventv1.MetaRevisionKey: revision, eventv1.MetaOriginRevisionKey: origin}
	events := env.EventsFor(k, kustomizev1.GroupVersion.Group).WithMetadata(revisions)

	if k.Status.LastChangingRun != before.Status.LastChangingRun {
		if err := emitChanges(ctx, events, run); err != nil {
			return err
		}
	}
	reconciler.EmitWarnings(events, before.Status.Warnings, k.Status.Warnings)
	reconciler.EmitHeld(events, before, k)
	policies.EmitHeld(events, before.Status.Change, k.Status.Change, controller.ApplierOf(k).Ref)
	reconciler.EmitRollback(events, before.Status.Rollback, k.Status.Rollback)
	reconciler.EmitRepair(events, before, k)
	finished := k.Status.LastFinishedRun != before.Status.LastFinishedRun
	if finished && run.Succeeded() && !run.Owner.Deleting {
		emitSuccess(events, revisions, before, k, run)
	}
	switch failure, isNew := controller.NewFailure(before, k); {
	case failure.Reason == meta.DependencyNotReadyReason: // it also stands in for a failed render
		if isNew {
			// Alerts filter on the start of Flux's text.
			events.Normal(failure.Reason, "Dependencies do not meet ready condition, retrying when they change: "+failure.Message)
		}
	case finished && run.Failed():
		message := reconciler.FailureMessage(run.Last(), k.Status.Warnings)
		if run.Last().Stage == string(stages.Health) {
			message += reconciler.ChangesSinceHealthy(k.Status.Failure, run)
		}
		events.Warning(reconciler.ReadyReason(run.Last()), message)
	case isNew && !strings.HasPrefix(failure.Message, source.MissingPrefix): // a source is often missing while both objects are new
		events.Warning(failure.Reason, failure.Message)
	}
	return nil
}

func emitChanges(ctx context.Context, events controller.EventRecorder, run *controller.Run) error {
	applied, _, err := controller.Payload(ctx, run, stages.AppliedSlot)
	log.FromContext(ctx).Info("applied", "run", run.ID(), "revision", run.Last().Revision, "objects", applied.Counts())
	for _, lines := range [][]string{describeActions(applied, ssa.CreatedAction, ssa.ConfiguredAction), describeActions(applied, ssa.DeletedAction)} {
		if more := len(lines) - maxListed; more > 0 {
			lines = append(lines[:maxListed], fmt.Sprintf("and %d more", more))
		}
		if len(lines) > 0 {
			events.Normal(meta.ProgressingReason, run.Redact(ctx, strings.Join(lines, "\n")))
		}
	}
	return err
}

// describeActions returns a line such as "Service/shop/cart created" for each of the wanted actions.
func describeActions(applied stages.Applied, wanted ...ssa.Action) (lines []string) {
	for _, action := range applied.Actions {
		if slices.Contains(wanted, ssa.Action(action.Action)) {
			lines = append(lines, action.Object+" "+action.Action)
		}
	}
	return lines
}

func emitSuccess(events controller.EventRecorder, revisions map[string]string, before, k *api.Kustomization, run *controller.Run) {
	previous := before.Status.History.Latest()
	wasHealthy := previous != nil && previous.LastReconciledStatus == meta.ReconciliationSucceededReason
	isNews := !wasHealthy || k.Status.LastChangingRun == run.ID()
	if run.Last().Stage == string(stages.Health) && isNews {
		events.Normal(meta.ProgressingReason, healthyMessage(run.Last()))
	}
	// notification-controller turns this Event into a commit status, and into no chat message.
	commitStatus := maps.Clone(revisions)
	commitStatus[eventv1.MetaCommitStatusKey] = eventv1.MetaCommitStatusUpdateValue
	events.WithMetadata(commitStatus).Normal(meta.ReconciliationSucceededReason,
		fmt.Sprintf("Reconciliation finished in %s, next run in %s", run.Took().Round(time.Millisecond), k.Spec.Interval.Duration))
}

// emitAbandoned says what the last run of a deleted Kustomization left behind.
func emitAbandoned(ctx context.Context, env *controller.Env, k *api.Kustomization, run *controller.Run) error {
	applied, _, err := controller.Payload(ctx, run, stages.AppliedSlot)
	if err != nil || !ownsRun(k, run) {
		return err
	}
	for _, entry := range run.Events {
		leftObjects := entry.Stage == string(stages.Apply) && len(applied.Abandoned) > 0
		if leftObjects || strings.HasPrefix(entry.Message, stages.LiveAbandoned) {
			env.Options.Events.Event(k, corev1.EventTypeWarning, meta.PruneFailedReason, entry.Message)
			log.FromContext(ctx).Info("left objects behind", "run", run.ID(), "detail", entry.Message)
		}
	}
	return nil
}
