package kustomization

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/decision"
	"github.com/sluice-gitops/sluice/internal/controller/drift"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

// These keep a cluster that does not answer from holding up the other Kustomizations.
const (
	confirmTimeout = 5 * time.Second
	confirmRetry   = time.Minute
)

// driftCheck is one look for drift.
type driftCheck struct {
	// cluster reads the watched objects. It is nil if they are not watched, and err may say why.
	cluster client.Reader
	err     error
	drifts  []drift.Drift
}

func (d driftCheck) describe() string {
	sentences := make([]string, len(d.drifts))
	for i, found := range d.drifts {
		sentences[i] = found.String()
	}
	return strings.Join(sentences, "; ")
}

// watchDrift watches what the run has written. The hub cannot watch a cluster that has an agent.
func (c *Controller) watchDrift(ctx context.Context, k *api.Kustomization, run *controller.Run) driftCheck {
	if k.Spec.HasAgent() {
		return driftCheck{}
	}
	cluster, err := c.env.Options.Targets.For(ctx, k.Namespace, &k.Spec)
	if err != nil {
		return driftCheck{err: err}
	}
	scope := drift.Scope{
		Cluster: drift.Cluster{Identity: cluster.Identity, Config: cluster.Config, Mapper: cluster.Client.RESTMapper(), Everywhere: cluster.Privileged()},
		Patched: k.Status.LivePatched,
		Since:   run.First().Time,
	}
	if inventory := k.Status.Inventory; inventory != nil {
		scope.Rendered = inventory.Entries
	}
	c.drift.Watch(client.ObjectKeyFromObject(k), scope)
	return driftCheck{cluster: cluster.Client}
}

// observeDrift says whether a repair is due. While another writer keeps undoing repairs, they come at growing pauses.
func (c *Controller) observeDrift(ctx context.Context, k *api.Kustomization, run *controller.Run, check driftCheck) (driftCheck, *decision.Followup) {
	name := client.ObjectKeyFromObject(k)
	if check.cluster != nil && c.drift.HasSuspects(name) {
		check.drifts, check.err = c.confirmDrift(ctx, k, run, check.cluster)
	}
	next := &decision.Followup{}
	if check.err != nil {
		log.FromContext(ctx).Error(errors.New(run.Redact(ctx, check.err.Error())), "cannot look for drift")
		next.After = confirmRetry
	}
	if len(check.drifts) > 0 {
		next.After = c.drift.Pause(name, check.drifts)
		if next.After == 0 {
			next.Trigger = decision.Drift
		}
	}
	return check, next
}

func (c *Controller) confirmDrift(ctx context.Context, k *api.Kustomization, run *controller.Run, cluster client.Reader) ([]drift.Drift, error) {
	objects, _, objectsErr := controller.Payload(ctx, run, stages.ObjectsSlot)
	claims, _, claimsErr := controller.Payload(ctx, run, stages.ClaimsSlot)
	applied, _, appliedErr := controller.Payload(ctx, run, stages.AppliedSlot)
	if err := errors.Join(objectsErr, claimsErr, appliedErr); err != nil {
		return nil, err
	}
	objects = slices.DeleteFunc(objects, func(object *unstructured.Unstructured) bool {
		return slices.Contains(applied.Replaced, kubeobj.NameOf(object)) // rendered, and never applied
	})
	ctx, cancel := context.WithTimeout(ctx, confirmTimeout)
	defer cancel()
	desired := drift.Desired{OwnerName: k.Spec.OwnerName(k.Name), Objects: objects, Claims: claims, Ignore: k.Spec.Ignore}
	return c.drift.Confirm(ctx, client.ObjectKeyFromObject(k), cluster, desired)
}
