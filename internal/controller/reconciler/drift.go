package reconciler

import (
	"context"
	"errors"
	"strings"
	"time"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/engine"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/decision"
	"github.com/sluice-gitops/sluice/internal/controller/drift"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/target"
)

// These keep a cluster that does not answer from holding up the other objects.
const (
	confirmTimeout = 5 * time.Second
	confirmRetry   = time.Minute
)

// Workload is what a kind knows of the objects that it has applied.
type Workload interface {
	// Watched returns the objects to watch, or the zero value if there can be no watch.
	Watched(ctx context.Context) (Watched, error)
	// Desired returns what a run has made of the objects.
	Desired(ctx context.Context, applied *controller.Run) (drift.Desired, error)
	// LastApplied returns the run whose render the cluster has in full, or nil if there is none that a repair may apply.
	LastApplied(ctx context.Context) (*controller.Run, error)
	// NewInputs returns the inputs that every run has.
	NewInputs(ctx context.Context) Inputs
}

// Watched is the objects that a Kustomization or a HelmRelease manages.
type Watched struct {
	Target *target.Target
	// Rendered are the objects that it applies, and Patched those of its live patches.
	Rendered, Patched []kustomizev1.ResourceRef
}

// Drift finds and repairs the drift of one object, for one reconcile. While the newest run has applied,
// the kind repairs it with its next run. Otherwise repair.go does.
type Drift struct {
	env      *controller.Env
	watcher  *drift.Watcher
	object   controller.Object
	workload Workload
	// interval is the object's spec.interval.
	interval time.Duration

	// applied is the run that the watch compares with. It is nil if there is none.
	applied *controller.Run
	watched Watched
	// watchErr says why the objects are not watched.
	watchErr error
	found    []drift.Drift
	// repair is the newest repair, once it has been read.
	repair *controller.Run
}

// NewDrift returns the drift of an object that is checked in full at each interval.
func NewDrift(env *controller.Env, watcher *drift.Watcher, object controller.Object, workload Workload, interval time.Duration) *Drift {
	return &Drift{env: env, watcher: watcher, object: object, workload: workload, interval: interval}
}

func (d *Drift) name() client.ObjectKey { return client.ObjectKeyFromObject(d.object) }

// addFact sets up the watch that a fact is read from, and adds the fact to seen.
func (d *Drift) addFact(ctx context.Context, fact decision.Fact, newest *controller.Run, seen *decision.Observation) (err error) {
	switch fact {
	case decision.DriftFact:
		d.watch(ctx, newest)
		seen.Drift = new(d.observe(ctx, newest))
		return nil
	case decision.RepairFact:
		seen.Repair, err = d.observeRepair(ctx)
		if err != nil {
			seen.Repair = &decision.Repair{Drift: decision.Followup{After: logFailedRepair(ctx, err)}}
		}
		return nil
	}
	if err := d.readRepair(ctx); err != nil {
		return err
	}
	seen.Repairing = new(!d.repair.Ended())
	return nil
}

// watch watches what a run has written.
func (d *Drift) watch(ctx context.Context, applied *controller.Run) {
	d.applied = applied
	d.watched, d.watchErr = d.workload.Watched(ctx)
	if cluster := d.watched.Target; cluster != nil {
		d.watcher.Watch(d.name(), drift.Scope{
			Cluster:  drift.Cluster{Identity: cluster.Identity, Config: cluster.Config, Mapper: cluster.Client.RESTMapper(), Everywhere: cluster.Privileged()},
			Rendered: d.watched.Rendered,
			Patched:  d.watched.Patched,
			Since:    applied.First().Time,
		})
	}
}

// observe says whether a repair is due. While another writer keeps undoing repairs, they come at growing pauses.
// Handled is the newest run that has had its chance to repair.
func (d *Drift) observe(ctx context.Context, handled *controller.Run) decision.Followup {
	err := d.watchErr
	d.found = nil
	if d.watched.Target != nil && d.watcher.HasSuspects(d.name()) {
		d.found, err = d.confirm(ctx)
	}
	var next decision.Followup
	if err != nil {
		log.FromContext(ctx).Error(errors.New(d.applied.Redact(ctx, err.Error())), "cannot look for drift")
		next.After = confirmRetry
	}
	if unrepaired := d.watcher.Unrepaired(d.name(), handled.First().Sequence); len(unrepaired) > 0 {
		d.found = drift.Merge(d.found, unrepaired)
		return decision.Followup{Trigger: decision.Drift}
	}
	if len(d.found) > 0 {
		next.After = d.watcher.Pause(d.name(), d.found)
		if next.After == 0 {
			next.Trigger = decision.Drift
		}
	}
	return next
}

func (d *Drift) confirm(ctx context.Context) ([]drift.Drift, error) {
	desired, err := d.workload.Desired(ctx, d.applied)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, confirmTimeout)
	defer cancel()
	return d.watcher.Confirm(ctx, d.name(), d.watched.Target.Client, desired)
}

// Explain adds the drift that was found to the plan of a run that it starts.
func (d *Drift) Explain(ctx context.Context, plan *engine.Plan) error {
	if decision.Trigger(plan.Reason) != decision.Drift {
		return nil
	}
	sentences := make([]string, len(d.found))
	for i, found := range d.found {
		sentences[i] = found.String()
	}
	plan.Message = d.applied.Redact(ctx, strings.Join(sentences, "; "))
	return drift.Slot.Put(ctx, plan.Inputs, d.found)
}

// started notes that a run has just started, for the drift that was found if that is its trigger.
func (d *Drift) started(run *controller.Run) {
	if run.Trigger() == decision.Drift {
		d.watcher.Repairing(d.name(), d.found, run.First().Sequence)
	}
}

// FightWarnings names the objects that another writer keeps changing back. IgnoreField is where a spec lists ignored fields.
func FightWarnings(ctx context.Context, run *controller.Run, fights []drift.Drift, ignoreField string) (warnings []api.Warning) {
	for _, fight := range fights {
		warnings = append(warnings, api.Warning{
			Code:    string(stages.DriftFight),
			Message: controller.Clip("another writer keeps undoing repairs, which now come at growing pauses: " + run.Redact(ctx, fight.String())),
			Fix:     "leave the field to that writer: take it out of Git, or list it in " + ignoreField,
		})
	}
	return warnings
}
