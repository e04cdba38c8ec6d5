package release

import (
	"context"
	"errors"
	"fmt"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"helm.sh/helm/v4/pkg/release/common"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/internal/protect"
	"github.com/sluice-gitops/sluice/stages/kit/helmspec"
	"github.com/sluice-gitops/sluice/stages/kit/readiness"
	"github.com/sluice-gitops/sluice/stages/kit/redact"
)

// reconciliation is one delivery of one run.
type reconciliation struct {
	job *stages.Job
	// object is a copy of the HelmRelease, and status is the copy's.
	object *helmv2.HelmRelease
	status *helmv2.HelmReleaseStatus
	// want is nil for a HelmRelease that is being deleted.
	want    *desired
	secrets redact.Redactor

	cluster *connection
	rules   readiness.Rules
	sluice  protect.Installation
	// store has the release that the spec asks for, and opened all that the run has read.
	store  *store
	opened []*store

	// forced is set while a request for an upgrade has yet to be met.
	forced bool
	// attempted and tested say what the run has done already, in this delivery or an earlier one.
	attempted, tested bool

	actions []helmspec.ReleaseAction
	applied stages.Applied
	next    helmspec.ReleaseNext
	stalled *metav1.Condition
	// notes are what the summary says beyond the state of the release.
	notes []string
}

func newReconciliation(ctx context.Context, job *stages.Job, object *helmv2.HelmRelease, deleting bool) (r *reconciliation, err error) {
	r = &reconciliation{job: job, object: object, status: &object.Status, next: helmspec.NextRetry}
	if r.secrets, err = stages.ReadSecrets(ctx, job.Payloads); err == nil && !deleting {
		r.want, err = loadDesired(ctx, job)
	}
	return r, err
}

func (r *reconciliation) reconcile(ctx context.Context) error {
	described := r.latestDigest()
	if r.moved() {
		if err := r.uninstallFormer(ctx); err != nil {
			return err
		}
	}
	if err := r.openWanted(); err != nil {
		return err
	}
	if last := r.store.last(); last != nil && !last.is(common.StatusUninstalled) && !r.made(last) && last.Namespace != r.want.Namespace {
		// Helm's upgrade would keep the old namespace, and the next run would take that for a move and uninstall it.
		return stages.Fail(stateErrorReason, fmt.Errorf("release %s is installed in the namespace %s, not %s: set spec.targetNamespace to that, or uninstall it", last.Name, last.Namespace, r.want.Namespace))
	}
	r.begin()
	err := r.proceed(ctx)
	if !r.forced {
		r.status.LastHandledForceAt = r.request(helmv2.ForceRequestAnnotation, r.status.LastHandledForceAt)
	}
	if r.status.Inventory == nil || r.latestDigest() != described {
		err = errors.Join(err, r.takeInventory(ctx))
	}
	return err
}

// begin brings the status up to date with the run's inputs and with Helm's records. It writes nothing.
func (r *reconciliation) begin() {
	status, want := r.status, r.want
	r.forced = r.requested(helmv2.ForceRequestAnnotation, status.LastHandledForceAt)
	if status.LastAttemptedGeneration != r.object.Generation || status.LastAttemptedRevision != want.Version || status.LastAttemptedConfigDigest != want.valuesDigest ||
		r.lastAttemptHadOtherShape() || r.requested(helmv2.ResetRequestAnnotation, status.LastHandledResetAt) {
		status.ClearFailures()
	}
	status.LastHandledResetAt = r.request(helmv2.ResetRequestAnnotation, status.LastHandledResetAt)
	status.StorageNamespace, status.LastAttemptedGeneration = r.object.GetStorageNamespace(), r.object.Generation
	status.LastAttemptedRevision, status.LastAttemptedRevisionDigest, status.LastAttemptedConfigDigest = want.Version, want.Digest, want.valuesDigest
	r.catchUp()
}

// proceed takes steps until the release is in sync, or the run has done all that one may.
func (r *reconciliation) proceed(ctx context.Context) (err error) {
	for more := true; more && err == nil && ctx.Err() == nil; {
		switch next := r.decide(); next {
		case stepUnlock:
			err = r.unlock(ctx)
		case stepFinishUninstall:
			err = r.uninstall(ctx, helmv2.ReleaseActionUninstall)
		case stepLeaveUninstall:
			return r.leaveUninstall()
		case stepExamine:
			err = r.examine(ctx)
		case stepInstall, stepUpgrade:
			more, err = r.attempt(ctx, next)
		case stepTest:
			more, err = r.test(ctx)
		case stepRollBack, stepUninstall:
			return r.remediate(ctx, next)
		case stepGiveUp:
			r.giveUp()
			return nil
		case stepNoRollback:
			r.stall(noRollbackReason, "Failed to perform remediation: missing target release for rollback: cannot remediate failed release")
			return nil
		case stepSettle:
			r.settle()
			return r.checkDrift(ctx)
		}
	}
	return err
}

func (r *reconciliation) giveUp() {
	var attempts int64
	if remediation := r.object.GetActiveRemediation(); remediation != nil {
		attempts = remediation.GetFailureCount(r.object)
	}
	r.stall(retriesExceededReason, fmt.Sprintf("Failed to %s after %d attempt(s)", r.status.LastAttemptedReleaseAction, attempts))
}

// retryLater ends a run whose one attempt has failed.
func (r *reconciliation) retryLater() {
	if r.next = helmspec.NextRetry; r.object.GetActiveRetry(false) != nil {
		r.next = helmspec.NextAtRetryInterval
	}
}
