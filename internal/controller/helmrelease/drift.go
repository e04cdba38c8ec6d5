package helmrelease

import (
	"context"
	"errors"
	"slices"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/drift"
	"github.com/sluice-gitops/sluice/internal/controller/reconciler"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/helmspec"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
	"github.com/sluice-gitops/sluice/stages/kit/target"
	"github.com/sluice-gitops/sluice/store"
)

func correctsDrift(release *api.HelmRelease) bool {
	return release.Flux().GetDriftDetection().GetMode() == helmv2.DriftDetectionEnabled
}

// Watched implements [reconciler.Workload].
func (r *reconciliation) Watched(ctx context.Context) (watched reconciler.Watched, err error) {
	release := r.object
	if !correctsDrift(release) || release.Status.Inventory == nil {
		return watched, nil
	}
	for _, entry := range release.Status.Inventory.Entries {
		watched.Rendered = append(watched.Rendered, kustomizev1.ResourceRef(entry))
	}
	watched.Target, err = r.c.env.TargetOfRelease(ctx, release.Namespace, &release.Spec.HelmReleaseSpec)
	return watched, err
}

// Desired implements [reconciler.Workload]. The render may have other random values than Helm's record, with
// which apply compares. That can only start a run that finds nothing to correct.
func (r *reconciliation) Desired(ctx context.Context, run *controller.Run) (drift.Desired, error) {
	desired := drift.Desired{OwnerName: r.object.Name}
	objects, objectsErr := stages.ReadChartObjects(ctx, run.Payloads())
	if store.Lost(objectsErr) {
		return desired, nil
	}
	applied, _, appliedErr := controller.Payload(ctx, run, stages.AppliedSlot)
	for _, object := range objects {
		isReplaced := slices.Contains(applied.Replaced, kubeobj.NameOf(object.Unstructured))
		if !object.CRD && !isReplaced { // a crds folder is no part of the manifest
			desired.Objects = append(desired.Objects, object.Unstructured)
		}
	}
	for _, rule := range r.object.Flux().GetDriftDetection().Ignore {
		desired.Ignore = append(desired.Ignore, kustomizev1.IgnoreRule{Paths: rule.Paths, Target: rule.Target})
	}
	return desired, errors.Join(objectsErr, appliedErr)
}

// LastApplied implements [reconciler.Workload].
func (r *reconciliation) LastApplied(ctx context.Context) (*controller.Run, error) {
	release := r.object
	if !correctsDrift(release) || release.Status.AdmittedRun == "" {
		return nil, nil
	}
	run, err := r.lastRelease(ctx)
	if run == nil || err != nil {
		return nil, err
	}
	owner, _, ownerErr := controller.Payload(ctx, run, stages.OwnerSlot)
	released, _, releasedErr := controller.Payload(ctx, run, stages.ReleasedSlot)
	then, found, specErr := controller.Payload(ctx, run, stages.SpecSlot)
	inSync := released.Next == helmspec.NextAtInterval && run.Passed(stages.Apply)
	if !found || !inSync || owner.UID != release.UID || !hasSameAccess(release, &then.Release.Spec) {
		return nil, errors.Join(ownerErr, releasedErr, specErr)
	}
	return run, nil
}

// lastRelease returns the newest run that apply has not left alone, or nil. It leaves alone a run that only marks held objects.
func (r *reconciliation) lastRelease(ctx context.Context) (*controller.Run, error) {
	reachedHelm := func(run *controller.Run) (bool, error) {
		applied, found := run.Events.Stage(string(stages.Apply))
		return found && applied.Reason != api.DeletionsHeldCondition, nil
	}
	run, err := reconciler.LastApply(ctx, r.c.env, r.object, r.run)
	if run == nil || err != nil {
		return nil, err
	}
	if reached, _ := reachedHelm(run); reached {
		return run, nil
	}
	return r.c.env.NewestRunWhere(ctx, controller.ApplierOf(r.object).Key, reachedHelm)
}

// hasSameAccess reports whether an earlier spec led to the same cluster, as the same user.
func hasSameAccess(release *api.HelmRelease, then *helmv2.HelmReleaseSpec) bool {
	sameCluster := target.ClusterOf(release.Namespace, then.KubeConfig) == target.ClusterOf(release.Namespace, release.Spec.KubeConfig)
	return sameCluster && then.ServiceAccountName == release.Spec.ServiceAccountName
}

// NewInputs implements [reconciler.Workload].
func (r *reconciliation) NewInputs(ctx context.Context) reconciler.Inputs {
	return newInputs(ctx, r.c.env, r.object)
}

// markFights replaces the warnings about writers that keep undoing repairs. The other warnings stay while a render is reused.
func markFights(ctx context.Context, release *api.HelmRelease, run *controller.Run, fights []drift.Drift) {
	status := &release.Status.RunStatus
	more := status.MoreWarnings
	others := slices.DeleteFunc(status.Warnings, func(warning api.Warning) bool { return warning.Code == string(stages.DriftFight) })
	reconciler.SetWarnings(status, slices.Concat(reconciler.FightWarnings(ctx, run, fights, "spec.driftDetection.ignore"), others))
	status.MoreWarnings += more
}
