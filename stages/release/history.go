package release

import (
	"errors"
	"fmt"
	"slices"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"helm.sh/helm/v4/pkg/release/common"
)

// adoptedReason is Sluice's own. helm-controller adopts nothing: it upgrades a release that it did not make.
const adoptedReason = "ReleaseAdopted"

// syncHistory makes the history's newest snapshot describe Helm's newest record.
func (r *reconciliation) syncHistory() {
	for _, stored := range r.store.revisions {
		if r.owns(stored) && stored.metadata().run == labelValue(r.job.Run) && stored.finished() {
			r.attempted = true
			r.forced = false
		}
	}
	last := r.store.last()
	if last == nil || last.is(common.StatusUninstalled) || isCurrentSnapshot(r.status.History.Latest(), last) {
		return
	}
	if unrecorded := r.unrecorded(); len(unrecorded) > 0 {
		for _, stored := range unrecorded {
			r.recordRecovered(stored)
		}
		return
	}
	latest := r.status.History.Latest()
	unfinished := last.interrupted() || last.is(common.StatusUninstalling)
	if latest != nil && isSnapshotOf(latest, last) && unfinished {
		r.refreshHistory()
	} else {
		r.adopt(last)
	}
}

// unrecorded returns the newest revisions, if this HelmRelease's runs made them and crashed before the status was saved.
func (r *reconciliation) unrecorded() []*revision {
	revisions := r.store.revisions
	latest := r.status.History.Latest()
	for i, stored := range slices.Backward(revisions) {
		if latest != nil && isSnapshotOf(latest, stored) {
			return revisions[i+1:]
		}
		if !r.owns(stored) {
			return nil // the history has a gap
		}
		if stored.metadata().action == helmv2.ReleaseActionInstall {
			if latest == nil && stored.metadata().run != r.store.last().metadata().run {
				return nil // the status was lost, and old failures must not count again
			}
			if latest != nil && latest.FirstDeployed.Unix() == stored.Info.FirstDeployed.Unix() && latest.Version > stored.Version {
				return nil // the status has seen this install, and someone has deleted a later record
			}
			return revisions[i:]
		}
	}
	return nil
}

// recordRecovered updates the status for a revision, as the crashed delivery that made the revision would have.
func (r *reconciliation) recordRecovered(stored *revision) {
	var failure error
	if stored.failed() {
		failure = errors.New(stored.Info.Description)
	}
	action := stored.metadata().action
	switch {
	case action == helmv2.ReleaseActionRollback && stored.finished():
		r.recordRollback(r.rollbackTarget(r.ignoresTests()), stored, failure)
	case stored.finished():
		r.startAttempt(action)
		r.recordAttempt(stored, failure)
		if failure == nil && r.copyTestResults(stored) {
			r.recordTests(nil)
		}
		if !r.matchesDesired(stored) {
			r.status.ClearFailures()
		}
	default:
		r.addToHistory(stored)
		r.refreshHistory()
	}
}

// adopt rebuilds the status from records that another client has written.
func (r *reconciliation) adopt(last *revision) {
	status := r.status
	if latest := status.History.Latest(); latest == nil || !isSnapshotOf(latest, last) {
		status.ObservedPostRenderersDigest = ""
		status.ObservedCommonMetadataDigest = ""
	}
	status.ClearHistory()
	status.ClearFailures()
	status.LastAttemptedReleaseAction = "" // so that no remediation removes what was running before
	r.removeConditions(helmv2.ReleasedCondition, helmv2.TestSuccessCondition, helmv2.RemediatedCondition)
	// A revision of another chart or namespace stays out of the history. As the newest snapshot, now or after a
	// rollback, it would look like a changed target, and the release would be uninstalled.
	isOther := func(stored *revision) bool {
		return stored.Chart.Metadata.Name != r.desired.ChartName || stored.Namespace != r.desired.Namespace
	}
	if isOther(last) {
		return
	}
	for _, stored := range r.store.revisions {
		if isOther(stored) {
			status.ClearHistory()
		} else {
			r.addToHistory(stored)
		}
	}
	r.trimHistoryTo(r.rollbackTarget(true))
	adopted := status.History.Latest()
	if r.desired.lacksDigest(last) {
		adopted.OCIDigest = r.desired.Digest
		updateSnapshot(adopted, last)
	}
	if !last.is(common.StatusDeployed) || !r.matchesChartAndValues(last) {
		return
	}
	if r.copyTestResults(last) && hasFailedTest(adopted) {
		adopted.TestHooks = nil // run the tests again
	}
	r.recordEvent(adopted, adoptedReason, fmt.Sprintf("Adopted release %s with chart %s", adopted.FullReleaseName(), adopted.VersionedChartName()), false)
}
