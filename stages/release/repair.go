package release

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/fluxcd/pkg/ssa/jsondiff"
	"helm.sh/helm/v4/pkg/release/common"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

// useAppliedSpec has a repair go by the spec that made the release, but by the newest word on what is drift.
func (r *reconciliation) useAppliedSpec() {
	detection := r.object.Spec.DriftDetection
	r.object.Spec = *r.desired.spec()
	r.object.Spec.DriftDetection = detection
}

// repair corrects drift while a newer render fails or is held. It takes no step that makes a revision.
func (r *reconciliation) repair(ctx context.Context) (stages.Result, error) {
	problem := r.correctDeployed(ctx)
	if ctx.Err() != nil {
		return stages.Result{}, context.Cause(ctx)
	}
	if _, redacted := errors.AsType[*stages.Failure](problem); problem != nil && !redacted {
		problem = stages.Fail(uncorrectedReason, errors.New(r.redact(problem.Error())))
	}
	if err := stages.PutApplied(ctx, r.job.Payloads, r.applied, r.undone); err != nil {
		return stages.Result{}, err
	}
	return stages.Result{Summary: strings.Join(r.summary(), "; ")}, problem
}

func (r *reconciliation) correctDeployed(ctx context.Context) error {
	if err := r.openDesired(); err != nil {
		return err
	}
	last := r.store.last()
	latest := r.status.History.Latest()
	if last == nil || latest == nil || !last.is(common.StatusDeployed) || !isSnapshotOf(latest, last) {
		return errors.New("another client has changed the release since it was last reconciled")
	}
	differences, diffErr := r.diff(ctx, last, r.object.GetDriftDetection().Ignore)
	// To create an object whose deletion is held would only undo the work of whoever has deleted it by hand.
	differences = slices.DeleteFunc(differences, func(difference *jsondiff.Diff) bool {
		id := kubeobj.Objects{desiredOf(difference)}.Inventory()[0].ID
		return difference.Type == jsondiff.DiffTypeCreate && slices.Contains(r.marked, id)
	})
	if err := r.correct(ctx, differences); err != nil {
		return err
	}
	return diffErr
}
