package controller

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	eventv1 "github.com/fluxcd/pkg/apis/event/v1beta1"
	"github.com/fluxcd/pkg/apis/meta"
	corev1 "k8s.io/api/core/v1"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/helmspec"
	"github.com/sluice-gitops/sluice/store"
)

// ownsRun reports whether the newest run may speak for this object. It may not if it
// was for an earlier object of the same name, or if the status has gone on without it, under
// a log that was lost or under helm-controller. A status that was wiped takes it back.
func (p *releasePass) ownsRun() bool {
	status := p.object.Status
	wiped := status.AdmittedRun == "" && status.StorageNamespace == "" && len(status.History) == 0
	return p.run.owner.UID == p.object.UID && (!p.run.passed(stages.Gate) || status.AdmittedRun == p.run.id() || wiped)
}

// fold brings the status up to date with the log. An apply enters it once, and without waiting for health.
func (p *releasePass) fold(ctx context.Context) error {
	if !p.ownsRun() {
		return nil
	}
	released, found, err := payload(ctx, p.run, stages.ReleasedSlot)
	if err != nil {
		return err
	}
	if found {
		p.released = &released
	}
	status := &p.object.Status
	applied := found && status.LastReleasingRun != p.run.id()
	finished := p.run.finished() && status.LastFinishedRun != p.run.id()
	if applied || finished && !found {
		if err := p.foldWarnings(ctx); err != nil {
			return err
		}
	}
	if applied {
		p.foldReleased()
	}
	if finished {
		p.run.finish(&status.RunStatus, p.wasQuiet())
		p.showHealth()
	}
	if applied || finished {
		p.showOutcome()
	}
	return nil
}

// foldReleased takes Flux's status from apply, but for what is the controller's to say.
func (p *releasePass) foldReleased() {
	status := &p.object.Status
	own := status.HelmReleaseStatus
	status.HelmReleaseStatus = *p.released.Status.DeepCopy()
	status.HelmChart, status.LastHandledReconcileAt, status.ObservedGeneration = own.HelmChart, own.LastHandledReconcileAt, own.ObservedGeneration
	status.AdmittedRun, status.LastReleasingRun = p.run.id(), p.run.id()

	p.self.state().remove(meta.HealthyCondition)
	switch healthy := apimeta.FindStatusCondition(own.Conditions, meta.HealthyCondition); {
	case healthy != nil && len(p.released.Actions) == 0 && (p.watchesHealth() || !p.inSync()):
		status.Conditions = append(status.Conditions, *healthy)
	case p.watchesHealth():
		p.self.state().set(meta.HealthyCondition, metav1.ConditionUnknown, meta.ProgressingReason, "Running health checks")
	}
}

func (p *releasePass) watchesHealth() bool {
	return p.inSync() && slices.Contains(p.run.First().Route, string(stages.Health)) && p.released.Awaited(p.object.Spec.HelmReleaseSpec)
}

func (p *releasePass) showHealth() {
	state, last := conditions{p.self.conditions, p.run.owner.Generation}, p.run.Last()
	switch {
	case last.Stage != string(stages.Health) || !p.watchesHealth():
	case last.Outcome == store.Succeeded:
		state.set(meta.HealthyCondition, metav1.ConditionTrue, meta.SucceededReason, "Health check passed")
	default:
		state.set(meta.HealthyCondition, metav1.ConditionFalse, readyReason(last), last.Message)
	}
}

// foldWarnings explains the run's render, unless that is the last one over again.
func (p *releasePass) foldWarnings(ctx context.Context) error {
	defer spareTheRun(ctx)
	if p.run.owner.Deleting || p.run.First().Reuses != "" && p.object.Status.LastReleasingRun != "" {
		return nil
	}
	own, err := p.record(ctx, client.ObjectKeyFromObject(p.object), p.run.Last())
	if err != nil {
		return err
	}
	warnings, err := patchWarnings([]*provenance.Run{own})
	showWarnings(p.self.runs, warnings)
	return err
}

