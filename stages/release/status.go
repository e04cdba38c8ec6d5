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
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/helmspec"
)

// maxMessage is where Flux cuts a condition's message. The CRD allows 32768 bytes.
const maxMessage = 20000

func clip(message string) string {
	if len(message) <= maxMessage {
		return message
	}
	return strings.ToValidUTF8(message[:maxMessage-len("...")], "") + "..."
}

func named(snapshot *helmv2.Snapshot) string {
	return fmt.Sprintf("release %s with chart %s", snapshot.FullReleaseName(), snapshot.VersionedChartName())
}

func (r *reconciliation) condition(kind string) *metav1.Condition {
	return apimeta.FindStatusCondition(r.status.Conditions, kind)
}

func (r *reconciliation) set(kind string, status metav1.ConditionStatus, reason, message string) {
	apimeta.SetStatusCondition(&r.status.Conditions, metav1.Condition{Type: kind, Status: status, Reason: reason, Message: clip(message), ObservedGeneration: r.object.Generation})
}

func (r *reconciliation) remove(kinds ...string) {
	for _, kind := range kinds {
		apimeta.RemoveStatusCondition(&r.status.Conditions, kind)
	}
}

// announce adds an action, with the annotations that Flux's alerts read.
func (r *reconciliation) announce(about *helmv2.Snapshot, reason, message string, warning bool) {
	annotations := map[string]string{
		eventv1.MetaRevisionKey: about.ChartVersion, eventv1.MetaTokenKey: about.ConfigDigest, "app-version": about.AppVersion, "oci-digest": about.OCIDigest,
	}
	maps.DeleteFunc(annotations, func(_, value string) bool { return value == "" })
	r.actions = append(r.actions, helmspec.ReleaseAction{Reason: reason, Message: clip(message), Warning: warning, Annotations: annotations})
}

func (r *reconciliation) reportSuccess(kind, reason string, about *helmv2.Snapshot, message string) {
	r.set(kind, metav1.ConditionTrue, reason, message)
	r.announce(about, reason, message, false)
}

func (r *reconciliation) reportFailure(kind, reason string, about *helmv2.Snapshot, subject string, cause error) {
	message := subject + ": " + r.mask(strings.TrimSpace(cause.Error()))
	r.status.Failures++
	r.set(kind, metav1.ConditionFalse, reason, message)
	r.announce(about, reason, message, true)
}

// showReleased says that the deployed revision is the wanted one, however that came about.
func (r *reconciliation) showReleased() {
	if r.condition(helmv2.RemediatedCondition) == nil && apimeta.IsStatusConditionTrue(r.status.Conditions, helmv2.ReleasedCondition) {
		return
	}
	latest := r.status.History.Latest()
	kind := latest.Action
	if latest.Version == 1 {
		kind = helmv2.ReleaseActionInstall
	}
	reason, message := releasedBy(kind, latest)
	r.remove(helmv2.RemediatedCondition)
	r.set(helmv2.ReleasedCondition, metav1.ConditionTrue, reason, message)
}

// settle records that the release is in sync.
func (r *reconciliation) settle() {
	r.next = helmspec.NextAtInterval
	r.status.ObservedPostRenderersDigest, r.status.ObservedCommonMetadataDigest = r.want.postRenderers, r.want.commonMetadata
	if listed := r.object.Spec.PostRenderers; listed != nil && len(listed) == 0 && r.want.postRenderers == "" {
		r.status.ObservedPostRenderersDigest = digestOfNoPostRenderers() // or helm-controller would upgrade, if it came back
	}
	r.trimHistory()
	r.showReleased()
	latest := r.status.History.Latest()
	if r.object.GetTest().Enable && !hasFailedTest(latest) && !apimeta.IsStatusConditionTrue(r.status.Conditions, helmv2.TestSuccessCondition) {
		r.set(helmv2.TestSuccessCondition, metav1.ConditionTrue, helmv2.TestSucceededReason, testsPassed(latest))
	}
}

