package release

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"helm.sh/helm/v4/pkg/release/common"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/internal/helm"
	"github.com/sluice-gitops/sluice/stages/kit/helmspec"
	"github.com/sluice-gitops/sluice/stages/kit/protect"
	"github.com/sluice-gitops/sluice/stages/kit/readiness"
	"github.com/sluice-gitops/sluice/stages/kit/redact"
	"github.com/sluice-gitops/sluice/stages/kit/target"
)

// reconciliation is one delivery of one run.
type reconciliation struct {
	job *stages.Job
	// object is a copy of the HelmRelease, and status is the copy's.
	object *helmv2.HelmRelease
	status *helmv2.HelmReleaseStatus
	// desired is nil for a HelmRelease that is being deleted.
	desired  *desired
	redactor redact.Redactor
	// clearance is the gate's verdict. It is zero in a survey.
	clearance stages.Clearance

	targets      *target.Resolver
	cluster      *connection
	validated    *validatedKinds
	rules        readiness.Rules
	installation protect.Installation
	// store has the release that the spec asks for.
	store *store
	// opened are all stores that the run has read, for redaction.
	opened []*store

	// forced is set until a requested upgrade has been attempted.
	forced bool
	// attempted and tested say what the run has done already, in this delivery or an earlier one.
	attempted bool
	tested    bool
	// spared names the objects that the remediation under way must leave.
	spared map[string]bool
	// sparedEntries has the ids of those of them that the release has marked as its own.
	sparedEntries []string

	// leftovers has the ids of the dropped objects that may still be in the cluster.
	leftovers []string

	kept    []string
	marked  []string
	actions []helmspec.ReleaseAction
	applied stages.Applied
	undone  stages.Undone
	next    helmspec.ReleaseNext
	stalled *metav1.Condition
	// notes are what the summary says beyond the state of the release.
	notes []string
}

func newReconciliation(ctx context.Context, targets *target.Resolver, charts *helm.Charts, job *stages.Job, object *helmv2.HelmRelease, deleting bool) (r *reconciliation, err error) {
	r = &reconciliation{targets: targets, job: job, object: object, status: &object.Status, next: helmspec.NextRetry, undone: stages.Undone{}}
	r.validated = &validatedKinds{}
	r.redactor, err = stages.ReadSecrets(ctx, job.Payloads)
	if err == nil && !deleting {
		r.desired, err = loadDesired(ctx, job, charts)
	}
	return r, err
}

func (r *reconciliation) reconcile(ctx context.Context) error {
	described := r.latestDigest()
	if r.targetChanged() {
		if err := r.uninstallPrevious(ctx); err != nil {
			return err
		}
	}
	if err := r.openDesired(); err != nil {
		return err
	}
	if last := r.store.last(); last != nil && !last.is(common.StatusUninstalled) && !r.owns(last) && last.Namespace != r.desired.Namespace {
		// Helm's upgrade would keep the old namespace, and the next run would take that for a move and uninstall it.
		return stages.Fail(stateErrorReason, fmt.Errorf("release %s is installed in the namespace %s, not %s: set spec.targetNamespace to that, or uninstall it", last.Name, last.Namespace, r.desired.Namespace))
	}
	r.initStatus()
	err := r.runSteps(ctx)
	if !r.forced {
		r.status.LastHandledForceAt = r.request(helmv2.ForceRequestAnnotation, r.status.LastHandledForceAt)
	}
	if r.status.Inventory == nil || r.latestDigest() != described {
		err = errors.Join(err, r.updateInventory(ctx))
	}
	if r.next != helmspec.NextAtInterval {
		err = errors.Join(err, r.trackAfterFailure(ctx))
	}
	kept, keptErr := r.keptByUninstall()
	r.kept = kept
	return cmp.Or(err, keptErr)
}

// initStatus brings the status up to date with the run's inputs and with Helm's records. It writes nothing.
func (r *reconciliation) initStatus() {
	status := r.status
	want := r.desired
	r.forced = r.requested(helmv2.ForceRequestAnnotation, status.LastHandledForceAt)
	inputsChanged := status.LastAttemptedGeneration != r.object.Generation ||
		status.LastAttemptedRevision != want.Version ||
		status.LastAttemptedConfigDigest != want.valuesDigest
	if inputsChanged || r.postRenderChanged() || r.requested(helmv2.ResetRequestAnnotation, status.LastHandledResetAt) {
		status.ClearFailures()
	}
	status.LastHandledResetAt = r.request(helmv2.ResetRequestAnnotation, status.LastHandledResetAt)
	status.StorageNamespace = r.object.GetStorageNamespace()
	status.LastAttemptedGeneration = r.object.Generation
	status.LastAttemptedRevision = want.Version
	status.LastAttemptedRevisionDigest = want.Digest
	status.LastAttemptedConfigDigest = want.valuesDigest
	r.syncHistory()
}

// runSteps takes steps until the release is in sync, or the run has used its one attempt.
func (r *reconciliation) runSteps(ctx context.Context) (err error) {
	for more := true; more && err == nil && ctx.Err() == nil; {
		switch next := r.decide(); next {
		case stepUnlock:
			err = r.unlock(ctx)
		case stepFinishUninstall:
			err = r.finishUninstall(ctx)
		case stepUnexpectedUninstall:
			return r.unexpectedUninstallError()
		case stepCheckPostRender:
			err = r.checkPostRender(ctx)
		case stepInstall, stepUpgrade:
			more, err = r.attempt(ctx, next)
		case stepTest:
			more, err = r.test(ctx)
		case stepRollBack, stepUninstall:
			return r.remediate(ctx, next)
		case stepRetriesExceeded:
			r.markRetriesExceeded()
			return nil
		case stepNoRollback:
			r.markStalled(noRollbackReason, "Failed to perform remediation: missing target release for rollback: cannot remediate failed release")
			return nil
		case stepInSync:
			r.markInSync()
			return errors.Join(r.sweep(ctx, r.store.last()), r.reapply(ctx), r.checkDrift(ctx))
		}
	}
	return err
}

func (r *reconciliation) markRetriesExceeded() {
	var attempts int64
	if remediation := r.object.GetActiveRemediation(); remediation != nil {
		attempts = remediation.GetFailureCount(r.object)
	}
	r.markStalled(retriesExceededReason, fmt.Sprintf("Failed to %s after %d attempt(s)", r.status.LastAttemptedReleaseAction, attempts))
}

// retryLater ends a run whose one attempt has failed.
func (r *reconciliation) retryLater() {
	r.next = helmspec.NextRetry
	if r.object.GetActiveRetry(false) != nil {
		r.next = helmspec.NextAtRetryInterval
	}
}
