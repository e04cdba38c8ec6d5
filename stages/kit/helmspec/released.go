package helmspec

import (
	helmv2 "github.com/fluxcd/helm-controller/api/v2"
)

// Released is what apply did to a Helm release.
type Released struct {
	// Status is all of Flux's status as apply leaves it: history, failure counts,
	// inventory, what was last attempted, and the conditions, Ready and Stalled among them.
	Status helmv2.HelmReleaseStatus `json:"status"`
	// Kept has the ids of the inventory that an uninstall would leave.
	Kept []string `json:"kept,omitempty"`
	// Marked has the ids of the held objects that are annotated, so that helm-controller would keep them.
	Marked []string `json:"marked,omitempty"`
	// Leftovers has the ids of the dropped objects that are still in the cluster.
	Leftovers []string `json:"leftovers,omitempty"`
	// Digest identifies the chart, values and post-renderers of a release that is in sync.
	Digest string `json:"digest,omitempty"`
	// Actions are what was done, in order. A release that was in sync has none.
	Actions []ReleaseAction `json:"actions,omitempty"`
	// Next says when the next run is due.
	Next ReleaseNext `json:"next"`
}

// ReleaseAction is one action on a release, worded as Flux's Event for that action.
type ReleaseAction struct {
	// Reason is such as UpgradeSucceeded, RollbackFailed or DriftCorrected.
	Reason  string `json:"reason"`
	Message string `json:"message"`
	Warning bool   `json:"warning,omitempty"`
	// Annotations are the Event's, without the group before their keys.
	Annotations map[string]string `json:"annotations,omitempty"`
}

// ReleaseNext is what a release needs after a run. One run makes one attempt at most.
type ReleaseNext string

// The values of [Released.Next].
const (
	// NextAtInterval follows a release that is in sync. The next run may reuse this run's render.
	NextAtInterval ReleaseNext = "interval"
	// NextRender asks for a new render at once, since this render is not for the release's next revision.
	NextRender ReleaseNext = "render"
	// NextRetry follows a failure that has retries left, or that does not count as an attempt. The retry backs off.
	NextRetry ReleaseNext = "retry"
	// NextAtRetryInterval follows a failure under the strategy RetryOnFailure.
	NextAtRetryInterval ReleaseNext = "retryInterval"
	// NextNever follows a stall: only new inputs or a request start a run.
	NextNever ReleaseNext = "never"
)

// NeedsHealthCheck reports whether the health stage waits for the release's objects. It does if the release is
// in sync, and its last action does not have disableWait.
func (r Released) NeedsHealthCheck(spec helmv2.HelmReleaseSpec) bool {
	release := helmv2.HelmRelease{Spec: spec}
	disabled := release.GetUpgrade().DisableWait
	latest := r.Status.History.Latest()
	isFirstVersion := latest != nil && latest.Version == 1
	if isFirstVersion || r.Status.LastAttemptedReleaseAction == helmv2.ReleaseActionInstall {
		disabled = release.GetInstall().DisableWait
	}
	return r.Next == NextAtInterval && !disabled
}
