package controller

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	eventv1 "github.com/fluxcd/pkg/apis/event/v1beta1"
	"github.com/fluxcd/pkg/apis/meta"
	"github.com/fluxcd/pkg/ssa"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/store"
)

const (
	newArtifactReason = "NewArtifact"
	// maxListed bounds the objects that one Event names.
	maxListed = 200
)

// herald emits Events about one object. Each stands for a difference between two
// statuses, and follows the write of the second, so no outcome is told twice.
type herald struct {
	access
	object client.Object
	group  string
	// facts become annotations under group, which notification-controller reads.
	facts map[string]string
}

func (h herald) say(eventType, reason, message string) {
	annotations := map[string]string{}
	for key, value := range h.object.GetAnnotations() {
		if strings.HasPrefix(key, eventv1.Group+"/") {
			annotations[key] = value
		}
	}
	for key, value := range h.facts {
		if value != "" {
			annotations[h.group+"/"+key] = value
		}
	}
	h.events.AnnotatedEventf(h.object, annotations, eventType, reason, "%s", message)
}

func (h herald) sayWarnings(before, after []api.Warning) {
	for _, warning := range after {
		if !slices.Contains(before, warning) {
			h.say(corev1.EventTypeWarning, reasonOf(warning.Code), describeWarning(warning))
		}
	}
}

// newFailure returns the Ready condition if it is False, and was not so in the same words.
func newFailure(before, after []metav1.Condition) (metav1.Condition, bool) {
	was, is := readyOf(before), readyOf(after)
	return is, is.Status == metav1.ConditionFalse && (was.Reason != is.Reason || was.Message != is.Message)
}

func (p *sourcePass) announce() {
	h := herald{access: p.access, object: p.source.sourceObject, group: sourcev1.GroupVersion.Group}
	if failure, found := newFailure(p.saved.GetConditions(), p.source.GetConditions()); found {
		h.say(corev1.EventTypeWarning, failure.Reason, failure.Message)
	}
	was, is := versionOf(p.saved.GetArtifact()), versionOf(p.source.GetArtifact())
	h.facts = map[string]string{eventv1.MetaRevisionKey: is.Revision, eventv1.MetaDigestKey: is.Digest}
	switch {
	// Flux packs the same files to another digest, which is no news.
	case is.Revision != was.Revision, is != was && p.known.before.Kept.exists():
		reason, message := p.source.news(p.known.artifact, true)
		h.say(corev1.EventTypeNormal, reason, message)
	case p.known.before.Failed && p.source.state().isReady() && readyOf(p.saved.GetConditions()).Status != metav1.ConditionTrue:
		reason, message := p.source.news(p.known.artifact, false)
		h.say(corev1.EventTypeNormal, reason, message)
	}
}

// announce emits the Events for what the status has gained since before.
func (p *pass) announce(ctx context.Context, before *api.KustomizationStatus) error {
	status := &p.object.Status
	h, err := p.herald(ctx)
	if err != nil {
		return err
	}
	if status.LastChangingRun != before.LastChangingRun {
		applied, _, err := payload(ctx, p.run, stages.AppliedSlot)
		if err != nil {
			return err
		}
		p.list(ctx, h, actionsOf(applied, ssa.CreatedAction, ssa.ConfiguredAction))
		p.list(ctx, h, actionsOf(applied, ssa.DeletedAction))
	}
	h.sayWarnings(before.Warnings, status.Warnings)
	p.announceHeld(h, before)
	finished := status.LastFinishedRun != before.LastFinishedRun
	if finished && p.run.endedAs(store.Succeeded) && !p.run.owner.Deleting {
		p.announceSuccess(h, before)
	}
	switch failure, isNew := newFailure(before.Conditions, status.Conditions); {
	case failure.Reason == meta.DependencyNotReadyReason: // it also stands in for a failed render
		if isNew {
			h.say(corev1.EventTypeNormal, failure.Reason, failure.Message)
		}
	case finished && p.run.endedAs(store.Failed):
		h.say(corev1.EventTypeWarning, readyReason(p.run.Last()), withCause(p.run.Last(), status.Warnings))
	case isNew && !strings.HasPrefix(failure.Message, sourceAwaited): // which is usual while both are new
		h.say(corev1.EventTypeWarning, failure.Reason, failure.Message)
	}
	return nil
}

func (p *pass) herald(ctx context.Context) (herald, error) {
	revision := p.run.Last().Revision
	origin, _, err := payload(ctx, p.run, originSlot)
	if p.run.owner.Deleting {
		revision, origin = p.object.Status.LastAppliedRevision, p.object.Status.LastAppliedOriginRevision
	}
	facts := map[string]string{eventv1.MetaRevisionKey: revision, eventv1.MetaOriginRevisionKey: origin}
	return herald{p.access, p.object, kustomizev1.GroupVersion.Group, facts}, err
}

func (p *pass) announceSuccess(h herald, before *api.KustomizationStatus) {
	last, previous := p.run.Last(), before.History.Latest()
	wasWell := previous != nil && previous.LastReconciledStatus == meta.ReconciliationSucceededReason
	if last.Stage == string(stages.Health) && (!wasWell || p.object.Status.LastChangingRun == p.run.id()) {
		h.say(corev1.EventTypeNormal, meta.ProgressingReason, healthyMessage(last))
	}
	// notification-controller turns this one into a commit status, and into no chat message.
	h.facts = map[string]string{
		eventv1.MetaRevisionKey: last.Revision, eventv1.MetaOriginRevisionKey: h.facts[eventv1.MetaOriginRevisionKey],
		eventv1.MetaCommitStatusKey: eventv1.MetaCommitStatusUpdateValue,
	}
	h.say(corev1.EventTypeNormal, meta.ReconciliationSucceededReason,
		fmt.Sprintf("Reconciliation finished in %s, next run in %s", p.run.took().Round(time.Millisecond), p.object.Spec.Interval.Duration))
}

// actionsOf returns a line such as "Service/shop/cart created" for each of the wanted actions.
func actionsOf(applied stages.Applied, wanted ...ssa.Action) (lines []string) {
	for _, action := range applied.Actions {
		if slices.Contains(wanted, ssa.Action(action.Action)) {
			lines = append(lines, action.Object+" "+action.Action)
		}
	}
	return lines
}

func (p *pass) list(ctx context.Context, h herald, lines []string) {
	if more := len(lines) - maxListed; more > 0 {
		lines = append(lines[:maxListed], fmt.Sprintf("and %d more", more))
	}
	if len(lines) > 0 {
		h.say(corev1.EventTypeNormal, meta.ProgressingReason, p.run.redact(ctx, strings.Join(lines, "\n")))
	}
}
