package reconciler

// A repair applies the last applied render again, while no newer render can reach the cluster. It is a run of
// its own chain in the log, so it never becomes the object's newest run: the failure stays in the status, the
// retries keep their schedule, and a run that waits at the gate stays there. It has no gate, and deletes nothing.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fluxcd/pkg/runtime/conditions"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/engine"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/decision"
	"github.com/sluice-gitops/sluice/internal/controller/drift"
	"github.com/sluice-gitops/sluice/internal/remote/agent"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/target"
	"github.com/sluice-gitops/sluice/store"
)

// The condition that reports on repairs, and its reasons, which are helm-controller's.
const (
	repairedCondition = "DriftRepaired"
	correctedReason   = "DriftCorrected"
	uncorrectedReason = "DriftCorrectionFailed"
)

// startRetry is the pause after a repair could not be started.
const startRetry = 10 * time.Second

// LastApply returns the newest run of an object that has reached apply, or nil.
func LastApply(ctx context.Context, env *controller.Env, object controller.Object, newest *controller.Run) (*controller.Run, error) {
	if newest.Passed(stages.Gate) {
		return newest, nil
	}
	entry, err := env.Engine.Log.Last(ctx, controller.ApplierOf(object).Key, string(stages.Apply))
	if err != nil || entry.Sequence == 0 {
		return nil, err
	}
	events, err := env.Engine.Log.Run(ctx, entry.Run)
	if errors.Is(err, store.ErrNoRun) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	run := env.RunOf(events...)
	run.Owner, _, err = controller.Payload(ctx, run, stages.OwnerSlot)
	return run, err
}

func repairKey(object controller.Object) bus.Key {
	key := controller.ApplierOf(object).Key
	key.Kind += store.RepairSuffix
	return key
}

func (d *Drift) readRepair(ctx context.Context) (err error) {
	d.repair, err = d.env.RecentRun(ctx, repairKey(d.object))
	return err
}

// prepareRepair watches the objects of the last applied render, if a repair may apply that.
func (d *Drift) prepareRepair(ctx context.Context) error {
	d.applied = nil
	if controller.ApplierOf(d.object).Suspended {
		return nil
	}
	applied, err := d.workload.LastApplied(ctx)
	if applied == nil || err != nil {
		return err
	}
	d.watch(ctx, applied)
	if _, unusable := errors.AsType[*target.Error](d.watchErr); unusable { // the status says so
		d.applied = nil
		return nil
	}
	return d.readRepair(ctx)
}

// hasRepair reports whether the newest repair came after the last apply.
func (d *Drift) hasRepair() bool {
	return d.applied != nil && d.repair != nil && d.repair.First().Sequence > d.applied.First().Sequence
}

func (d *Drift) observeRepair(ctx context.Context) (*decision.Repair, error) {
	if err := d.prepareRepair(ctx); err != nil {
		return nil, err
	}
	if d.applied == nil || !d.repair.Ended() {
		return &decision.Repair{}, nil
	}
	last := d.applied
	if d.hasRepair() {
		last = d.repair
	}
	due := &decision.Repair{Drift: d.observe(ctx, last)}
	if last == d.applied || last.Succeeded() {
		due.Interval = decision.After(decision.Interval, last.Last().Time, d.interval, time.Now())
		return due, nil
	}
	retries, _, err := controller.Payload(ctx, last, stages.RetriesSlot)
	due.Retry = decision.After(decision.Retry, last.Last().Time, decision.Backoff(retries), time.Now())
	return due, err
}

// startRepair appends the first event of a repair.
func (d *Drift) startRepair(ctx context.Context, trigger decision.Trigger) error {
	own := d.workload.NewInputs(ctx)
	rendered, _ := d.applied.Render()
	route := stages.Route(stages.Work{Apply: true, LivePatches: d.applied.Includes(stages.LivePlan)})
	plan := engine.Plan{
		Object:   repairKey(d.object),
		Route:    slices.DeleteFunc(route, func(stage stages.Name) bool { return stage == stages.Gate }),
		Reason:   string(trigger),
		Message:  trigger.Message(),
		Revision: d.applied.Last().Revision,
		Inputs:   own.Payloads,
		Target:   controller.ApplierOf(d.object).Target,
	}.Reusing(rendered)
	plan.Reuses = cmp.Or(d.applied.First().Reuses, plan.Reuses)
	applied, _, err := controller.Payload(ctx, d.repair, stages.AppliedSlot)
	plan.AfterQuiet = d.repair.Repeated() && len(applied.Writes()) == 0
	owner := controller.OwnerOf(d.object)
	owner.Repairs = controller.ApplierOf(d.object).Runs.AdmittedRun
	err = errors.Join(own.Err, err, stages.OwnerSlot.Put(ctx, plan.Inputs, owner), d.putRepairInputs(ctx, plan.Inputs, trigger), d.Explain(ctx, &plan))
	if err != nil {
		return err
	}
	if err := d.repair.StartNext(ctx, plan, owner); err != nil {
		return err
	}
	d.started(d.repair)
	return nil
}

