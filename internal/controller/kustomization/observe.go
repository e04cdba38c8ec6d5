package kustomization

import (
	"context"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/decision"
	"github.com/sluice-gitops/sluice/internal/controller/prune"
	"github.com/sluice-gitops/sluice/internal/controller/reconciler"
)

// details is what the actions need beside a [decision.Observation]. Each part is set when its fact is observed.
type details struct {
	// inputs is gathered once, and serves all the actions of a reconcile.
	inputs *reconciler.Inputs
	// admission goes with [decision.AdmissionFact], and pruning with [decision.PruningFact].
	admission admission
	pruning   *prune.Plan
	// terminating has the pruned objects that are still there.
	terminating []kustomizev1.ResourceRef
}

// Fold implements [reconciler.Kind].
func (r *reconciliation) Fold(ctx context.Context) (decision.State, error) {
	err := r.c.fold(ctx, r.object, r.run)
	state := reconciler.StateOf(controller.ApplierOf(r.object), r.run, ownsRun(r.object, r.run))
	state.NeedsCleanup = prune.DeletesObjects(r.object)
	if err == nil && state.Deleting && state.NeedsCleanup {
		state.DeletedWith, err = r.c.env.DeletedWith(ctx, r.object)
	}
	if err == nil && state.Suspended {
		var pending bool
		pending, err = reconciler.AwaitsRollback(ctx, r.c.env, controller.ApplierOf(r.object), r.run)
		state.Suspended = !pending
	}
	state.Remote = r.object.Spec.Member != nil
	state.Unreachable = isUnreachable(r.status.Saved())
	state.Run.Applied = hasApplied(r.run)
	describeHealth(r.object, r.run, &state.Run)
	return state, err
}

// Prepare implements [reconciler.Kind].
func (r *reconciliation) Prepare(ctx context.Context, fact decision.Fact, d *details) error {
	switch fact {
	case decision.ClusterFact:
		r.c.refreshProbe(r.object, r.run, recently())
	case decision.AdmissionFact:
		r.object.Status.ClusterID = identifyCluster(ctx, r.c.env, r.object)
		return forgetForbidden(ctx, r.c.env, r.object, r.run)
	}
	return nil
}

// Observe implements [reconciler.Kind].
func (r *reconciliation) Observe(ctx context.Context, fact decision.Fact, seen *decision.Observation, d *details) (err error) {
	switch fact {
	case decision.InputsFact:
		if d.inputs == nil {
			d.inputs = new(gatherInputs(ctx, r.c.env, r.object, r.run))
		}
		seen.Inputs, err = d.inputs.Describe(r.object, r.run)
	case decision.DependenciesFact:
		seen.Dependencies, err = r.c.dependencies.Observe(ctx, controller.ApplierOf(r.object), lagsBehind(r.object, d.inputs.SourceRevision()))
	case decision.ClusterFact:
		seen.Cluster, err = r.c.observeCluster(ctx, r.status.Saved(), r.run, d.inputs.Hold.IsHolding())
	case decision.AdmissionFact:
		d.admission, err = r.c.observeAdmission(ctx, r.object, r.run, d.inputs.SourceRevision())
		seen.Admission = &d.admission.Admission
	case decision.PruningFact:
		d.pruning, seen.Pruning, err = r.c.observePruning(ctx, r.object, r.run, d.inputs.SourceRevision())
		d.terminating = r.c.stillTerminating(ctx, r.object)
		if err == nil && len(d.terminating) > 0 {
			seen.Pruning.After = decision.Sooner(seen.Pruning.After, terminatingPoll(r.run))
		}
	case decision.ScheduleFact:
		seen.Schedule, err = r.c.observeSchedule(ctx, r.object, r.run)
	}
	return err
}

// lagsBehind returns the test that a dependency with the same source must pass: it has applied the very revision that k is about to.
func lagsBehind(k *api.Kustomization, revision string) func(*api.Kustomization) bool {
	return func(dependency *api.Kustomization) bool {
		cannotRender := controller.Ready(dependency).Reason == api.InputMissingReason
		confirmed := dependency.Status.Rollback != nil && dependency.Status.Rollback.While == revision
		if confirmed || cannotRender {
			return false // it has all that it is meant to have of this revision
		}
		// During a rollback, or while k waits for its wave, the revisions differ for long. That must not stop k from maintaining what it has.
		mayDiffer := dependency.Status.Rollback != nil || k.Spec.Member != nil
		onlyMaintains := mayDiffer && k.Status.LastAppliedRevision == revision
		return prune.ShareSource(dependency, k) && dependency.Status.LastAppliedRevision != revision && !onlyMaintains && !joinedBehind(k)
	}
}
