package kustomization

import (
	"context"
	"strings"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/decision"
	"github.com/sluice-gitops/sluice/internal/controller/fleet"
	"github.com/sluice-gitops/sluice/internal/controller/rollout"
	"github.com/sluice-gitops/sluice/stages"
)

const noAnswer = "the cluster does not answer: "

func recently() time.Time { return time.Now().Add(-probePause) }

func isUnreachable(k *api.Kustomization) bool {
	return k.Spec.Member != nil && controller.Ready(k).Reason == rollout.UnreachableReason
}

// refreshProbe asks a member's cluster again, unless it has been asked for this run since a time.
func (c *Controller) refreshProbe(k *api.Kustomization, run *controller.Run, since time.Time) {
	k = k.DeepCopy()
	c.prober.refresh(client.ObjectKeyFromObject(k), run.ID(), since, func(ctx context.Context) error { return probeCluster(ctx, c.env, k) })
}

// observeCluster takes the member as the cluster has it.
func (c *Controller) observeCluster(ctx context.Context, saved *api.Kustomization, run *controller.Run, rollback bool) (*decision.Cluster, error) {
	cluster := &decision.Cluster{Answers: c.prober.last(client.ObjectKeyFromObject(saved)).answered(run.ID(), recently())}
	notApplied := run.WaitsFor(stages.Gate) && saved.Status.ObservedGeneration != saved.Generation
	if !notApplied || rollback || controller.IsDeleted(saved) {
		return cluster, nil
	}
	f, err := fleet.Of(ctx, c.env, saved)
	cluster.MissedTurn = err == nil && rollout.AwaitsCatchUp(f, saved)
	return cluster, client.IgnoreNotFound(err)
}

// markProbe shows that the last probe has failed, if it has.
func (c *Controller) markProbe(k, saved *api.Kustomization) {
	err := c.prober.last(client.ObjectKeyFromObject(k)).err
	if err == nil {
		return
	}
	message := controller.Clip(noAnswer + err.Error())
	if before := controller.Ready(saved).Message; isUnreachable(saved) && strings.HasPrefix(before, noAnswer) {
		message = before // the error's words may differ each time
	}
	controller.ConditionsOf(k).MarkFailed(rollout.UnreachableReason, message)
}

// markReturn tells the Fleet that a cluster which missed its turn answers again.
func (c *Controller) markReturn(k *api.Kustomization, run *controller.Run) {
	probe := c.prober.last(client.ObjectKeyFromObject(k))
	if run.WaitsFor(stages.Gate) && isUnreachable(k) && probe.answered(run.ID(), time.Time{}) {
		controller.ConditionsOf(k).MarkFailed(rollout.UnreachableReason, rollout.ReturnedMessage)
	}
}

// monitorCluster follows a member's run past the gate. It tells a cluster that has gone away from
// one that is slow or failing, which would hold up or halt the Fleet. It returns when to look again.
func (c *Controller) monitorCluster(k, saved *api.Kustomization, run *controller.Run) time.Duration {
	c.markReturn(k, run)
	if k.Spec.Member == nil || k.Spec.Suspend || !run.Passed(stages.Gate) || run.Owner.Generation != k.Generation {
		return 0
	}
	lastEvent := run.Last().Time
	since := recently()
	switch {
	case !run.Ended():
		if lastEvent.After(since) {
			return probePause
		}
	case !run.Failed():
		return 0
	case !isUnreachable(saved):
		// The failure counts only once the cluster has answered after it.
		if c.prober.last(client.ObjectKeyFromObject(k)).answered(run.ID(), lastEvent) {
			return 0
		}
		controller.ConditionsOf(k).MarkProgressing(controller.InProgress, "Checking that the cluster answers")
		since = lastEvent
	}
	c.refreshProbe(k, run, since)
	c.markProbe(k, saved)
	return probePause
}
