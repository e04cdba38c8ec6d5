package controller

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/fluxcd/pkg/apis/meta"
	"github.com/fluxcd/pkg/runtime/conditions"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/sluice-gitops/sluice/internal/controller/decision"
	"github.com/sluice-gitops/sluice/stages"
)

// The reasons of a Ready condition that is Unknown since a part of Sluice is missing. Nothing is wrong with the object,
// so no rollout halts.
const (
	NoWorkerReason         = "NoWorker"
	StoreUnavailableReason = "StoreUnavailable"
)

// ShowsOutage reports whether an object's status says that NATS is down.
func ShowsOutage(object client.Object) bool {
	withStatus, ok := object.(Object)
	return ok && Ready(withStatus).Reason == StoreUnavailableReason
}

// WorkerGrace is how long a stage may lack a worker before a status says so. It is longer than a job's lease.
const WorkerGrace = 15 * time.Second

// MarkUnserved names the stage that a run waits for, if that stage has no worker. It must follow
// whatever else sets the conditions. It returns when to look again, or 0.
func (e *Env) MarkUnserved(ctx context.Context, object Object, run *Run) time.Duration {
	if run.Ended() || run.Phase() == decision.AtGate {
		return 0
	}
	if left := time.Until(run.Last().Time.Add(WorkerGrace)); left > 0 {
		return left
	}
	stage := stages.Name(run.Last().Next)
	switch served, err := e.Engine.Bus.IsServed(ctx, string(stage), WorkerGrace); {
	case err != nil:
		log.FromContext(ctx).Error(err, "cannot tell whether a stage has a worker")
	case !served:
		message := fmt.Sprintf("run %s waits for the stage %s, which has no worker: start a sluice serve with %s in --stages", run.ID(), stage, stages.Describe(stage).Role)
		ConditionsOf(object).Set(meta.ReadyCondition, metav1.ConditionUnknown, NoWorkerReason, message)
		conditions.MarkReconciling(object, meta.ProgressingReason, "%s", message)
	case Ready(object).Reason == NoWorkerReason:
		ConditionsOf(object).MarkProgressing(InProgress, "Running the stage "+string(stage))
	}
	return WorkerGrace
}

// reportUnserved logs and emits what [Env.MarkUnserved] has added to a status since before.
func (e *Env) reportUnserved(ctx context.Context, before, now Object) {
	ready := Ready(now)
	if ready.Reason != NoWorkerReason || ready.Message == Ready(before).Message {
		return
	}
	log.FromContext(ctx).Error(errors.New(ready.Message), "a run cannot go on")
	e.Options.Events.Event(now, corev1.EventTypeWarning, ready.Reason, ready.Message)
}
