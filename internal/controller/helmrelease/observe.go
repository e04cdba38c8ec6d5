package helmrelease

import (
	"context"
	"fmt"
	"time"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/decision"
	"github.com/sluice-gitops/sluice/internal/controller/reconciler"
	"github.com/sluice-gitops/sluice/internal/validate"
)

// details is what the actions need beside a [decision.Observation]. The chart and the inputs serve all the actions of a reconcile.
type details struct {
	chart  *syncedChart
	inputs *reconciler.Inputs
	// admission goes with [decision.AdmissionFact].
	admission admission
	// pruning goes with [decision.PruningFact].
	pruning pruning
}

// Fold implements [reconciler.Kind].
func (r *reconciliation) Fold(ctx context.Context) (decision.State, error) {
	last, err := r.c.fold(ctx, r.object, r.run)
	state := reconciler.StateOf(controller.ApplierOf(r.object), r.run, ownsRun(r.object, r.run))
	state.NeedsCleanup = mayBeInstalled(r.object, r.run)
	if err == nil && state.Deleting && state.NeedsCleanup {
		state.DeletedWith, err = r.c.env.DeletedWith(ctx, r.object)
	}
	if err == nil && state.Suspended {
		var pending bool
		pending, err = reconciler.AwaitsRollback(ctx, r.c.env, controller.ApplierOf(r.object), r.run)
		state.Suspended = !pending
	}
	state.RendersAfterDependencies = true
	state.Run.Applied = last.inSync && !state.Deleting
	state.Run.Unhealthy = isUnhealthy(r.object, r.run, last)
	return state, err
}

// mayBeInstalled reports whether a deleted HelmRelease needs a last run. A suspended one leaves its release behind.
func mayBeInstalled(release *api.HelmRelease, run *controller.Run) bool {
	everApplied := release.Status.StorageNamespace != "" || release.Status.AdmittedRun != ""
	uninstalled := ownsRun(release, run) && run.Owner.Deleting && run.Succeeded()
	return everApplied && !uninstalled && !release.Spec.Suspend
}

// Prepare implements [reconciler.Kind]. The chart of spec.chart comes from a HelmChart that this controller makes.
func (r *reconciliation) Prepare(ctx context.Context, fact decision.Fact, d *details) error {
	if fact != decision.InputsFact || d.chart != nil {
		return nil
	}
	d.chart = &syncedChart{}
	if controller.IsDeleted(r.object) {
		return nil
	}
	d.chart.err = reconciler.CheckSpec(r.c.env, controller.ApplierOf(r.object), validate.HelmRelease(&r.object.Spec))
	if d.chart.err == nil {
		d.chart.object, d.chart.err = syncChart(ctx, r.c.env, r.object)
	}
	return nil
}

// Observe implements [reconciler.Kind].
func (r *reconciliation) Observe(ctx context.Context, fact decision.Fact, seen *decision.Observation, d *details) (err error) {
	self := controller.ApplierOf(r.object)
	switch fact {
	case decision.InputsFact:
		if d.inputs == nil {
			d.inputs = new(gatherInputs(ctx, r.c.env, r.object, r.run, *d.chart))
		}
		seen.Inputs, err = d.inputs.Describe(r.object, r.run)
	case decision.DependenciesFact:
		seen.Dependencies, err = r.c.dependencies.Observe(ctx, self, nil)
	case decision.AdmissionFact:
		d.admission, err = r.c.observeAdmission(ctx, r.object, r.run)
		seen.Admission = &d.admission.Admission
	case decision.PruningFact:
		d.pruning, err = r.c.observePruning(ctx, r.object, r.run)
		seen.Pruning = &d.pruning.Followup
	case decision.ScheduleFact:
		var last result
		last, err = resultOf(ctx, r.object, r.run)
		release := r.object.Flux()
		release.Spec = r.c.env.Options.HelmGates.Defaulted(release.Spec)
		seen.Schedule = new(nextRun(release, last, time.Now()))
	default:
		err = fmt.Errorf("a HelmRelease has no fact %q", fact)
	}
	return err
}
