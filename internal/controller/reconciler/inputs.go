package reconciler

import (
	"context"
	"errors"
	"slices"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/decision"
	"github.com/sluice-gitops/sluice/internal/validate"
	"github.com/sluice-gitops/sluice/stages"
)

// Inputs is what a run would start with now. Any payload that differs from the newest run's starts a new run.
type Inputs struct {
	Payloads *stages.Payloads
	Work     stages.Work
	// Revision is the one that the run would apply.
	Revision string
	Hold     Hold
	// Err says why the rest is incomplete. It may be a [decision.NotReadyError].
	Err error
}

// SourceRevision returns the revision that the source offers. A rollback applies another.
func (in Inputs) SourceRevision() string {
	if in.Hold.IsHolding() {
		return in.Hold.Rollback.While
	}
	return in.Revision
}

// Describe turns the inputs into a fact. An error that is no [decision.NotReadyError] stays one.
func (in Inputs) Describe(object controller.Object, newest *controller.Run) (*decision.Inputs, error) {
	notReady, isNotReady := errors.AsType[*decision.NotReadyError](in.Err)
	seen := &decision.Inputs{NotReady: notReady}
	switch {
	case in.Err == nil:
		seen.Change = newest.Change(controller.OwnerOf(object), in.Payloads)
	case !isNotReady:
		return nil, in.Err
	default:
		seen.ForbidsRepair = slices.Contains([]string{api.RollbackFailedReason, decision.AccessDeniedReason, validate.UnsupportedReason}, notReady.Reason)
	}
	in.Hold.describe(seen, newest)
	return seen, nil
}

// InputSteps are the parts of an object's inputs that differ by kind.
type InputSteps struct {
	// New returns the inputs that every run has.
	New func() Inputs
	// AddRender adds the inputs of a new render.
	AddRender func(*Inputs) error
	// AddRollback adds the recorded render that [Inputs.Hold] names.
	AddRollback func(*Inputs) error
}

// Gather returns the inputs of a new render or, while a rollback holds, those of the recorded render.
func (s InputSteps) Gather(ctx context.Context, env *controller.Env, self controller.Applier, newest *controller.Run) Inputs {
	current := s.New()
	if current.Err != nil {
		return current
	}
	current.Err = s.AddRender(&current)
	hold, err := holdOf(ctx, env, self, newest, offerOf(current))
	switch {
	case err != nil:
		return Inputs{Err: err}
	case hold.IsHolding():
		return s.RolledBack(hold)
	case hold.Rechecking && current.Work.Chart:
		current.Err = putRejectedAnswers(ctx, env, self, hold.Rollback.Rejected, current.Payloads)
	}
	current.Hold = hold
	return current
}

// RolledBack returns the inputs of a run that applies the render which hold names.
func (s InputSteps) RolledBack(hold Hold) Inputs {
	in := s.New()
	in.Hold = hold
	if in.Err == nil {
		in.Err = s.AddRollback(&in)
	}
	return in
}

// putRejectedAnswers has a chart rechecked with the revision number, lookups and random values of the rejected render.
// With new ones the two renders would differ whatever the inputs are.
func putRejectedAnswers(ctx context.Context, env *controller.Env, self controller.Applier, rejected string, inputs *stages.Payloads) error {
	found, err := env.NewestRunWhere(ctx, self.Key, func(run *controller.Run) (bool, error) {
		return stages.ObjectsSlot.Digest(run.Payloads()) == rejected && stages.AnswersSlot.IsSet(run.Payloads()), nil
	})
	if found != nil {
		stages.RejectedAnswersSlot.Refer(inputs, stages.AnswersSlot.Digest(found.Payloads()))
	}
	return err
}
