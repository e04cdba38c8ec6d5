// Package reconciler is the reconcile loop that Kustomizations and HelmReleases share:
// observe, decide, act, save. It also has what the two kinds do alike, such as
// dependencies, origins and warnings. Start at [Reconcile].
package reconciler

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/decision"
	"github.com/sluice-gitops/sluice/internal/controller/requests"
	"github.com/sluice-gitops/sluice/internal/validate"
	"github.com/sluice-gitops/sluice/stages"
)

// maxActions bounds one reconcile. The longest row is to start a run, skip its apply, and start the next.
const maxActions = 4

// Kind is what a kind of object adds to the loop, for one reconcile of one object.
// Details is what it observes beside the facts that a decision needs, for its own actions.
type Kind[Details any] interface {
	Governed
	// Fold brings the status in memory up to date with the newest run, and describes both.
	Fold(ctx context.Context) (decision.State, error)
	// Prepare sets up what a fact is read from, such as a watch. It is the only effect before a decision.
	Prepare(ctx context.Context, fact decision.Fact, details *Details) error
	// Observe adds a fact to seen, and changes nothing else but details.
	Observe(ctx context.Context, fact decision.Fact, seen *decision.Observation, details *Details) error
	// Act carries a decision out, and returns when to reconcile again, or 0.
	Act(ctx context.Context, next decision.Decision, seen decision.Observation, details *Details) (time.Duration, error)
}

// Reconcile takes every action that is due for an object, and saves its status.
// Run is the object's newest run. An action may replace it.
func Reconcile[O controller.Object, Details any](ctx context.Context, kind Kind[Details], run *controller.Run, drifts *Drift, status *controller.Status[O]) (time.Duration, error) {
	var details Details
	self := controller.ApplierOf(drifts.object)
	self.Runs.Requests = requests.Note(ctx, drifts.env, self.Object, self.Runs.Requests)
	policies := &gate{env: drifts.env, self: self, run: run, governed: kind}
	for range maxActions {
		seen, next, err := decide(ctx, kind, policies, drifts, &details)
		var recheck time.Duration
		if err == nil {
			recheck, err = policies.act(ctx, next, seen)
		}
		if err != nil {
			return 0, status.Finish(ctx, err)
		}
		next.RequeueAfter = decision.Sooner(next.RequeueAfter, decision.Sooner(recheck, drifts.act(ctx, next, seen)))
		before := run.Last().Sequence
		wait, err := kind.Act(ctx, next, seen, &details)
		started := next.Action == decision.Start && run.First().Sequence > before
		if started {
			drifts.started(run)
		}
		// No worker follows these two, so no event would bring the controller back.
		startedAtGate := started && run.Phase() == decision.AtGate
		goOn := startedAtGate || next.Action == decision.SkipApply
		if err == nil && !goOn {
			wait = decision.Sooner(wait, drifts.env.MarkUnserved(ctx, drifts.object, awaitedRun(run, drifts, seen)))
		}
		if err != nil || !goOn {
			return decision.Sooner(next.RequeueAfter, wait), status.Finish(ctx, err)
		}
	}
	return controller.ConflictDelay, status.Finish(ctx, nil)
}

// awaitedRun returns the run that an object waits for: its own, unless a repair keeps that at the gate.
func awaitedRun(own *controller.Run, drifts *Drift, seen decision.Observation) *controller.Run {
	if seen.Repairing != nil && *seen.Repairing {
		return drifts.repair
	}
	return own
}

// decide observes the facts that the decision asks for, until it names an action.
func decide[Details any](ctx context.Context, kind Kind[Details], policies *gate, drifts *Drift, details *Details) (decision.Observation, decision.Decision, error) {
	state, err := kind.Fold(ctx)
	if err == nil {
		err = policies.fold(ctx, &state)
	}
	seen := decision.Observation{State: state}
	for err == nil {
		next := decision.Decide(seen)
		if next.Action != decision.Observe {
			return seen, next, nil
		}
		switch next.Fact {
		case decision.DriftFact, decision.RepairFact, decision.RepairingFact:
			err = drifts.addFact(ctx, next.Fact, policies.run, &seen)
		case decision.PolicyFact:
			seen.Policy, err = policies.observe(ctx)
		default:
			err = kind.Prepare(ctx, next.Fact, details)
			if err == nil {
				err = kind.Observe(ctx, next.Fact, &seen, details)
			}
		}
	}
	return seen, decision.Decision{}, err
}

// Claim adds the finalizer to an object that was read with readErr, and reports whether the object
// is this controller's to reconcile. If the object is gone, it ends the object's run.
func Claim(ctx context.Context, env *controller.Env, object controller.Object, readErr error, run *controller.Run) (bool, error) {
	released := controller.IsDeleted(object) && !controller.HasFinalizer(object)
	if apierrors.IsNotFound(readErr) || released {
		return false, run.Supersede(ctx, "the "+controller.ApplierOf(object).Ref.Kind+" is gone")
	}
	if readErr != nil || !env.Options.Scope.Selects(object) {
		return false, readErr
	}
	if err := trackOwnFields(ctx, env, object); err != nil {
		return false, err
	}
	err := env.AddFinalizer(ctx, object)
	return err == nil, err
}

// StateOf describes an object and its newest run, as far as the two kinds are alike.
func StateOf(self controller.Applier, run *controller.Run, owned bool) decision.State {
	return decision.State{
		Deleting:  controller.IsDeleted(self.Object),
		Suspended: self.Suspended,
		Run:       decision.Run{Phase: run.Phase(), Owned: owned && !IsLogBehind(self.Runs, run), Failed: run.Failed(), PassedGate: run.Passed(stages.Gate)},
	}
}

// CheckSpec returns a [decision.NotReadyError] for the first problem of a spec, or for a source that the object may not use.
func CheckSpec(env *controller.Env, self controller.Applier, problems []validate.Problem) error {
	if len(problems) > 0 {
		return &decision.NotReadyError{Reason: problems[0].Reason, Message: controller.Clip(problems[0].Message), Stalled: true}
	}
	return env.Options.CheckSourceAccess(self.Ref.Namespace, self.Source)
}
