package kustomization

import (
	"cmp"
	"context"
	"errors"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/fluxcd/pkg/ssa"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/decision"
	"github.com/sluice-gitops/sluice/internal/controller/policies"
	"github.com/sluice-gitops/sluice/internal/controller/reconciler"
	"github.com/sluice-gitops/sluice/internal/controller/rollout"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
	"github.com/sluice-gitops/sluice/store"
)

// ownsRun reports whether the run may speak for the object. It may not if it was for an earlier object
// of the same name, or if the status has since admitted another run, which a restored log knows nothing of.
func ownsRun(k *api.Kustomization, run *controller.Run) bool {
	if run.Owner.UID != k.UID {
		return false
	}
	admitted := k.Status.AdmittedRun
	standsOnAdmitted := skippedApply(run) && run.First().Reuses == admitted
	statusWiped := k.Status.Inventory == nil
	return !run.Passed(stages.Gate) || admitted == run.ID() || standsOnAdmitted || statusWiped
}

// skippedApply reports whether one event stands for the run's gate and apply.
func skippedApply(run *controller.Run) bool {
	_, gated := run.Events.Stage(string(stages.Gate))
	return !gated && run.Passed(stages.Apply)
}

// hasApplied reports whether the run has made the cluster what it should be.
func hasApplied(run *controller.Run) bool {
	return run.Passed(stages.Apply) && !run.WaitsFor(stages.LivePlan) && !run.WaitsFor(stages.LiveWrite) && !run.Owner.Deleting
}

// fold brings the status up to date with the log.
func (c *Controller) fold(ctx context.Context, k *api.Kustomization, run *controller.Run) error {
	awaitsHealthOnly := skippedApply(run) && !run.Ended()
	if !ownsRun(k, run) || k.Status.LastFinishedRun == run.ID() || awaitsHealthOnly || reconciler.IsLogBehind(&k.Status.RunStatus, run) {
		return nil
	}
	if k.Status.Inventory == nil && k.Status.LastFinishedRun == "" && run.Trigger() != decision.New {
		if err := foldEarlierRuns(ctx, c.env, k, run.First()); err != nil {
			return err
		}
	}
	if err := c.baselines.advance(ctx, client.ObjectKeyFromObject(k), run); err != nil {
		return err
	}
	// The warnings come first, since a failure is shown with the warning that explains it.
	if run.Finished() && !skippedApply(run) && !run.Owner.Deleting {
		if err := c.foldWarnings(ctx, k, run); err != nil {
			return err
		}
	}
	foldFailure(ctx, c.env, k, run, k.Status.HealthyRenders)
	return foldRun(ctx, k, run)
}

// foldFailure brings status.failure up to date with a run. It compares a failed run with the first of healthy, if there is one.
func foldFailure(ctx context.Context, env *controller.Env, k *api.Kustomization, run *controller.Run, healthy api.HealthyRenders) {
	if run.Failed() {
		k.Status.Failure = reconciler.NewFailure(ctx, env, &k.Status.RunStatus, healthy, run, reconciler.ReadyReason(run.Last()))
	} else if run.Succeeded() {
		k.Status.Failure = nil
	}
}

