// Package health waits until a run's objects are ready, by kstatus' rules or the spec's. It watches the objects
// that are not ready, so a run ends as soon as they are.
//
// Start at [Stage.Run] for a Kustomization, and [Release.Run] for a HelmRelease.
package health

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/fluxcd/cli-utils/pkg/kstatus/status"
	"github.com/fluxcd/pkg/apis/meta"
	"golang.org/x/sync/errgroup"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/internal/unready"
	"github.com/sluice-gitops/sluice/stages/kit/target"
)

// readConcurrency bounds the concurrent requests of one run. Open watches do not count.
const readConcurrency = 8

var errStalled = errors.New("failed early due to stalled resources")

// Stage checks health, in each Kustomization's cluster and as its user.
type Stage struct{ Targets *target.Resolver }

// Run waits for what spec.wait or spec.healthChecks names, until spec.timeout.
// It fails as soon as one object does.
func (s *Stage) Run(ctx context.Context, job *stages.Job) (stages.Result, error) {
	spec, err := stages.SpecSlot.Get(ctx, job.Payloads)
	if err != nil {
		return stages.Result{}, err
	}
	checks, err := checksOf(ctx, job, &spec.Kustomization)
	if err != nil {
		return stages.Result{}, err
	}
	cluster, err := s.Targets.For(ctx, job.Namespace, &spec.Kustomization)
	if err != nil {
		return stages.Result{}, err
	}
	result, err := awaitAndReport(ctx, job, cluster.Client, checks, spec.Kustomization.GetTimeout())
	if err == nil && spec.Kustomization.Member != nil && slices.ContainsFunc(checks, func(c *check) bool { return c.waited }) {
		err = stages.HealthWaitedSlot.Put(ctx, job.Payloads, true)
	}
	return result, err
}

// awaitAndReport waits for checks, and returns the stage's result.
func awaitAndReport(ctx context.Context, job *stages.Job, cluster client.WithWatch, checks []*check, timeout time.Duration) (stages.Result, error) {
	secrets, err := stages.ReadSecrets(ctx, job.Payloads)
	if err != nil {
		return stages.Result{}, err
	}
	waiting, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	switch err := await(waiting, cluster, checks); {
	case err == nil:
		return stages.Result{Summary: fmt.Sprintf("%d ready", len(checks))}, nil
	case ctx.Err() != nil:
		return stages.Result{}, ctx.Err()
	default:
		return stages.Result{}, stages.Fail(meta.HealthCheckFailedReason, errors.New(secrets.Redact(describe(ctx, cluster, err, checks))))
	}
}

func await(ctx context.Context, cluster client.WithWatch, checks []*check) error {
	reads := make(chan struct{}, readConcurrency)
	group, ctx := errgroup.WithContext(ctx)
	for _, check := range checks {
		group.Go(func() error { return check.await(ctx, cluster, reads) })
	}
	return group.Wait()
}

// describe returns Flux's message for a failed wait, with each object's own reason and that of its Pods added.
func describe(ctx context.Context, cluster client.Reader, cause error, checks []*check) string {
	stalled := errors.Is(cause, errStalled)
	var objects []unready.Object
	for _, check := range checks {
		timedOut := !stalled && check.status != status.CurrentStatus
		if check.status == status.FailedStatus || timedOut {
			objects = append(objects, unready.Object{Kind: check.id.GroupKind.WithVersion(check.version), Key: check.key(), Status: check.String()})
		}
	}
	headline := "timeout waiting for"
	if stalled {
		headline = errStalled.Error()
	}
	return headline + ": " + unready.Describe(ctx, cluster, objects)
}