// showStart leaves a repeat's conditions as they are, whether good or bad.
func (p *releasePass) showStart(reason trigger) {
	if !reason.repeats() {
		p.self.state().progressing(inProgress, p.activity("Rendering the chart"))
	}
}

// showProgress shows a run that is under way.
func (p *releasePass) showProgress() {
	first, admitted := p.run.First(), p.object.Status.AdmittedRun == p.run.id()
	switch {
	case p.released != nil:
		p.showOutcome()
	case first.Reuses != "" && p.self.state().isReady(): // those that depend on it need not wait for its upkeep
	case admitted:
		timeout := p.object.Flux().GetTimeout().Duration
		p.self.state().progressing(inProgress, p.activity(fmt.Sprintf("Reconciling the release for revision %s with a timeout of %s", first.Revision, timeout)))
	default:
		p.showStart(trigger(first.Reason))
	}
}

func (p *releasePass) activity(doing string) string {
	if p.deleting() {
		return "Uninstalling the release"
	}
	return doing
}

// showOutcome shows what apply made of the release, or else why the run failed short of that.
func (p *releasePass) showOutcome() {
	status, state := &p.object.Status, conditions{p.self.conditions, p.run.owner.Generation}
	switch {
	case p.released != nil && p.released.Next == helmspec.NextRender:
		state.progressing(inProgress, p.activity("Rendering the chart"))
		return
	case p.released != nil:
		summary := []string{meta.ReadyCondition, meta.ReconcilingCondition, meta.StalledCondition}
		state.remove(summary...)
		for _, condition := range p.released.Status.Conditions {
			if slices.Contains(summary, condition.Type) {
				status.Conditions = append(status.Conditions, condition)
			}
		}
		if p.released.Next != helmspec.NextRetry {
			status.ObservedGeneration = state.generation
		}
	case p.run.endedAs(store.Failed):
		state.failed(p.failureReason(), withCause(p.run.Last(), status.Warnings))
	default:
		return
	}
	status.LastHandledReconcileAt = p.run.owner.RequestedAt
}

// failureReason is Flux's, to which a chart that does not render is an install or an upgrade that fails.
func (p *releasePass) failureReason() string {
	switch reason := readyReason(p.run.Last()); {
	case reason != meta.BuildFailedReason:
		return reason
	case len(p.object.Status.History) == 0:
		return helmv2.InstallFailedReason
	}
	return helmv2.UpgradeFailedReason
}

// announce emits the Events for what the status has gained since before.
func (p *releasePass) announce(before *api.HelmReleaseStatus) {
	status := &p.object.Status
	h := herald{access: p.access, object: p.object, group: helmv2.GroupVersion.Group}
	told := false
	if p.released != nil && status.LastReleasingRun != before.LastReleasingRun {
		for _, action := range p.released.Actions {
			h.facts, told = action.Annotations, told || action.Warning
			if action.Warning {
				h.say(corev1.EventTypeWarning, action.Reason, action.Message)
			} else {
				h.say(corev1.EventTypeNormal, action.Reason, action.Message)
			}
		}
	}
	h.facts = map[string]string{eventv1.MetaRevisionKey: cmp.Or(p.run.Last().Revision, status.LastAttemptedRevision)}
	h.sayWarnings(before.Warnings, status.Warnings)
	healthy := apimeta.FindStatusCondition(status.Conditions, meta.HealthyCondition)
	if healthy != nil && healthy.Status == metav1.ConditionFalse && !apimeta.IsStatusConditionFalse(before.Conditions, meta.HealthyCondition) {
		h.say(corev1.EventTypeWarning, healthy.Reason, healthy.Message)
	}
	switch failure, isNew := newFailure(before.Conditions, status.Conditions); {
	case !isNew || told:
	case failure.Reason == meta.DependencyNotReadyReason:
		h.say(corev1.EventTypeNormal, failure.Reason, failure.Message)
	default:
		h.say(corev1.EventTypeWarning, failure.Reason, failure.Message)
	}
}
