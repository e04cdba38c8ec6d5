package release

import (
	"errors"
	"fmt"
	"slices"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"helm.sh/helm/v4/pkg/release/common"
)

// adoptedReason is that of Sluice's own Event: helm-controller upgrades what it has not made.
const adoptedReason = "ReleaseAdopted"

// catchUp makes the history's newest snapshot describe Helm's newest record.
func (r *reconciliation) catchUp() {
	for _, stored := range r.store.revisions {
		if r.made(stored) && stored.mark().run == labelValue(r.job.Run) && (stored.succeeded() || stored.failed()) {
			r.attempted, r.forced = true, false
		}
	}
	last := r.store.last()
	if last == nil || last.is(common.StatusUninstalled) || describes(r.status.History.Latest(), last) {
		return
	}
	if unrecorded := r.unrecorded(); len(unrecorded) > 0 {
		for _, stored := range unrecorded {
			r.recount(stored)
		}
	} else if latest := r.status.History.Latest(); latest != nil && isOf(latest, last) && (last.interrupted() || last.is(common.StatusUninstalling)) {
		r.refreshHistory()
	} else {
		r.adopt(last)
	}
}

// unrecorded returns the newest revisions, if this HelmRelease's runs made them and died before they could say so.
func (r *reconciliation) unrecorded() []*revision {
	revisions, latest := r.store.revisions, r.status.History.Latest()
	for i, stored := range slices.Backward(revisions) {
		if latest != nil && isOf(latest, stored) {
			return revisions[i+1:]
		}
		if !r.made(stored) {
			return nil // the history has a gap
		}
		if stored.mark().action == helmv2.ReleaseActionInstall {
			if latest == nil && stored.mark().run != r.store.last().mark().run {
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

// recount does for the status what the delivery that made a revision would have done.
func (r *reconciliation) recount(stored *revision) {
	var failure error
	if stored.failed() {
		failure = errors.New(stored.Info.Description)
	}
	action := stored.mark().action
	switch {
	case action == helmv2.ReleaseActionRollback && (failure != nil || stored.succeeded()):
		r.recordRollback(r.rollbackTarget(r.ignoresTests()), stored, failure)
	case failure != nil || stored.succeeded():
		r.startAttempt(action)
		r.recordAttempt(stored, failure)
		if failure == nil && r.takeTestResults(stored) {
			r.recordTests(nil)
		}
		if !r.fits(stored) {
			r.status.ClearFailures()
		}
	default:
		r.remember(stored)
		r.refreshHistory()
	}
}

// adopt starts the status anew from records that another client has written.
func (r *reconciliation) adopt(last *revision) {
	status := r.status
	if latest := status.History.Latest(); latest == nil || !isOf(latest, last) {
		status.ObservedPostRenderersDigest, status.ObservedCommonMetadataDigest = "", ""
	}
	status.ClearHistory()
	status.ClearFailures()
	status.LastAttemptedReleaseAction = "" // no remediation may take away what was running before
	r.remove(helmv2.ReleasedCondition, helmv2.TestSuccessCondition, helmv2.RemediatedCondition)
	// As the history's newest, now or after a rollback, it would look like a former target, and be uninstalled.
	isOther := func(stored *revision) bool {
		return stored.Chart.Metadata.Name != r.want.ChartName || stored.Namespace != r.want.Namespace
	}
	if isOther(last) {
		return
	}
	for _, stored := range r.store.revisions {
		if isOther(stored) {
			status.ClearHistory()
		} else {
			r.remember(stored)
		}
	}
	r.trimHistoryTo(r.rollbackTarget(true))
	adopted := status.History.Latest()
	if r.want.lacksDigest(last) {
		adopted.OCIDigest = r.want.Digest
		observe(adopted, last)
	}
	if !last.is(common.StatusDeployed) || !r.madeOf(last) {
		return
	}
	if r.takeTestResults(last) && hasFailedTest(adopted) {
		adopted.TestHooks = nil // they get another chance
	}
	r.announce(adopted, adoptedReason, fmt.Sprintf("Adopted release %s with chart %s", adopted.FullReleaseName(), adopted.VersionedChartName()), false)
}
