package release

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"helm.sh/helm/v4/pkg/action"
	"helm.sh/helm/v4/pkg/release/common"

	"github.com/sluice-gitops/sluice/stages"
)

// remediate undoes a failed release, which ends the run.
func (r *reconciliation) remediate(ctx context.Context, how step) error {
	r.trimHistory()
	before := r.latestDigest()
	var err error
	if how == stepRollBack {
		err = r.rollBack(ctx)
	} else if err = r.uninstall(ctx, helmv2.ReleaseActionUninstallRemediation); errors.As(err, new(*stages.Failure)) {
		err = nil // the condition Remediated says it
	}
	// A remediation that changed nothing is tried again. After an upgrade's uninstall, the install has retries of its own.
	if remediation := r.object.GetActiveRemediation(); err == nil && r.latestDigest() != before && remediation.RetriesExhausted(r.object) && !remediation.IsUninstallAfterUpgrade() {
		r.giveUp()
	}
	return err
}

func (r *reconciliation) rollBack(ctx context.Context) error {
	previous := r.rollbackTarget(r.ignoresTests())
	restored := r.store.get(previous.Version)
	spec, rollback := r.object.GetRollback(), action.NewRollback(r.configuration(ctx, r.store))
	rollback.Version, rollback.MaxHistory = previous.Version, r.object.GetMaxHistory()
	rollback.Timeout = spec.GetTimeout(r.object.GetTimeout()).Duration
	rollback.WaitStrategy, rollback.WaitForJobs = r.waitStrategy(spec.DisableWait), !spec.DisableWaitForJobs
	rollback.DisableHooks, rollback.CleanupOnFail = spec.DisableHooks, spec.CleanupOnFail
	serverSide := appliesServerSide(spec.ServerSideApply, restored)
	rollback.ServerSideApply, rollback.ForceConflicts, rollback.ForceReplace = fmt.Sprint(serverSide), serverSide, spec.Force && !serverSide

	made, failure, err := r.perform(ctx, r.newMark(helmv2.ReleaseActionRollback, restored.mark().shape), func() error { return rollback.Run(r.want.Name) })
	if made != nil && made.Info.Status.IsPending() { // Helm leaves it so when a hook fails
		made.Info.Status, made.Info.Description = common.StatusFailed, fmt.Sprintf("Rollback %q failed: %s", made.Name, failure)
		err = r.store.write(made)
	}
	if err == nil {
		r.recordRollback(previous, made, failure)
	}
	return err
}

func (r *reconciliation) recordRollback(restored *helmv2.Snapshot, made *revision, failure error) {
	if made != nil {
		restored = cmp.Or(restored, r.remember(made))
		r.refreshHistory()
	}
	subject := "Helm rollback to previous " + named(restored)
	if failure != nil {
		r.reportFailure(helmv2.RemediatedCondition, helmv2.RollbackFailedReason, restored, subject+" failed", failure)
	} else {
		r.reportSuccess(helmv2.RemediatedCondition, helmv2.RollbackSucceededReason, restored, subject+" succeeded")
	}
}
