package kustomization

import (
	"context"
	"time"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/stages/kit/target"
)

// lookTimeout keeps a cluster that does not answer from holding up the other Kustomizations.
const lookTimeout = 5 * time.Second

// stillTerminating returns the pruned objects of the status that have not gone yet. Behind an agent, the next apply finds that out.
func (c *Controller) stillTerminating(ctx context.Context, k *api.Kustomization) []kustomizev1.ResourceRef {
	if len(k.Status.Terminating) == 0 || k.Spec.HasAgent() {
		return k.Status.Terminating
	}
	ctx, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	cluster, err := c.env.TargetOf(ctx, k.Namespace, &k.Spec)
	if err != nil {
		return k.Status.Terminating
	}
	return target.StillTerminating(ctx, cluster.Client, k.Status.Terminating)
}

// terminatingPoll looks at pauses that grow from a second to a minute.
func terminatingPoll(run *controller.Run) time.Duration {
	return min(max(time.Since(run.Last().Time)/4, time.Second), time.Minute)
}
