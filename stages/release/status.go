package release

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	eventv1 "github.com/fluxcd/pkg/apis/event/v1beta1"
	"github.com/fluxcd/pkg/apis/meta"
	"github.com/fluxcd/pkg/runtime/conditions"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/helmspec"
)

// maxMessage is where Flux cuts a condition's message. The CRD allows 32768 bytes.
const maxMessage = 20000

func truncate(message string) string {
	if len(message) <= maxMessage {
		return message
	}
	return strings.ToValidUTF8(message[:maxMessage-len("...")], "") + "..."
}

func describeRelease(snapshot *helmv2.Snapshot) string {
	return fmt.Sprintf("release %s with chart %s", snapshot.FullReleaseName(), snapshot.VersionedChartName())
}

func (r *reconciliation) setCondition(kind string, status metav1.ConditionStatus, reason, message string) {
	conditions.Set(r.object, &metav1.Condition{Type: kind, Status: status, Reason: reason, Message: truncate(message)})
}

func (r *reconciliation) removeConditions(kinds ...string) {
	for _, kind := range kinds {
		conditions.Delete(r.object, kind)
	}
}

// recordEvent adds an action for the controller to post as an Event, with the annotations that Flux's alerts read.
func (r *reconciliation) recordEvent(about *helmv2.Snapshot, reason, message string, warning bool) {
	annotations := map[string]string{
		eventv1.MetaRevisionKey: about.ChartVersion, eventv1.MetaTokenKey: about.ConfigDigest, "app-version": about.AppVersion, "oci-digest": about.OCIDigest,
	}
	maps.DeleteFunc(annotations, func(_, value string) bool { return value == "" })
	r.actions = append(r.actions, helmspec.ReleaseAction{Reason: reason, Message: truncate(message), Warning: warning, Annotations: annotations})
}

func (r *reconciliation) reportSuccess(kind, reason string, about *helmv2.Snapshot, message string) {
	r.setCondition(kind, metav1.ConditionTrue, reason, message)
	r.recordEvent(about, reason, message, false)
}

func (r *reconciliation) reportFailure(kind, reason string, about *helmv2.Snapshot, subject string, cause error) {
	message := subject + ": " + r.redact(strings.TrimSpace(cause.Error()))
	r.status.Failures++
	r.setCondition(kind, metav1.ConditionFalse, reason, message)
	r.recordEvent(about, reason, message, true)
}

// markReleased sets Released to true and removes Remediated, whoever deployed the desired revision.
func (r *reconciliation) markReleased() {
	if !conditions.Has(r.object, helmv2.RemediatedCondition) && conditions.IsTrue(r.object, helmv2.ReleasedCondition) {
		return
	}
	latest := r.status.History.Latest()
	kind := latest.Action
	if latest.Version == 1 {
		kind = helmv2.ReleaseActionInstall
	}
	reason, message := releasedBy(kind, latest)
	r.removeConditions(helmv2.RemediatedCondition)
	r.setCondition(helmv2.ReleasedCondition, metav1.ConditionTrue, reason, message)
}

// markInSync records that the release is in sync.
func (r *reconciliation) markInSync() {
	r.next = helmspec.NextAtInterval
	r.status.ObservedPostRenderersDigest = r.desired.postRenderers
	r.status.ObservedCommonMetadataDigest = r.desired.commonMetadata
	if listed := r.object.Spec.PostRenderers; listed != nil && len(listed) == 0 && r.desired.postRenderers == "" {
		r.status.ObservedPostRenderersDigest = digestOfNoPostRenderers() // otherwise helm-controller would upgrade after a move back to Flux
	}
	r.trimHistory()
	r.markReleased()
	latest := r.status.History.Latest()
	if r.object.GetTest().Enable && !hasFailedTest(latest) && !conditions.IsTrue(r.object, helmv2.TestSuccessCondition) {
		r.setCondition(helmv2.TestSuccessCondition, metav1.ConditionTrue, helmv2.TestSucceededReason, testsPassed(latest))
	}
}

func (r *reconciliation) markStalled(reason, message string) {
	r.next = helmspec.NextNever
	r.stalled = &metav1.Condition{Reason: reason, Message: message}
}

