package release

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	cliobject "github.com/fluxcd/cli-utils/pkg/object"
	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"helm.sh/helm/v4/pkg/action"
	"helm.sh/helm/v4/pkg/release/common"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	apimeta "k8s.io/apimachinery/pkg/api/meta"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

// remediate undoes a failed release, which ends the run.
func (r *reconciliation) remediate(ctx context.Context, how step) error {
	r.trimHistory()
	before := r.latestDigest()
	err := r.spareOlderObjects(ctx)
	if err != nil {
		return err
	}
	if how == stepRollBack {
		err = r.rollBack(ctx)
	} else {
		err = r.uninstall(ctx, helmv2.ReleaseActionUninstallRemediation)
		if _, permanent := errors.AsType[*stages.Failure](err); permanent {
			err = nil // the Remediated condition reports the failure
		}
	}
	// A remediation that changed nothing is tried again. After an upgrade's uninstall, the install has retries of its own.
	remediation := r.object.GetActiveRemediation()
	remediated := err == nil && r.latestDigest() != before
	if remediated && remediation.RetriesExhausted(r.object) && !remediation.IsUninstallAfterUpgrade() {
		r.markRetriesExceeded()
	}
	return err
}

// finishUninstall completes a remediation that was interrupted.
func (r *reconciliation) finishUninstall(ctx context.Context) error {
	if err := r.spareOlderObjects(ctx); err != nil {
		return err
	}
	err := r.uninstall(ctx, helmv2.ReleaseActionUninstall)
	r.spared = nil // the run goes on to install
	return err
}

// spareOlderObjects keeps a remediation from deleting the objects that the failed revision took over from another
// owner, and the guarded objects of an earlier revision. No person is asked, since a remediation must not wait.
func (r *reconciliation) spareOlderObjects(ctx context.Context) error {
	r.spared = map[string]bool{}
	if r.clearance.ReplaceAny {
		return nil
	}
	failed := r.store.last()
	objects, err := r.objectsOf(failed)
	if err != nil {
		return err
	}
	var earlier []string
	previous := r.store.get(failed.Version - 1)
	if previous != nil {
		listed, err := r.objectsOf(previous)
		if err != nil {
			return err
		}
		earlier = kubeobj.InventoryNames(listed.Inventory())
	}
	for _, object := range objects {
		name := kubeobj.NameOf(object)
		wasOwn := slices.Contains(earlier, name)
		if wasOwn && !isGuarded(object) {
			continue
		}
		live, err := r.cluster.metadataOf(ctx, object)
		if apierrors.IsNotFound(err) || apimeta.IsNoMatchError(err) {
			continue
		}
		wasDeployed := wasOwn && previous.succeeded()
		r.spared[name] = err != nil || wasDeployed || failed.isYoungerThan(live)
		isOwn := err == nil && failed.owns(live)
		if r.spared[name] && isOwn && !isKept(live) {
			r.sparedEntries = append(r.sparedEntries, cliobject.UnstructuredToObjMetadata(object).String())
		}
	}
	return nil
}

func (r *reconciliation) rollBack(ctx context.Context) error {
	previous := r.rollbackTarget(r.ignoresTests())
	restored := r.store.get(previous.Version)
	spec := r.object.GetRollback()
	rollback := action.NewRollback(r.configuration(ctx, r.store))
	rollback.Version = previous.Version
	rollback.MaxHistory = r.object.GetMaxHistory()
	rollback.Timeout = spec.GetTimeout(r.object.GetTimeout()).Duration
	rollback.WaitStrategy = r.waitStrategy(spec.DisableWait)
	rollback.WaitForJobs = !spec.DisableWaitForJobs
	rollback.DisableHooks = spec.DisableHooks
	rollback.CleanupOnFail = spec.CleanupOnFail
	serverSide := appliesServerSide(spec.ServerSideApply, restored)
	rollback.ServerSideApply = fmt.Sprint(serverSide)
	rollback.ForceConflicts = serverSide
	rollback.ForceReplace = spec.Force && !serverSide

	metadata := r.newMetadata(helmv2.ReleaseActionRollback, restored.metadata().postRender, restored.metadata().objects)
	made, failure, err := r.runAction(ctx, metadata, func() error { return rollback.Run(r.desired.Name) })
	if made != nil && made.Info.Status.IsPending() { // Helm leaves the revision pending when a hook fails
		made.Info.Status = common.StatusFailed
		made.Info.Description = fmt.Sprintf("Rollback %q failed: %s", made.Name, failure)
		err = r.store.write(made)
	}
	if err == nil {
		r.recordRollback(previous, made, failure)
	}
	return err
}

func (r *reconciliation) recordRollback(restored *helmv2.Snapshot, made *revision, failure error) {
	if made != nil {
		restored = cmp.Or(restored, r.addToHistory(made))
		r.refreshHistory()
	}
	subject := "Helm rollback to previous " + describeRelease(restored)
	if failure != nil {
		r.reportFailure(helmv2.RemediatedCondition, helmv2.RollbackFailedReason, restored, subject+" failed", failure)
	} else {
		r.reportSuccess(helmv2.RemediatedCondition, helmv2.RollbackSucceededReason, restored, subject+" succeeded")
	}
}
