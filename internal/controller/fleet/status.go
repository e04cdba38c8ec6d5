package fleet

import (
	"context"
	"strings"

	eventv1 "github.com/fluxcd/pkg/apis/event/v1beta1"
	"github.com/fluxcd/pkg/apis/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice-gitops/sluice/api"
	fleetv1 "github.com/sluice-gitops/sluice/api/fleet"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/policies"
)

func (c *Controller) newStatus(f *fleetv1.Fleet) *controller.Status[*fleetv1.Fleet] {
	return controller.NewStatus(c.env, f, func(_ context.Context, before *fleetv1.Fleet) error {
		emitEvents(c.env, before, f)
		return nil
	})
}

func markPhase(f *fleetv1.Fleet, next step) {
	message := next.Message
	behind := next.behind
	state := controller.ConditionsOf(f)
	reason := string(f.Status.Phase)
	f.Status.ObservedGeneration = f.Generation
	if behind != nil {
		message += "; " + behind.Message
	}
	isHeld := f.Status.Change.IsHeld()
	switch {
	case next.failure != nil:
		message = strings.TrimSuffix(controller.Clip(next.failure.Message)+"; "+message, "; ")
	case isHeld && next.isPending && f.Status.Phase == fleetv1.Halted: // the halt is what needs a person first
		message += "; a newer change " + api.ChangeHeldPhrase + " " + f.Status.Change.Holds[0].Policy
	case isHeld && next.isPending:
		message = strings.TrimSuffix(policies.HeldMessage(f.Status.Change, refOf(f))+"; meanwhile "+message, "; meanwhile ")
	}
	switch phase := f.Status.Phase; {
	case phase == fleetv1.Halted || phase == fleetv1.RolledBack:
		state.MarkStalled(reason, message)
	case behind != nil:
		state.MarkFailed(fleetv1.FetchFailedReason, message)
	case next.failure != nil:
		state.MarkFailed(next.failure.Reason, message)
	case isHeld && phase != fleetv1.Paused && phase != fleetv1.AwaitingApproval:
		state.MarkChangeHeld(message)
	case phase == fleetv1.Complete:
		state.MarkReady(reason, message)
	default:
		if next.awaitsFleet && phase == fleetv1.Progressing {
			reason = meta.DependencyNotReadyReason
		}
		state.MarkProgressing(message, message)
		state.Set(meta.ReadyCondition, metav1.ConditionUnknown, reason, message)
	}
}

// emitEvents emits the Events for what the status has gained since before.
func emitEvents(env *controller.Env, before, f *fleetv1.Fleet) {
	events := env.EventsFor(f, fleetv1.Group).WithMetadata(map[string]string{eventv1.MetaRevisionKey: f.Status.Rollout.Revision})
	ready := controller.Ready(f)
	if code := f.Status.RemovalCode; code != "" && code != before.Status.RemovalCode {
		events.Warning(api.DeletionsHeldCondition, ready.Message)
	}
	moved := controller.Ready(before).Reason != ready.Reason || before.Status.Wave != f.Status.Wave || before.Status.Rollout.ID != f.Status.Rollout.ID
	policies.EmitHeld(events, before.Status.Change, f.Status.Change, refOf(f))
	switch {
	case !moved, ready.Reason == api.ChangeHeldReason:
	case ready.Status == metav1.ConditionFalse && ready.Reason != meta.ArtifactFailedReason:
		events.Warning(ready.Reason, ready.Message)
	default:
		events.Normal(ready.Reason, ready.Message)
	}
}
