package release

import (
	"slices"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/apis/meta"
	"helm.sh/helm/v4/pkg/release/common"
	releasev1 "helm.sh/helm/v4/pkg/release/v1"

	"github.com/sluice-gitops/sluice/stages/kit/helmspec"
)

// step is what a release needs next. [reconciliation.decide] maps the state of Helm's newest revision to a step:
//
//	none, or uninstalled     stepInstall
//	pending                  stepUnlock
//	uninstalling             stepFinishUninstall if a remediation began it, else stepUnexpectedUninstall
//	interrupted              stepInstall or stepUpgrade, to repeat the action
//	failed, or tests failed  stepUpgrade, stepRollBack, stepUninstall or stepNoRollback
//	deployed, other inputs   stepUpgrade
//	deployed, same inputs    stepCheckPostRender, stepTest, and then stepInSync
//
// stepRetriesExceeded takes the place of an install, upgrade or remediation once no retries are left.
type step int

const (
	stepInSync step = iota
	stepInstall
	stepUpgrade
	stepTest
	stepUnlock
	stepFinishUninstall
	// stepUnexpectedUninstall is for an uninstall that the spec does not ask for.
	stepUnexpectedUninstall
	// stepCheckPostRender checks whether another client's revision has the post-renderers' edits.
	stepCheckPostRender
	// stepRollBack and stepUninstall are remediations.
	stepRollBack
	stepUninstall
	// stepRetriesExceeded and stepNoRollback are stalls.
	stepRetriesExceeded
	stepNoRollback
)

// decide reads the status and Helm's records, and changes neither. [Survey] also calls it, to predict the next revision.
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
		return stepUnexpectedUninstall
	case last.interrupted() && last.metadata().action != helmv2.ReleaseActionRollback:
		return r.resumeStep(last)
	case !last.is(common.StatusDeployed):
		return r.afterFailure()
	case r.forced, !r.matchesDesired(last):
		return r.withinRetries(r.object.GetUpgrade().GetRemediation(), stepUpgrade)
	case r.needsPostRenderCheck(last):
		return stepCheckPostRender
	case r.object.GetTest().Enable && !r.status.History.Latest().HasBeenTested():
		return stepTest
	case r.hasBlockingTestFailure(r.status.History.Latest()):
		return r.afterFailure()
	}
	return stepInSync
}

func (r *reconciliation) withinRetries(remediation helmv2.Remediation, attempt step) step {
	if remediation.RetriesExhausted(r.object) && !r.forced {
		return stepRetriesExceeded
	}
	return attempt
}

// resumeStep repeats an interrupted install as an install, since an upgrade would not run the install hooks. If
// the inputs have changed it upgrades, since only an upgrade removes the objects that the chart has dropped.
func (r *reconciliation) resumeStep(last *revision) step {
	if last.wasInstalling() && r.matchesDesired(last) {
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
		return stepRetriesExceeded
	case remediation.GetStrategy() == helmv2.UninstallRemediationStrategy:
		return stepUninstall
	}
	previous := r.rollbackTarget(r.ignoresTests())
	switch {
	case previous == nil:
		return stepNoRollback
	case !isCurrentSnapshot(previous, r.store.get(previous.Version)): // it is gone, or was edited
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

func (r *reconciliation) hasBlockingTestFailure(snapshot *helmv2.Snapshot) bool {
	return r.object.GetTest().Enable && r.object.GetActiveRemediation() != nil && !r.ignoresTests() && hasFailedTest(snapshot)
}

func hasFailedTest(snapshot *helmv2.Snapshot) bool {
	return snapshot.HasTestInPhase(releasev1.HookPhaseFailed.String())
}

// matchesChartAndValues reports whether a revision has the desired chart and values. A revision whose version has
// no OCI digest counts as the artifact that was desired when the revision was adopted.
func (r *reconciliation) matchesChartAndValues(stored *revision) bool {
	chart := stored.Chart.Metadata
	latest := r.status.History.Latest()
	adoptedAs := r.desired.lacksDigest(stored) && latest != nil && isSnapshotOf(latest, stored) && latest.OCIDigest == r.desired.Digest
	sameVersion := chart.Version == r.desired.Version || adoptedAs
	return stored.Namespace == r.desired.Namespace && chart.Name == r.desired.ChartName && sameVersion && r.desired.hasValuesOf(stored)
}

// matchesDesired reports whether a revision was made of the run's inputs, as far as is known.
func (r *reconciliation) matchesDesired(stored *revision) bool {
	if r.isRollback() && stored.metadata().objects != r.desired.objects {
		return false
	}
	if postRender := stored.metadata().postRender; postRender != "" {
		return postRender == r.desired.postRender && r.matchesChartAndValues(stored)
	}
	return r.matchesChartAndValues(stored) && slices.Contains([]string{"", r.desired.postRenderers}, r.observedPostRenderers()) &&
		slices.Contains([]string{"", r.desired.commonMetadata}, r.status.ObservedCommonMetadataDigest)
}

// observedPostRenderers counts an empty list as none. helm-controller has a digest for it, and a run's record of the spec drops it.
func (r *reconciliation) observedPostRenderers() string {
	if r.status.ObservedPostRenderersDigest == digestOfNoPostRenderers() {
		return ""
	}
	return r.status.ObservedPostRenderersDigest
}

// needsPostRenderCheck reports whether neither the revision nor the status shows that the desired post-render edits were made.
func (r *reconciliation) needsPostRenderCheck(stored *revision) bool {
	observed := r.observedPostRenderers() == r.desired.postRenderers && r.status.ObservedCommonMetadataDigest == r.desired.commonMetadata
	statusConfirms := observed && len(r.desired.Spec.Plugins) == 0 // the status has no digest of the plug-ins
	return stored.metadata().postRender == "" && !statusConfirms
}

// postRenderChanged reports whether the last install or upgrade had other post-render edits. A change of the
// plug-ins does not change the generation.
func (r *reconciliation) postRenderChanged() bool {
	for _, stored := range slices.Backward(r.store.revisions) {
		if metadata := stored.metadata(); metadata.action != helmv2.ReleaseActionRollback {
			return metadata.action != "" && metadata.postRender != r.desired.postRender
		}
	}
	return false
}

// targetChanged reports whether the status describes a release that the spec no longer asks for.
func (r *reconciliation) targetChanged() bool {
	latest := r.status.History.Latest()
	if latest == nil || r.status.StorageNamespace == "" {
		return false
	}
	storageMoved := r.status.StorageNamespace != r.object.GetStorageNamespace()
	renamed := latest.Namespace != r.desired.Namespace || latest.Name != r.desired.Name
	reinstallsChart := latest.ChartName != r.desired.ChartName &&
		r.object.GetUpgrade().GetChartNameChangeStrategy() == helmv2.ChartNameChangeStrategyReinstall
	return storageMoved || renamed || reinstallsChart
}

// requested is Flux's rule for forceAt and resetAt, except that it ignores lastHandledReconcileAt: a request must
// survive a run that ends by asking for another render.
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
