package controller

import (
	"context"
	"time"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/helmspec"
)

// A release that has failed backs off between these, as in Flux, and never beyond its interval.
const (
	firstReleaseRetry = 750 * time.Millisecond
	lastReleaseRetry  = 15 * time.Minute
)

// retriesSlot is an input of a release's run: how many runs in a row have come before it in vain.
const retriesSlot stages.Slot[int] = "retries"

// repeats reports whether a run for t only does again what the one before it did.
func (t trigger) repeats() bool { return t == onInterval || t == onRetry }

// inSync reports whether the run's apply left the release as it should be.
func (p *releasePass) inSync() bool {
	return p.released != nil && p.released.Next == helmspec.NextAtInterval && p.run.passed(stages.Apply)
}

// due says why the ended run should be followed by another now, or else how long that will be: 0 for never.
func (p *releasePass) due(ctx context.Context) (trigger, time.Duration, error) {
	retries, _, err := payload(ctx, p.run, retriesSlot)
	if err != nil || !p.run.finished() {
		return onResume, 0, err
	}
	interval := p.object.Spec.Interval.Duration
	reason, pause := onRetry, sooner(interval, backOff(retries))
	next := helmspec.NextRetry
	if p.released != nil {
		next = p.released.Next
	}
	switch retry := p.object.Flux().GetActiveRetry(false); {
	case next == helmspec.NextNever:
		pause = 0
	case next == helmspec.NextRender && retries == 0:
		return onNewRevision, 0, nil
	case next == helmspec.NextRender:
		reason = onNewRevision
	case next == helmspec.NextAtRetryInterval && retry != nil:
		pause = retry.GetRetryInterval()
	case p.inSync(): // what health made of it does not hasten the next run
		reason, wait := p.run.due(interval, interval)
		return reason, wait, nil
	}
	if due, wait := p.run.due(pause, pause); due == "" {
		return "", wait, nil
	}
	return reason, 0, nil
}

func backOff(retries int) time.Duration {
	const enoughDoublings = 16
	return min(firstReleaseRetry<<min(retries, enoughDoublings), lastReleaseRetry)
}

// countRetry fills [retriesSlot] for a run that tries again.
func (p *releasePass) countRetry(ctx context.Context, inputs *stages.Payloads, reason trigger) error {
	if reason != onRetry && reason != onNewRevision || p.inSync() {
		return nil
	}
	retries, _, err := payload(ctx, p.run, retriesSlot)
	if err != nil {
		return err
	}
	return retriesSlot.Put(ctx, inputs, retries+1)
}

// wasQuiet reports whether the run repeated the one before it, and did nothing to the release.
func (p *releasePass) wasQuiet() bool {
	if !p.run.failedAgain() && !p.run.succeededAgain() {
		return false
	}
	if p.released == nil {
		return !p.run.passed(stages.Gate)
	}
	return len(p.released.Actions) == 0 && p.released.Next != helmspec.NextRender
}
