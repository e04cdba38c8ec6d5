package release

import (
	"slices"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/apis/meta"
	"helm.sh/helm/v4/pkg/release/common"
	releasev1 "helm.sh/helm/v4/pkg/release/v1"

	"github.com/sluice-gitops/sluice/stages/kit/helmspec"
)

// step is what a release needs next.
type step int

const (
	stepSettle step = iota
	stepInstall
	stepUpgrade
	stepTest
	stepUnlock
	stepFinishUninstall
	// stepLeaveUninstall is for an uninstall that the spec does not ask for.
	stepLeaveUninstall
	// stepExamine finds out whether another client's release has what the post-renderers would do to it.
	stepExamine
	// stepRollBack and stepUninstall are remediations.
	stepRollBack
	stepUninstall
	// stepGiveUp and stepNoRollback are stalls.
	stepGiveUp
	stepNoRollback
)

// decide reads the status and Helm's records, and changes neither. [Survey] asks it too, to foresee the revision.
func (r *reconciliation) decide() step {
	last := r.store.last()
	switch {
	case last == nil || last.is(common.StatusUninstalled):
		return r.withinRetries(r.object.GetInstall().GetRemediation(), stepInstall)
	case last.Info.Status.IsPending():
		return stepUnlock
	case last.is(common.StatusUninstalling) && last.removedBy(string(r.object.UID)):
		return stepFinishUninstall
	case last.is(common.StatusUninstalling):
		return stepLeaveUninstall
	case last.interrupted() && last.mark().action != helmv2.ReleaseActionRollback:
		return r.resumption(last)
	case !last.is(common.StatusDeployed):
		return r.afterFailure()
	case r.forced, !r.fits(last):
		return r.withinRetries(r.object.GetUpgrade().GetRemediation(), stepUpgrade)
	case r.mustExamine(last):
		return stepExamine
	case r.object.GetTest().Enable && !r.status.History.Latest().HasBeenTested():
		return stepTest
	case r.failedItsTests(r.status.History.Latest()):
		return r.afterFailure()
	}
	return stepSettle
}

func (r *reconciliation) withinRetries(remediation helmv2.Remediation, attempt step) step {
	if remediation.RetriesExhausted(r.object) && !r.forced {
		return stepGiveUp
	}
	return attempt
}

// resumption repeats an install as an install, since an upgrade would never run its hooks.
// One of other inputs is upgraded: only that removes the objects which the chart has dropped.
func (r *reconciliation) resumption(last *revision) step {
	if last.wasInstalling() && r.fits(last) {
		return stepInstall
	}
	return stepUpgrade
}

func (r *reconciliation) afterFailure() step {
	remediation := r.object.GetActiveRemediation()
	switch {
	case r.forced, r.object.GetActiveRetry(false) != nil, remediation == nil, remediation.GetFailureCount(r.object) <= 0:
		return stepUpgrade
	case remediation.RetriesExhausted(r.object) && !remediation.MustRemediateLastFailure():
		return stepGiveUp
	case remediation.GetStrategy() == helmv2.UninstallRemediationStrategy:
		return stepUninstall
	}
	previous := r.rollbackTarget(r.ignoresTests())
	switch {
	case previous == nil:
		return stepNoRollback
	case !describes(previous, r.store.get(previous.Version)): // it is gone, or was edited
		return r.withinRetries(remediation, stepUpgrade)
	}
	return stepRollBack
}

// ignoresTests reports whether a failed test is no cause for remediation.
func (r *reconciliation) ignoresTests() bool {
	ignores := r.object.GetTest().IgnoreFailures
	if remediation := r.object.GetActiveRemediation(); remediation != nil {
		return remediation.MustIgnoreTestFailures(ignores)
	}
	return ignores
}

func (r *reconciliation) failedItsTests(snapshot *helmv2.Snapshot) bool {
	return r.object.GetTest().Enable && r.object.GetActiveRemediation() != nil && !r.ignoresTests() && hasFailedTest(snapshot)
}