func (r *reconciliation) stall(reason, message string) {
	r.next = helmspec.NextNever
	r.stalled = &metav1.Condition{Reason: reason, Message: message}
}

// summarize sets Ready, Stalled and Reconciling.
func (r *reconciliation) summarize(problem error) {
	if !r.object.GetTest().Enable {
		r.remove(helmv2.TestSuccessCondition)
	}
	if problem != nil && r.stalled == nil {
		r.next = helmspec.NextRetry
	}
	ready := r.readiness(problem)
	r.set(meta.ReadyCondition, ready.Status, ready.Reason, ready.Message)
	if r.stalled != nil {
		r.set(meta.StalledCondition, metav1.ConditionTrue, r.stalled.Reason, r.stalled.Message)
	} else {
		r.remove(meta.StalledCondition)
	}
	switch r.next {
	case helmspec.NextRender:
		r.set(meta.ReconcilingCondition, metav1.ConditionTrue, meta.ProgressingReason, ready.Message)
	case helmspec.NextRetry:
		r.set(meta.ReconcilingCondition, metav1.ConditionTrue, meta.ProgressingWithRetryReason, ready.Message)
	case helmspec.NextAtRetryInterval:
		r.set(meta.ReconcilingCondition, metav1.ConditionTrue, meta.ProgressingWithRetryReason, fmt.Sprint("retrying after ", r.object.GetActiveRetry(false).GetRetryInterval()))
	default:
		r.remove(meta.ReconcilingCondition)
	}
}

// readiness follows the remediation if there was one, else the tests if they count, else the release.
func (r *reconciliation) readiness(problem error) metav1.Condition {
	unready := func(reason, message string) metav1.Condition {
		return metav1.Condition{Status: metav1.ConditionFalse, Reason: reason, Message: message}
	}
	remediated, tests, released := r.condition(helmv2.RemediatedCondition), r.condition(helmv2.TestSuccessCondition), r.condition(helmv2.ReleasedCondition)
	if r.object.GetTest().IgnoreFailures {
		tests = nil
	}
	switch failure, known := errors.AsType[*stages.Failure](problem); {
	case known:
		return unready(failure.Reason, failure.Error())
	case problem != nil && r.want == nil:
		return unready(helmv2.UninstallFailedReason, "Helm uninstall failed: "+r.mask(problem.Error()))
	case problem != nil:
		return unready(stateErrorReason, "Could not determine release state: "+r.mask(problem.Error()))
	case r.want == nil:
		return metav1.Condition{Status: metav1.ConditionUnknown, Reason: helmv2.UninstallSucceededReason, Message: "The HelmRelease has no release any more"}
	case r.next == helmspec.NextRender:
		return metav1.Condition{Status: metav1.ConditionUnknown, Reason: meta.ProgressingReason, Message: "Rendering the chart for the release's next revision"}
	case remediated != nil:
		return unready(remediated.Reason, remediated.Message)
	}
	ready := cmp.Or(tests, released)
	if r.stalled != nil && (ready == nil || ready.Status != metav1.ConditionFalse) {
		return unready(r.stalled.Reason, r.stalled.Message)
	}
	return *cmp.Or(ready, &metav1.Condition{Status: metav1.ConditionUnknown, Reason: meta.ProgressingReason, Message: "reconciliation in progress"})
}

// failure returns why the release is not ready. After a remediation, that starts with what needed one.
func (r *reconciliation) failure() error {
	ready := r.condition(meta.ReadyCondition)
	if ready.Status != metav1.ConditionFalse {
		return nil
	}
	message := ready.Message
	if remediated := r.condition(helmv2.RemediatedCondition); remediated != nil && remediated.Message == message {
		for _, kind := range []string{helmv2.TestSuccessCondition, helmv2.ReleasedCondition} {
			if apimeta.IsStatusConditionFalse(r.status.Conditions, kind) {
				message = r.condition(kind).Message + "; " + message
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
	return slices.DeleteFunc(slices.Concat([]string{state, r.applied.Counts()}, r.notes), func(part string) bool { return part == "" })
}
