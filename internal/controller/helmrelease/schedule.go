package helmrelease

import (
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"

	"github.com/sluice-gitops/sluice/internal/controller/decision"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/helmspec"
	"github.com/sluice-gitops/sluice/store"
)

// A release that has failed backs off between these, as in Flux, and never beyond its interval.
const (
	firstRetry = 750 * time.Millisecond
	lastRetry  = 15 * time.Minute
)

// keepsInputs reports whether a run with the trigger has the inputs of the run before it, and nobody has asked for it.
func keepsInputs(trigger decision.Trigger) bool {
	return trigger.Repeats() || trigger == decision.Drift
}

// nextRun says when an ended run is followed by another.
func nextRun(release *helmv2.HelmRelease, last result, now time.Time) decision.Followup {
	if last.event.Outcome == store.Superseded {
		return decision.Followup{Trigger: decision.Resumed}
	}
	interval := release.Spec.Interval.Duration
	ended := last.event.Time
	backoff := decision.Sooner(interval, backoffAfter(last.retries))
	next := helmspec.NextRetry
	if last.released != nil {
		next = last.released.Next
	}
	switch retry := release.GetActiveRetry(false); {
	case last.event.Reason == stages.StoreFullReason:
		return decision.Schedule{}.Next(last.event, now)
	case next == helmspec.NextNever, !decision.IsRetried(last.event):
		return decision.Followup{}
	case next == helmspec.NextRender && last.retries == 0:
		return decision.Followup{Trigger: decision.ReleaseChanged}
	case next == helmspec.NextRender:
		return decision.After(decision.ReleaseChanged, ended, backoff, now)
	case next == helmspec.NextAtRetryInterval && retry != nil:
		return decision.After(decision.Retry, ended, retry.GetRetryInterval(), now)
	case last.inSync: // a failed health check does not hasten the next run
		return decision.Schedule{Interval: interval, RetryInterval: interval}.Next(last.event, now)
	}
	return decision.After(decision.Retry, ended, backoff, now)
}

func backoffAfter(retries int) time.Duration {
	const enoughDoublings = 16
	return min(firstRetry<<min(retries, enoughDoublings), lastRetry)
}