func hasFailedTest(snapshot *helmv2.Snapshot) bool {
	return snapshot.HasTestInPhase(releasev1.HookPhaseFailed.String())
}

// madeOf reports whether a revision has the wanted chart and values. One whose version
// names no artifact counts as the artifact that was wanted when it was adopted.
func (r *reconciliation) madeOf(stored *revision) bool {
	chart, latest := stored.Chart.Metadata, r.status.History.Latest()
	adoptedAs := r.want.lacksDigest(stored) && latest != nil && isOf(latest, stored) && latest.OCIDigest == r.want.Digest
	return stored.Namespace == r.want.Namespace && chart.Name == r.want.ChartName && (chart.Version == r.want.Version || adoptedAs) && r.want.hasValuesOf(stored)
}

// fits reports whether a revision was made of the run's inputs, as far as is known.
func (r *reconciliation) fits(stored *revision) bool {
	if shape := stored.mark().shape; shape != "" {
		return shape == r.want.shape && r.madeOf(stored)
	}
	return r.madeOf(stored) && slices.Contains([]string{"", r.want.postRenderers}, r.observedPostRenderers()) &&
		slices.Contains([]string{"", r.want.commonMetadata}, r.status.ObservedCommonMetadataDigest)
}

// observedPostRenderers counts an empty list as none. helm-controller has a digest for it, and a run's record of the spec drops it.
func (r *reconciliation) observedPostRenderers() string {
	if r.status.ObservedPostRenderersDigest == digestOfNoPostRenderers() {
		return ""
	}
	return r.status.ObservedPostRenderersDigest
}

// mustExamine reports whether neither the revision nor the status says that it has the wanted shape.
func (r *reconciliation) mustExamine(stored *revision) bool {
	observed := r.observedPostRenderers() == r.want.postRenderers && r.status.ObservedCommonMetadataDigest == r.want.commonMetadata
	return stored.mark().shape == "" && (!observed || len(r.want.Spec.Plugins) > 0)
}

// lastAttemptHadOtherShape notices a change of the plug-ins, which is no new generation.
func (r *reconciliation) lastAttemptHadOtherShape() bool {
	for _, stored := range slices.Backward(r.store.revisions) {
		if mark := stored.mark(); mark.action != helmv2.ReleaseActionRollback {
			return mark.action != "" && mark.shape != r.want.shape
		}
	}
	return false
}

// moved reports whether the status describes a release that the spec no longer asks for.
func (r *reconciliation) moved() bool {
	latest := r.status.History.Latest()
	if latest == nil || r.status.StorageNamespace == "" {
		return false
	}
	return r.status.StorageNamespace != r.object.GetStorageNamespace() || latest.Namespace != r.want.Namespace || latest.Name != r.want.Name ||
		latest.ChartName != r.want.ChartName && r.object.GetUpgrade().GetChartNameChangeStrategy() == helmv2.ChartNameChangeStrategyReinstall
}

// requested is Flux's rule for forceAt and resetAt, but that it does not consult lastHandledReconcileAt:
// a request must outlast a run that only finds that it needs another render.
func (r *reconciliation) requested(annotation, lastHandled string) bool {
	at := r.request(annotation, lastHandled)
	return at != lastHandled && at == r.object.Annotations[meta.ReconcileRequestAnnotation]
}

func (r *reconciliation) request(annotation, otherwise string) string {
	if at, found := r.object.Annotations[annotation]; found {
		return at
	}
	return otherwise
}

// settingFor returns .Release.Revision and .Release.IsUpgrade as Helm would give them
// to an install or an upgrade. An install is revision 1 even where it replaces a release.
func (r *reconciliation) settingFor(attempt step) helmspec.Setting {
	if attempt == stepInstall {
		return helmspec.Setting{Revision: 1}
	}
	return helmspec.Setting{Revision: r.store.last().Version + 1, Upgrade: true}
}
