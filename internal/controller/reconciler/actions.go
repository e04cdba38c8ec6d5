package reconciler

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/fluxcd/pkg/apis/meta"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/engine"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/decision"
	"github.com/sluice-gitops/sluice/internal/controller/requests"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/store"
)

// Suspend ends the run of a suspended object. A Ready object stays ready for its dependents, as in Flux.
func Suspend(ctx context.Context, self controller.Applier, run *controller.Run) error {
	controller.ConditionsOf(self.Object).MarkSuspended()
	*self.HandledRequest = controller.OwnerOf(self.Object).RequestedAt
	if controller.IsAvailable(self.Object) {
		*self.ObservedGeneration = self.Object.GetGeneration()
	}
	return run.Supersede(ctx, "the "+self.Ref.Kind+" is suspended")
}

// Block shows why an object cannot go on. It returns retryAfter if that may change with no event to announce it.
func Block(ctx context.Context, self controller.Applier, run *controller.Run, next decision.Decision, retryAfter time.Duration) (time.Duration, error) {
	var wait time.Duration
	state := controller.ConditionsOf(self.Object)
	switch notReady := next.NotReady; {
	case notReady.InProgress():
		state.MarkProgressing(controller.InProgress, notReady.Message)
	case notReady.Stalled:
		state.MarkStalled(notReady.Reason, notReady.Message)
		*self.HandledRequest = controller.OwnerOf(self.Object).RequestedAt
		*self.ObservedGeneration = self.Object.GetGeneration()
	default:
		state.MarkFailed(notReady.Reason, notReady.Message)
		*self.HandledRequest = controller.OwnerOf(self.Object).RequestedAt
		wait = retryAfter
	}
	if !next.Supersede {
		return wait, nil
	}
	return wait, run.Supersede(ctx, next.NotReady.Message)
}

// NewPlan returns the plan of the run that follows previous. It has a copy of inputs, so that a start may add to them.
func NewPlan(ctx context.Context, env *controller.Env, self controller.Applier, previous *controller.Run, key bus.Key, inputs *stages.Payloads, trigger decision.Trigger) (engine.Plan, error) {
	owner := controller.OwnerOf(self.Object)
	if trigger == decision.SpecChanged && previous.Owner.Generation == owner.Generation && !owner.Deleting {
		before, _, beforeErr := controller.Payload(ctx, previous, stages.SpecSlot)
		now, nowErr := stages.SpecSlot.Get(ctx, inputs)
		if err := errors.Join(beforeErr, nowErr); err != nil {
			return engine.Plan{}, err
		}
		if !slices.EqualFunc(before.Plugins, now.Plugins, func(a, b stages.Plugin) bool { return a.Name == b.Name && a.Digest == b.Digest }) {
			trigger = decision.PluginsChanged
		}
	}
	plan := engine.Plan{Object: key, Inputs: stages.NewPayloads(inputs.Content, inputs.Digests), Reason: string(trigger), Message: trigger.Message()}
	plan.Target = self.Target
	plan.Gap = gapOf(self.Runs, previous)
	if plan.Gap != nil {
		forgetLostRenders(ctx, env, self)
	}
	plan.Requests = rollbackRequests(self, inputs, trigger)
	return plan, carryNameSecrets(ctx, self.Object, previous, plan.Inputs)
}

// OpenGate lets a run go on to apply. It follows the write of a status that admits the run, which fences out all older runs.
func OpenGate(ctx context.Context, self controller.Applier, run *controller.Run, outputs *stages.Payloads) error {
	if self.Runs.AdmittedRun != run.ID() {
		return run.Refuse(ctx, "the cluster's "+self.Ref.Kind+" CRD drops status.admittedRun: run 'sluice install'")
	}
	approvals := approvalOf(self)
	if change := self.Runs.Change; change != nil {
		approvals = append(approvals, requests.ForLog(change.Approvals, func(api.Request) bool { return true })...)
	}
	return run.PassThrough(ctx, stages.Gate, outputs, "admitted", approvals...)
}

// MarkFinished records in the status that a run has succeeded or failed.
func MarkFinished(status *api.RunStatus, run *controller.Run, quiet bool) {
	status.LastFinishedRun = run.ID()
	status.ChainHead = run.Last().Digest
	status.LastingHead = run.Last().Digest
	if quiet {
		status.LastingHead = cmp.Or(run.First().Anchor, run.First().Previous)
	}
}

// MarkFailure shows that the run has failed, and whether it will be tried again.
func MarkFailure(object controller.Object, run *controller.Run, reason string) {
	state := controller.ConditionsAt(object, run.Owner.Generation)
	message := FailureMessage(run.Last(), controller.ApplierOf(object).Runs.Warnings)
	if decision.IsRetried(run.Last().Event) {
		state.MarkFailed(reason, message)
	} else {
		state.MarkStalled(reason, message)
	}
}

// ReadyReason returns Flux's reason for the event that ended a run.
func ReadyReason(last store.Entry) string {
	if last.Outcome == store.Succeeded {
		return meta.ReconciliationSucceededReason
	}
	return cmp.Or(last.Reason, stages.Describe(stages.Name(last.Stage)).FailureReason)
}