// foldEarlierRuns rebuilds a status that was wiped, from the runs before an event.
func foldEarlierRuns(ctx context.Context, env *controller.Env, k *api.Kustomization, until store.Entry) error {
	var events store.Run
	for entry, err := range env.Engine.Log.Events(ctx, until.Object, 0) {
		if err != nil || entry.Sequence >= until.Sequence {
			return err
		}
		if entry.Stage == store.Start {
			events = nil
		}
		events = append(events, entry)
		if !entry.Ended() || events.First().Stage != store.Start {
			continue
		}
		earlier := env.RunOf(events...)
		earlier.Owner, _, err = controller.Payload(ctx, earlier, stages.OwnerSlot)
		if err == nil && earlier.Owner.UID == k.UID {
			foldFailure(ctx, env, k, earlier, nil) // only its start outlasts it
			err = errors.Join(foldRun(ctx, k, earlier), reconciler.MaskStatus(env, k, earlier)(ctx))
		}
		if err == nil && earlier.Owner.UID == k.UID && hasApplied(earlier) {
			k.Status.AppliedDigest, err = policies.RenderDigest(ctx, env, earlier)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// markAdmitted is what the gate does to the status.
func markAdmitted(k *api.Kustomization, run *controller.Run, objects kubeobj.Objects, deletions *api.Deletions) {
	inventory := cmp.Or(k.Status.Inventory, &kustomizev1.ResourceInventory{})
	k.Status.Inventory = &kustomizev1.ResourceInventory{Entries: kubeobj.MergeInventories(inventory.Entries, objects.Inventory())}
	k.Status.AdmittedRun = run.ID()
	k.Status.Deletions = deletions
}

func foldRun(ctx context.Context, k *api.Kustomization, run *controller.Run) error {
	status := &k.Status
	if run.Passed(stages.Gate) && status.AdmittedRun != run.ID() {
		objects, _, objectsErr := controller.Payload(ctx, run, stages.ObjectsSlot)
		deletions, _, deletionsErr := controller.Payload(ctx, run, stages.DeletionsSlot)
		if err := errors.Join(objectsErr, deletionsErr); err != nil {
			return err
		}
		markAdmitted(k, run, objects, deletions)
	}
	applied, hasResult, appliedErr := controller.Payload(ctx, run, stages.AppliedSlot)
	claims, hasClaims, claimsErr := controller.Payload(ctx, run, stages.ClaimsSlot)
	origin, _, originErr := controller.Payload(ctx, run, stages.SourceOriginSlot)
	if err := errors.Join(appliedErr, claimsErr, originErr); err != nil {
		return err
	}
	if hasResult {
		status.Inventory = &kustomizev1.ResourceInventory{Entries: kubeobj.MergeInventories(applied.Inventory)}
		status.Terminating = applied.Terminating
		if changedObjects(applied) {
			status.LastChangingRun = run.ID()
		}
	}
	if hasClaims && run.Passed(stages.LivePlan) { // in the status, they survive the loss of the log
		status.LivePatched = nil
		for _, claim := range claims {
			status.LivePatched = append(status.LivePatched, claim.Object)
		}
	}
	if run.Finished() {
		foldFinished(k, run, origin)
		quiet := wasQuiet(ctx, run)
		status.HealthyRenders = healthyRendersAfter(status.HealthyRenders, run, quiet)
		reconciler.MarkFinished(&status.RunStatus, run, quiet && !status.HealthyRenders.Has(run.ID()))
	}
	return nil
}

// foldFinished is where a run that succeeded or failed enters the status, once.
func foldFinished(k *api.Kustomization, run *controller.Run, origin string) {
	status := &k.Status
	last := run.Last()
	status.LastHandledReconcileAt = run.Owner.RequestedAt
	isOfSpec := run.Owner.Generation == k.Generation && !run.IsRollback()
	wasHealthy := run.Succeeded() && run.Includes(stages.Health) && !stages.HealthWaitedSlot.IsSet(run.Payloads())
	if isOfSpec || !wasHealthy {
		status.Soak = rollout.SoakAfter(k, rollout.HealthCheck{Passed: wasHealthy, Ended: last.Time})
	}
	markOutcome(k, run)
	if run.Owner.Deleting {
		return
	}
	status.LastAttemptedRevision = last.Revision
	if run.Succeeded() {
		status.LastAppliedRevision = last.Revision
		status.LastAppliedOriginRevision = origin
	}
	if run.Passed(stages.Gate) {
		revisions := map[string]string{"revision": last.Revision}
		if origin != "" {
			revisions["originRevision"] = origin
		}
		status.History.Upsert(stages.ObjectsSlot.Digest(run.Payloads()), last.Time, run.Took(), reconciler.ReadyReason(last), revisions)
	}
}

// healthyRendersAfter adds the render of a finished run. A quiet run replaces no other, since a listed run must be kept.
func healthyRendersAfter(renders api.HealthyRenders, run *controller.Run, quiet bool) api.HealthyRenders {
	digest := stages.ObjectsSlot.Digest(run.Payloads())
	if run.IsRollback() {
		renders = renders.BackTo(digest)
	}
	isListed := len(renders) > 0 && renders[0].Digest == digest
	onlyRepeats := quiet && isListed
	if !run.Succeeded() || run.Owner.Deleting || onlyRepeats {
		return renders
	}
	return renders.With(api.HealthyRender{Run: run.ID(), Revision: run.Last().Revision, Digest: digest})
}

func changedObjects(applied stages.Applied) bool {
	return len(describeActions(applied, ssa.CreatedAction, ssa.ConfiguredAction, ssa.DeletedAction)) > 0
}

// wasQuiet reports whether the run repeated the one before it, and changed nothing. When
// in doubt it reports false, which only keeps the run for longer.
func wasQuiet(ctx context.Context, run *controller.Run) bool {
	if !run.Repeated() || !stages.ClaimsSlot.Equal(run.Inputs(), run.Payloads()) {
		return false
	}
	applied, found, _ := controller.Payload(ctx, run, stages.AppliedSlot)
	if !found {
		return !stages.AppliedSlot.IsSet(run.Payloads())
	}
	return !changedObjects(applied)
}
