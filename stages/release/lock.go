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
	// silence is how long a client that has nothing to wait for may leave its revision pending.
	silence = 30 * time.Second
	// partingTimeout is well within the time that a shutdown gives a stage.
	partingTimeout = 3 * time.Second
)

// unlock marks a pending revision as failed, without which Helm refuses to go on. It counts as no failure.
// One of this HelmRelease's own runs is over: the fence admits only this one.
func (r *reconciliation) unlock(ctx context.Context) error {
	last := r.store.last()
	pending, snapshot := last.Info.Status, observe(&helmv2.Snapshot{}, last)
	if !r.made(last) && !r.forced {
		if until, busy := r.busyUntil(ctx, last); busy {
			return stages.Fail(pendingReason, fmt.Errorf("Helm %s is in %s state, and another client may still be working on it: it is unlocked by %s, or by a forced reconcile",
				named(snapshot), pending, until.UTC().Format(time.RFC3339)))
		}
	}
	if err := r.store.unlock(last); err != nil {
		return err
	}
	r.refreshHistory()
	message := fmt.Sprintf("Unlocked Helm %s in %s state", named(snapshot), pending)
	r.set(helmv2.ReleasedCondition, metav1.ConditionFalse, pendingReason, message)
	r.announce(snapshot, pendingReason, message, false)
	return nil
}

func (s *store) unlock(pending *revision) error {
	pending.Info.Status, pending.Info.Description = common.StatusFailed, unlockedDescription(pending.Info.Status)
	return s.write(pending)
}

// busyUntil reports whether a live client could have a reason to keep a revision pending: Helm has no
// heartbeat. It has one if it has only just written, or waits for a hook or an object within the timeout.
func (r *reconciliation) busyUntil(ctx context.Context, pending *revision) (_ time.Time, busy bool) {
	written, waits := pending.Info.LastDeployed, false
	for _, hook := range pending.Hooks {
		if run := hook.LastRun; run.StartedAt.After(written) {
			written, waits = run.StartedAt, run.Phase == releasev1.HookPhaseRunning
		}
	}
	if !waits {
		objects, err := r.objectsOf(pending)
		waits = err != nil || len(r.cluster.unready(ctx, objects, r.withRules(judgeFinished))) > 0
	}
	patience := r.object.GetUpgrade().GetTimeout(r.object.GetTimeout()).Duration
	if pending.wasInstalling() {
		patience = r.object.GetInstall().GetTimeout(r.object.GetTimeout()).Duration
	}
	if !waits {
		patience = min(patience, silence)
	}
	return written.Add(patience), time.Since(written) < patience
}

// leaveUnlocked unlocks what an interrupted delivery has left pending, so that the helm CLI is
// not kept waiting for the next. That one does it otherwise, so errors do not matter.
func (r *reconciliation) leaveUnlocked(ctx context.Context) {
	if r.store == nil || r.store.created == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), partingTimeout)
	defer cancel()
	unfenced, err := connect(ctx, r.cluster.target, func() error { return nil })
	if err != nil {
		return
	}
	records, _ := unfenced.openStore(r.store.namespace, r.store.name)
	if own := records.get(r.store.created); own != nil && own.Info.Status.IsPending() && own.mark() == r.store.next {
		_ = records.unlock(own)
	}
}