func (d *Drift) putRepairInputs(ctx context.Context, inputs *stages.Payloads, trigger decision.Trigger) error {
	applied := d.applied.Payloads()
	if stages.ClaimsSlot.IsSet(applied) {
		stages.ClaimsSlot.Refer(inputs, stages.ClaimsSlot.Digest(applied))
	}
	if stages.NameSecretsSlot.IsSet(applied) {
		stages.NameSecretsSlot.Refer(inputs, stages.NameSecretsSlot.Digest(applied))
	}
	clearance := stages.Clearance{HelmReplaced: d.env.Options.Scope.Helm && !agent.Slot.IsSet(inputs)}
	hasFailed := d.hasRepair() && !d.repair.Succeeded()
	if hasFailed {
		retries, _, err := controller.Payload(ctx, d.repair, stages.RetriesSlot)
		if err := errors.Join(err, stages.RetriesSlot.Put(ctx, inputs, min(retries+1, decision.MaxRetries))); err != nil {
			return err
		}
	} else if trigger == decision.Drift {
		clearance.Unchanged = drift.Others(d.watched.Rendered, d.found)
	}
	return stages.ClearanceSlot.Put(ctx, inputs, clearance)
}

// markRepair shows the outcome of the newest repair, beside the failure that Ready shows.
func (d *Drift) markRepair(ctx context.Context) error {
	if !d.hasRepair() || !d.repair.Finished() {
		return nil
	}
	state := controller.ConditionsOf(d.object)
	last := d.repair.Last()
	if d.repair.Failed() { // with no run id, so that a retry which fails alike is no news
		state.Set(repairedCondition, metav1.ConditionFalse, uncorrectedReason, controller.Clip("cannot apply revision "+last.Revision+" again: "+last.Message))
		return nil
	}
	applied, _, err := controller.Payload(ctx, d.repair, stages.AppliedSlot)
	var written []string
	for _, done := range applied.Writes() {
		written = append(written, done.Object+" "+done.Action)
	}
	switch {
	case len(written) > 0:
		message := fmt.Sprintf("run %s applied revision %s again: %s", last.Run, last.Revision, d.repair.Redact(ctx, strings.Join(written, ", ")))
		state.Set(repairedCondition, metav1.ConditionTrue, correctedReason, controller.Clip(message))
	case conditions.IsFalse(d.object, repairedCondition):
		state.Delete(repairedCondition)
	}
	return err
}

// EmitRepair emits an Event if the status has news of a repair since before.
func EmitRepair(events controller.EventRecorder, before, now controller.Object) {
	switch repaired := conditions.Get(now, repairedCondition); {
	case repaired == nil || repaired.Message == conditions.GetMessage(before, repairedCondition):
	case repaired.Status == metav1.ConditionTrue:
		events.Normal(repaired.Reason, repaired.Message)
	default:
		events.Warning(repaired.Reason, repaired.Message)
	}
}

// act carries out the part of a decision that is about repairs. It returns when to try again, or 0.
func (d *Drift) act(ctx context.Context, next decision.Decision, seen decision.Observation) time.Duration {
	isBackToNormal := next.Action == decision.Idle && seen.Run.Applied
	if isBackToNormal || next.Action == decision.Admit || next.Action == decision.SkipApply {
		controller.ConditionsOf(d.object).Delete(repairedCondition)
	}
	if seen.Repair == nil {
		return 0
	}
	err := d.markRepair(ctx)
	if err == nil && next.Repair != "" {
		err = d.startRepair(ctx, next.Repair)
	}
	if err != nil {
		return logFailedRepair(ctx, err)
	}
	return 0
}

// logFailedRepair returns when to try again. The reconcile must go on, or the status would not get the failure that the repair is for.
func logFailedRepair(ctx context.Context, err error) time.Duration {
	log.FromContext(ctx).Error(err, "cannot start a repair")
	return startRetry
}
