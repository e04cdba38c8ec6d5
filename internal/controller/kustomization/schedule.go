package kustomization

import (
	"context"
	"errors"
	"time"

	"github.com/sluice-gitops/sluice/internal/controller/rollout"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/decision"
	"github.com/sluice-gitops/sluice/stages"
)

// observeSchedule says when an ended run is followed by another. No watch tells when a Namespace or a CRD
// is back, since anyone may bring it, so an apply that lacks one does not wait for spec.retryInterval.
func (c *Controller) observeSchedule(ctx context.Context, k *api.Kustomization, run *controller.Run) (*decision.Followup, error) {
	now := time.Now()
	schedule := decision.Schedule{Interval: k.Spec.Interval.Duration, RetryInterval: k.Spec.GetRetryInterval()}
	schedule.Interval = decision.Sooner(schedule.Interval, rollout.SoakPause(k))
	retries, lacking, err := awaitsDefinition(ctx, run)
	if lacking {
		schedule.RetryInterval = decision.Sooner(schedule.RetryInterval, decision.Backoff(retries))
	}
	fullCheck := c.baselines.get(client.ObjectKeyFromObject(k)).nextFullCheck(run, schedule.Interval, now)
	return new(schedule.Next(run.Last().Event, now).Or(fullCheck)), err
}

// awaitsDefinition reports whether the run has failed for a Namespace or a CRD, and how many before it did.
func awaitsDefinition(ctx context.Context, run *controller.Run) (retries int, lacking bool, err error) {
	if !run.Failed() {
		return 0, false, nil
	}
	applied, _, appliedErr := controller.Payload(ctx, run, stages.AppliedSlot)
	retries, _, retriesErr := controller.Payload(ctx, run, stages.RetriesSlot)
	return retries, applied.LacksDefinition, errors.Join(appliedErr, retriesErr)
}

// countRetry adds to the inputs of a retry how often the definition has been missing.
func countRetry(ctx context.Context, previous *controller.Run, inputs *stages.Payloads) error {
	retries, lacking, err := awaitsDefinition(ctx, previous)
	if err != nil || !lacking {
		return err
	}
	return stages.RetriesSlot.Put(ctx, inputs, min(retries+1, decision.MaxRetries))
}