// summarize sets Ready, Stalled and Reconciling.
func (r *reconciliation) summarize(problem error) {
	if !r.object.GetTest().Enable {
		r.removeConditions(helmv2.TestSuccessCondition)
	}
	if problem != nil && r.stalled == nil {
		r.next = helmspec.NextRetry
	}
	ready := r.readyCondition(problem)
	r.setCondition(meta.ReadyCondition, ready.Status, ready.Reason, ready.Message)
	if r.stalled != nil {
		r.setCondition(meta.StalledCondition, metav1.ConditionTrue, r.stalled.Reason, r.stalled.Message)
	} else {
		r.removeConditions(meta.StalledCondition)
	}
	switch r.next {
	case helmspec.NextRender:
		r.setCondition(meta.ReconcilingCondition, metav1.ConditionTrue, meta.ProgressingReason, ready.Message)
	case helmspec.NextRetry:
		r.setCondition(meta.ReconcilingCondition, metav1.ConditionTrue, meta.ProgressingWithRetryReason, ready.Message)
	case helmspec.NextAtRetryInterval:
		r.setCondition(meta.ReconcilingCondition, metav1.ConditionTrue, meta.ProgressingWithRetryReason, fmt.Sprint("retrying after ", r.object.GetActiveRetry(false).GetRetryInterval()))
	default:
		r.removeConditions(meta.ReconcilingCondition)
	}
}

// readyCondition mirrors Remediated if it is set, then TestSuccess unless failures are ignored, then Released.
func (r *reconciliation) readyCondition(problem error) metav1.Condition {
	unready := func(reason, message string) metav1.Condition {
		return metav1.Condition{Status: metav1.ConditionFalse, Reason: reason, Message: message}
	}
	remediated := conditions.Get(r.object, helmv2.RemediatedCondition)
	tests := conditions.Get(r.object, helmv2.TestSuccessCondition)
	released := conditions.Get(r.object, helmv2.ReleasedCondition)
	if r.object.GetTest().IgnoreFailures {
		tests = nil
	}
	switch failure, known := errors.AsType[*stages.Failure](problem); {
	case known:
		return unready(failure.Reason, failure.Error())
	case problem != nil && r.desired == nil:
		return unready(helmv2.UninstallFailedReason, "Helm uninstall failed: "+r.redact(problem.Error()))
	case problem != nil:
		return unready(stateErrorReason, "Could not determine release state: "+r.redact(problem.Error()))
	case r.desired == nil:
		return metav1.Condition{Status: metav1.ConditionUnknown, Reason: helmv2.UninstallSucceededReason, Message: "The HelmRelease has no release any more"}
	case r.next == helmspec.NextRender:
		return metav1.Condition{Status: metav1.ConditionUnknown, Reason: meta.ProgressingReason, Message: "Rendering the chart for the release's next revision"}
	case remediated != nil:
		return unready(remediated.Reason, remediated.Message)
	}
	ready := cmp.Or(tests, released)
	showsFailure := ready != nil && ready.Status == metav1.ConditionFalse
	if r.stalled != nil && !showsFailure {
		return unready(r.stalled.Reason, r.stalled.Message)
	}
	return *cmp.Or(ready, &metav1.Condition{Status: metav1.ConditionUnknown, Reason: meta.ProgressingReason, Message: "reconciliation in progress"})
}

// failure returns why the release is not ready. After a remediation, the message starts with the failure that caused it.
func (r *reconciliation) failure() error {
	ready := conditions.Get(r.object, meta.ReadyCondition)
	if ready.Status != metav1.ConditionFalse {
		return nil
	}
	message := ready.Message
	if remediated := conditions.Get(r.object, helmv2.RemediatedCondition); remediated != nil && remediated.Message == message {
		for _, kind := range []string{helmv2.TestSuccessCondition, helmv2.ReleasedCondition} {
			if conditions.IsFalse(r.object, kind) {
				message = conditions.Get(r.object, kind).Message + "; " + message
			}
		}
	}
	return stages.Fail(ready.Reason, errors.New(message))
}

// summary returns the parts of a line such as "podinfo/podinfo.v2 deployed; 1 created, 2 configured".
func (r *reconciliation) summary() []string {
	state := "no release"
	if latest := r.status.History.Latest(); latest != nil {
		state = latest.FullReleaseName() + " " + latest.Status
	}
	parts := []string{state, r.applied.Counts()}
	for _, note := range r.notes {
		parts = append(parts, r.redactor.Redact(note)) // a name may hold a secret
	}
	return slices.DeleteFunc(parts, func(part string) bool { return part == "" })
}
