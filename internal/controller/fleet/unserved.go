package fleet

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleetv1 "github.com/sluice-gitops/sluice/api/fleet"
	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/decision"
	"github.com/sluice-gitops/sluice/store"
)

// awaitRuns leaves the status alone while the Fleet's own runs are under way, unless one lacks a worker.
// It returns when to look again.
func (c *Controller) awaitRuns(ctx context.Context, f *fleetv1.Fleet) (wait time.Duration, _ error) {
	if controller.Ready(f).Status == metav1.ConditionFalse {
		return 0, nil // a halted rollout matters more
	}
	chains, err := c.env.Engine.Bus.Count(ctx, bus.Key{Kind: fleetv1.Kind, Namespace: f.Namespace, Name: f.Name}, store.Start)
	if err != nil {
		return 0, err
	}
	status := c.newStatus(f)
	for _, key := range slices.SortedFunc(maps.Keys(chains), func(a, b bus.Key) int { return strings.Compare(a.Cluster, b.Cluster) }) {
		head, err := c.env.Engine.Log.Head(ctx, key)
		if err != nil {
			return 0, err
		}
		if head.Sequence == 0 || head.Ended() {
			continue
		}
		wait = decision.Sooner(wait, c.env.MarkUnserved(ctx, f, c.env.RunOf(head)))
		if controller.Ready(f).Reason == controller.NoWorkerReason {
			break
		}
	}
	return wait, status.Save(ctx)
}
