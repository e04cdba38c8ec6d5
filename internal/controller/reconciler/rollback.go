package reconciler

import (
	"context"
	"errors"
	"strconv"
	"strings"

	"github.com/fluxcd/pkg/ssa"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/engine"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/decision"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/store"
)

// ErrNotApplied means that a run is no target for a rollback. A render that was
// refused must not reach the cluster that way.
var ErrNotApplied = errors.New("it did not apply a render")

// RenderOf returns the event that holds what a rollback to the run would apply.
func RenderOf(recorded store.Run) (store.Entry, error) {
	applied, _ := recorded.Stage(string(stages.Apply))
	render, found := (&controller.Run{Events: recorded}).Render()
	if applied.Outcome != store.Succeeded || !found || render.Payloads[string(stages.ObjectsSlot)] == "" {
		return store.Entry{}, ErrNotApplied
	}
	return render, nil
}

// Recorded is the render that a rollback applies.
type Recorded struct {
	// Inputs are those of the rollback's run.
	Inputs   *stages.Payloads
	Revision string
	Spec     stages.Spec
}

// LoadRollback adds the render of run id to own, which are the inputs that each run has afresh.
func LoadRollback(ctx context.Context, env *controller.Env, self controller.Applier, newest *controller.Run, id string, own *stages.Payloads) (Recorded, error) {
	render, err := findRender(ctx, env, self, newest, id)
	if err != nil {
		return Recorded{}, err
	}
	recorded := Recorded{Inputs: engine.Plan{Inputs: own}.Reusing(render).Inputs, Revision: render.Revision}
	recorded.Spec, err = stages.SpecSlot.Get(ctx, recorded.Inputs)
	if store.Lost(err) {
		return Recorded{}, CannotRollBack(self, id, err)
	}
	return recorded, errors.Join(err, stages.RollbackSlot.Put(ctx, recorded.Inputs, id))
}

// findRender returns the event with the render of run id.
func findRender(ctx context.Context, env *controller.Env, self controller.Applier, newest *controller.Run, id string) (store.Entry, error) {
	if newest.IsRollbackTo(id) {
		return newest.First(), nil
	}
	recorded, err := env.Engine.Log.Run(ctx, id)
	if err != nil && !errors.Is(err, store.ErrNoRun) {
		return store.Entry{}, err
	}
	if err != nil || recorded.First().Object != self.Key || recorded.First().Run != id {
		return findRollbackTo(ctx, env, self, id)
	}
	render, err := RenderOf(recorded)
	if err != nil {
		return store.Entry{}, CannotRollBack(self, id, err)
	}
	return render, nil
}

// findRollbackTo returns the render of run id from a rollback to it. Retention may drop the run itself while the rollback lasts.
func findRollbackTo(ctx context.Context, env *controller.Env, self controller.Applier, id string) (store.Entry, error) {
	found, err := env.NewestRunWhere(ctx, self.Key, func(run *controller.Run) (bool, error) { return run.IsRollbackTo(id), nil })
	if err != nil {
		return store.Entry{}, err
	}
	if found == nil {
		return store.Entry{}, CannotRollBack(self, id, errors.New("the log has no such run of this "+self.Ref.Kind))
	}
	return found.First(), nil
}

// CannotRollBack returns the [decision.NotReadyError] of a rollback to run id.
func CannotRollBack(self controller.Applier, id string, why error) error {
	return decision.NotReady(api.RollbackFailedReason, "cannot roll back to run %s: %v. To go on with the source: sluice rollback --release %s",
		id, why, self.Ref.Argument())
}

// CreatedSince returns the names of the objects that were created after the run id, as far as the log has the later runs.
func CreatedSince(ctx context.Context, env *controller.Env, self controller.Applier, id string) (map[string]bool, error) {
	created := map[string]bool{}
	number, _, _ := strings.Cut(id, "-")
	sequence, _ := strconv.ParseUint(number, 10, 64) // a run's id starts with the sequence of its first event
	for entry, err := range env.Engine.Log.Events(ctx, self.Key, sequence) {
		if err != nil {
			return created, err
		}
		if entry.Stage != string(stages.Apply) {
			continue
		}
		applied, _, err := controller.Payload(ctx, env.RunOf(entry), stages.AppliedSlot)
		if err != nil {
			return created, err
		}
		for _, action := range applied.Actions {
			created[action.Object] = created[action.Object] || action.Action == ssa.CreatedAction.String()
		}
	}
	return created, nil
}

// EmitRollback emits an Event if status.rollback has changed from before to now.
func EmitRollback(events controller.EventRecorder, before, now *api.Rollback) {
	switch {
	case now == nil && before != nil:
		events.Normal("RollbackEnded", "The rollback to run "+before.Run+" has ended")
	case now == nil:
	case before != nil && before.Run == now.Run:
	case now.Reason != "":
		events.Advisory("RollbackStarted", "Rolling back to run "+now.Run+": "+now.Reason)
	default:
		events.Advisory("RollbackStarted", "Rolling back to run "+now.Run)
	}
}
