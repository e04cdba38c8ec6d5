package controller

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/engine"
	"github.com/sluice-gitops/sluice/internal/controller/drift"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
	"github.com/sluice-gitops/sluice/stages/kit/redact"
)

// These keep a cluster that does not answer from holding up the other Kustomizations.
const (
	confirmTimeout = 5 * time.Second
	confirmRetry   = time.Minute
)

// driftSource wakes a Kustomization whose objects may have drifted, or whose cluster has answered. Sources start before any reconcile.
func (c *kustomizations) driftSource() source.Source {
	return source.Func(func(ctx context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
		wake := func(name types.NamespacedName) { queue.Add(reconcile.Request{NamespacedName: name}) }
		c.began, c.baselines.of = time.Now(), map[types.NamespacedName]baseline{}
		c.drift, c.prober = drift.New(ctx, wake), &prober{ctx: ctx, wake: wake, answers: map[types.NamespacedName]*answer{}}
		return nil
	})
}

// hasWritten reports whether the run has made the cluster what it should be.
func (r *run) hasWritten() bool {
	return r.passed(stages.Apply) && !r.waitsFor(stages.LivePlan) && !r.writes() && !r.owner.Deleting
}

// repairDrift watches what the run has written, and starts another if that has
// changed. While a fight's pause lasts, it returns how long that is.
func (p *pass) repairDrift(ctx context.Context, plan engine.Plan) (started bool, wait time.Duration, err error) {
	if !p.run.hasWritten() || p.object.Spec.HasAgent() {
		return false, 0, nil
	}
	drifts, variables, err := p.findDrift(ctx)
	if err != nil {
		log.FromContext(ctx).Error(errors.New(variables.Redact(err.Error())), "cannot look for drift")
		wait = confirmRetry
	}
	if len(drifts) == 0 {
		return false, wait, nil
	}
	name := client.ObjectKeyFromObject(p.object)
	if pause := p.drift.Pause(name, drifts); pause > 0 {
		return false, pause, nil
	}
	sentences := make([]string, len(drifts))
	for i, found := range drifts {
		sentences[i] = found.String()
	}
	plan.Message = variables.Redact(strings.Join(sentences, "; "))
	if err := drift.Slot.Put(ctx, plan.Inputs, drifts); err != nil {
		return false, 0, err
	}
	if wait, err = p.start(ctx, plan, onDrift); err == nil {
		p.drift.Repairing(name, drifts)
	}
	return true, wait, err
}

func (p *pass) findDrift(ctx context.Context) (_ []drift.Drift, variables redact.Redactor, err error) {
	name := client.ObjectKeyFromObject(p.object)
	cluster, err := p.options.Targets.For(ctx, p.object.Namespace, &p.object.Spec)
	if err != nil {
		return nil, variables, err
	}
	scope := drift.Scope{
		Cluster: drift.Cluster{Identity: cluster.Identity, Config: cluster.Config, Mapper: cluster.Client.RESTMapper(), Everywhere: cluster.Privileged()},
		Patched: p.object.Status.LivePatched,
		Since:   p.run.First().Time,
	}
	if inventory := p.object.Status.Inventory; inventory != nil {
		scope.Rendered = inventory.Entries
	}
	if p.drift.Watch(name, scope); !p.drift.Suspects(name) {
		return nil, variables, nil
	}

	desired := drift.Desired{OwnerName: p.object.Spec.OwnerName(p.object.Name), Ignore: p.object.Spec.Ignore}
	var errs [3]error
	desired.Objects, _, errs[0] = payload(ctx, p.run, stages.ObjectsSlot)
	desired.Claims, _, errs[1] = payload(ctx, p.run, stages.ClaimsSlot)
	variables, errs[2] = stages.ReadSecrets(ctx, p.engine.Payloads(p.run.Last()))
	if err := errors.Join(errs[:]...); err != nil {
		return nil, variables, err
	}
	applied, _, err := payload(ctx, p.run, stages.AppliedSlot)
	if err != nil {
		return nil, variables, err
	}
	desired.Objects = slices.DeleteFunc(desired.Objects, func(object *unstructured.Unstructured) bool {
		return slices.Contains(applied.Replaced, kubeobj.NameOf(object)) // rendered, and never applied
	})
	bounded, cancel := context.WithTimeout(ctx, confirmTimeout)
	defer cancel()
	drifts, err := p.drift.Confirm(bounded, name, cluster.Client, desired)
	return drifts, variables, err
}

// fightWarnings names the objects that another writer keeps changing back.
func (p *pass) fightWarnings(ctx context.Context) (warnings []api.Warning, err error) {
	for _, fight := range p.drift.Fights(client.ObjectKeyFromObject(p.object)) {
		warnings = append(warnings, api.Warning{
			Code:    string(stages.DriftFight),
			Message: clip("another writer keeps undoing repairs, which now come at growing pauses: " + p.run.redact(ctx, fight.String())),
			Fix:     "leave the field to that writer: take it out of Git, or list it in spec.ignore",
		})
	}
	return warnings, nil
}
