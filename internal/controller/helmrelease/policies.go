package helmrelease

import (
	"context"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/runtime/conditions"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/policy"
	"github.com/sluice-gitops/sluice/internal/controller/prune"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
	"github.com/sluice-gitops/sluice/stages/kit/target"
)

// Describe implements [reconciler.Governed]. A release has no Fleet.
func (*reconciliation) Describe(context.Context, *policy.Render) error { return nil }

// OwnersOf implements [reconciler.Governed].
func (r *reconciliation) OwnersOf(ctx context.Context, objects kubeobj.Objects) (owners prune.Owners, _ error) {
	err := r.c.snapshots(ctx, r.run, func(cluster prune.Snapshot) {
		owners = prune.OwnersOf(cluster, target.ClusterOf(r.object.Namespace, r.object.Spec.KubeConfig), objects)
	})
	return owners, err
}

// isUnhealthy reports whether the run has failed an upgrade, its tests or its health checks, and an earlier render was healthy.
func isUnhealthy(release *api.HelmRelease, run *controller.Run, last result) bool {
	healthy := release.Status.HealthyRenders
	if !run.Failed() || run.IsRollback() || len(healthy) == 0 || last.released == nil {
		return false
	}
	if run.Last().Stage == string(stages.Health) {
		return last.released.Digest != healthy[0].Digest
	}
	hasFailed := conditions.IsFalse(release, helmv2.ReleasedCondition) || conditions.IsFalse(release, helmv2.TestSuccessCondition)
	return hasFailed && len(last.released.Actions) > 0 && run.Last().Reason != api.DeletionsHeldCondition
}
