package release

import (
	"context"
	"fmt"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"helm.sh/helm/v4/pkg/release/common"
	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice-gitops/sluice/stages"
)

const (
	// idleLockTimeout is how long another client's revision may stay pending while that client has nothing to wait for.
	idleLockTimeout = 30 * time.Second
	// shutdownUnlockTimeout is well within the time that a shutdown gives a stage.
	shutdownUnlockTimeout = 3 * time.Second
)

// unlock marks a pending revision as failed, since Helm refuses to act on a pending release. This does not count
// as a failure. A revision of this HelmRelease is unlocked at once: the fence admits only the current run, so the
// run that made the revision is over.
func (r *reconciliation) unlock(ctx context.Context) error {
	last := r.store.last()
	pending := last.Info.Status
	snapshot := updateSnapshot(&helmv2.Snapshot{}, last)
	if !r.owns(last) && !r.forced {
		if until, busy := r.busyUntil(ctx, last); busy {
			return stages.Fail(pendingReason, fmt.Errorf("Helm %s is in %s state, and another client may still be working on it: it is unlocked by %s, or by a forced reconcile",
				describeRelease(snapshot), pending, until.UTC().Format(time.RFC3339)))
		}
	}
	if err := r.store.unlock(last); err != nil {
		return err
	}
	r.refreshHistory()
	message := fmt.Sprintf("Unlocked Helm %s in %s state", describeRelease(snapshot), pending)
	r.setCondition(helmv2.ReleasedCondition, metav1.ConditionFalse, pendingReason, message)
	r.recordEvent(snapshot, pendingReason, message, false)
	return nil
}

func (s *store) unlock(pending *revision) error {
	pending.Info.Description = unlockedDescription(pending.Info.Status)
	pending.Info.Status = common.StatusFailed
	return s.write(pending)
}

// busyUntil reports whether another client may still be working on a pending revision, and until when. Helm has no
// heartbeat, so a client counts as busy if it wrote recently, or if a hook or an object is unready within the
// timeout.
func (r *reconciliation) busyUntil(ctx context.Context, pending *revision) (_ time.Time, busy bool) {
	written := pending.Info.LastDeployed
	waits := false
	for _, hook := range pending.Hooks {
		if run := hook.LastRun; run.StartedAt.After(written) {
			written = run.StartedAt
			waits = run.Phase == releasev1.HookPhaseRunning
		}
	}
	if !waits {
		objects, err := r.objectsOf(pending)
		waits = err != nil || len(r.cluster.unready(ctx, objects, r.withRules(finishedStatus))) > 0
	}
	timeout := r.object.GetUpgrade().GetTimeout(r.object.GetTimeout()).Duration
	if pending.wasInstalling() {
		timeout = r.object.GetInstall().GetTimeout(r.object.GetTimeout()).Duration
	}
	if !waits {
		timeout = min(timeout, idleLockTimeout)
	}
	return written.Add(timeout), time.Since(written) < timeout
}

// unlockOnInterrupt unlocks the revision that an interrupted delivery leaves pending, so that the helm CLI need
// not wait for the next delivery. Errors are ignored, since the next delivery unlocks the revision too.
func (r *reconciliation) unlockOnInterrupt(ctx context.Context) {
	if r.store == nil || r.store.created == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownUnlockTimeout)
	defer cancel()
	unfenced, err := connect(ctx, r.cluster.target, func() error { return nil })
	if err != nil {
		return
	}
	records, _ := unfenced.openStore(r.store.namespace, r.store.name)
	if own := records.get(r.store.created); own != nil && own.Info.Status.IsPending() && own.metadata() == r.store.nextMetadata {
		_ = records.unlock(own)
	}
}
