// Package release is the apply stage of a HelmRelease's run. It manages a real Helm release as helm-controller
// does, and installs exactly the objects that the run has recorded.
//
// Start at [Stage.Run]. The stage never writes the HelmRelease, so a delivery that crashes leaves only Helm's
// records. Each delivery therefore first updates its copy of the status from those records (history.go), and then
// takes the steps that [reconciliation.decide] returns (decide.go). [Survey] runs the same decision without
// writing, for the lookup stage.
package release

import (
	"context"
	"errors"
	"strings"

	"github.com/fluxcd/pkg/apis/meta"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/internal/fence"
	"github.com/sluice-gitops/sluice/stages/internal/helm"
	"github.com/sluice-gitops/sluice/stages/kit/helmspec"
	"github.com/sluice-gitops/sluice/stages/kit/phrase"
	"github.com/sluice-gitops/sluice/stages/kit/protect"
	"github.com/sluice-gitops/sluice/stages/kit/readiness"
	"github.com/sluice-gitops/sluice/stages/kit/target"
)

// Reasons that helm-controller uses, for which its API has no constants.
const (
	stateErrorReason      = helmspec.StateErrorReason
	pendingReason         = "PendingRelease"
	retriesExceededReason = "RetriesExceeded"
	noRollbackReason      = "MissingRollbackTarget"
	awaitingTestsReason   = "AwaitingTests"
	correctedReason       = "DriftCorrected"
	uncorrectedReason     = "DriftCorrectionFailed"
)

// Stage installs, upgrades, tests, remediates and uninstalls, in each HelmRelease's cluster and as its user.
type Stage struct {
	Targets *target.Resolver
	// Namespace is the one that Sluice itself runs in.
	Namespace string
	// FluxSources says that source-controller and its CRDs stay in use, so a chart may hold them.
	FluxSources bool
	// Charts, if set, caches the charts that releases share.
	Charts *helm.Charts

	validated validatedKinds
}

// Run reconciles the release, or uninstalls it if the owner is being deleted. Unless
// it is interrupted, it fills [stages.ReleasedSlot] and [stages.AppliedSlot] whatever happens.
func (s *Stage) Run(ctx context.Context, job *stages.Job) (stages.Result, error) {
	hub := s.Targets.Own().Client
	live, owner, err := fence.AdmittedRelease(ctx, hub, job)
	if err != nil {
		return stages.Result{}, err
	}
	r, err := newReconciliation(ctx, s.Targets, s.Charts, job, live.Flux(), owner.Deleting)
	if err != nil {
		return stages.Result{}, err
	}
	r.validated = &s.validated
	r.object.Spec = owner.HelmGates.Defaulted(r.object.Spec)
	r.clearance, err = stages.ClearanceSlot.Get(ctx, job.Payloads)
	if err != nil && !errors.Is(err, stages.ErrEmptySlot) {
		return stages.Result{}, err
	}
	r.marked = live.Status.Marked
	r.leftovers = r.clearance.Leftovers
	if r.isRollback() {
		r.object.Spec = *r.desired.spec()
	}
	isRepair := owner.Repairs != ""
	if isRepair {
		r.useAppliedSpec()
	}
	cluster, err := s.Targets.ForRelease(ctx, job.Namespace, &r.object.Spec)
	if err == nil && owner.Deleting {
		err = s.Targets.CheckAccount(ctx, cluster)
	}
	switch unusable, ok := errors.AsType[*target.Error](err); {
	case ok && unusable.Gone && owner.Deleting:
		r.abandon(err)
		return r.finish(ctx, nil)
	case ok:
		return r.finish(ctx, stages.Fail(helmspec.UnusableTargetReason, err))
	case err != nil:
		return stages.Result{}, err
	}
	rules, err := readiness.NewRules(r.object.Spec.HealthCheckExprs)
	if err != nil && !owner.Deleting {
		r.markStalled(meta.InvalidCELExpressionReason, err.Error())
		return r.finish(ctx, stages.Fail(meta.InvalidCELExpressionReason, err))
	}

	working, interrupt := context.WithCancelCause(ctx)
	defer interrupt(nil)
	permit := func() error {
		err := fence.Check(working, hub, job, live)
		if err != nil {
			interrupt(err) // otherwise Helm would treat the refused write as a failure of the chart
		}
		return err
	}
	r.cluster, err = connect(working, cluster, permit)
	if err != nil {
		return stages.Result{}, err
	}
	r.rules = rules
	here, err := s.Targets.IsOwn(working, cluster)
	if err != nil {
		return stages.Result{}, err
	}
	r.installation = protect.Installation{Here: here, Namespace: s.Namespace, FluxSources: s.FluxSources, Helm: true}
	if isRepair {
		return r.repair(working)
	}
	if owner.Deleting {
		err = r.finalize(working)
	} else {
		go yieldToRollback(working, hub, live, interrupt)
		err = r.markOrReconcile(working)
	}
	if working.Err() != nil {
		r.unlockOnInterrupt(ctx)
		return stages.Result{}, context.Cause(working)
	}
	return r.finish(ctx, err)
}

// markOrReconcile leaves the release alone if the gate has admitted the run only to mark what is held.
func (r *reconciliation) markOrReconcile(ctx context.Context) error {
	if err := r.updateMarks(ctx, r.clearance.Hold); err != nil {
		return err
	}
	if len(r.clearance.Hold) == 0 {
		return r.reconcile(ctx)
	}
	r.next = helmspec.NextRender
	return nil
}

// finish records the outcome in the job's slots. problem is the error, if any, that kept the run from reading or
// changing the release.
func (r *reconciliation) finish(ctx context.Context, problem error) (stages.Result, error) {
	r.summarize(problem)
	r.applied.Inventory = inventoryOf(r.status)
	released := helmspec.Released{Status: *r.status, Kept: r.kept, Marked: r.marked, Leftovers: r.leftovers, Actions: r.actions, Next: r.next}
	if r.next == helmspec.NextAtInterval && r.desired != nil {
		released.Digest = labelValue([]string{r.desired.ContentDigest(), r.desired.valuesDigest, r.desired.postRender})
	}
	if err := errors.Join(stages.ReleasedSlot.Put(ctx, r.job.Payloads, released), stages.PutApplied(ctx, r.job.Payloads, r.applied, r.undone)); err != nil {
		return stages.Result{}, err
	}
	if onlyMarked := len(r.clearance.Hold) > 0 && problem == nil; onlyMarked { // the log must not call this render applied
		return stages.Result{}, stages.Fail(api.DeletionsHeldCondition, errors.New("the release stays as it is, with "+phrase.Count(len(r.marked), "object", "objects")+" marked as held"))
	}
	return stages.Result{Summary: strings.Join(r.summary(), "; ")}, r.failure()
}
