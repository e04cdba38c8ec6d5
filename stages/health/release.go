package health

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/fluxcd/cli-utils/pkg/object"
	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	ssautil "github.com/fluxcd/pkg/ssa/utils"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/helmspec"
	"github.com/sluice-gitops/sluice/stages/kit/target"
)

// minWait leaves the time to read the objects, however short the interval.
const minWait = 10 * time.Second

// Release checks the health of a HelmRelease's objects, in its cluster and as its user.
type Release struct{ Targets *target.Resolver }

// Run waits for the release's inventory until spec.timeout, or until spec.interval if that is shorter: the next
// run, which detects drift, cannot start before this run ends.
func (s *Release) Run(ctx context.Context, job *stages.Job) (stages.Result, error) {
	spec, specErr := stages.SpecSlot.Get(ctx, job.Payloads)
	released, releasedErr := stages.ReleasedSlot.Get(ctx, job.Payloads)
	if err := errors.Join(specErr, releasedErr); err != nil {
		return stages.Result{}, err
	}
	release := &helmv2.HelmRelease{Spec: spec.Release.Spec}
	if !released.NeedsHealthCheck(release.Spec) {
		return stages.Result{Summary: "not checked"}, nil
	}
	checks, err := releaseChecks(ctx, job, release)
	if err != nil {
		return stages.Result{}, err
	}
	cluster, err := s.Targets.ForRelease(ctx, job.Namespace, &release.Spec)
	if err != nil {
		return stages.Result{}, err
	}
	timeout := release.GetTimeout().Duration
	return awaitAndReport(ctx, job, cluster.Client, checks, min(timeout, max(cmp.Or(release.Spec.Interval.Duration, timeout), minWait)))
}

func releaseChecks(ctx context.Context, job *stages.Job, release *helmv2.HelmRelease) ([]*check, error) {
	objects, objectsErr := stages.ObjectsSlot.Get(ctx, job.Payloads)
	checks, checksErr := appliedChecks(ctx, job)
	if err := errors.Join(objectsErr, checksErr); err != nil {
		return nil, err
	}
	if release.GetInstall().DisableWaitForJobs || release.GetUpgrade().DisableWaitForJobs {
		checks = slices.DeleteFunc(checks, func(check *check) bool { return check.id.GroupKind.String() == "Job.batch" })
	}
	var expiring object.ObjMetadataSet
	for _, id := range ssautil.ExtractJobsWithTTL(objects) {
		id.Namespace = cmp.Or(id.Namespace, helmspec.ReleaseNamespace(release.Spec, job.Namespace))
		expiring = append(expiring, id)
	}
	return checks, assignRules(checks, release.Spec.HealthCheckExprs, expiring)
}
