package kustomization

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/fluxcd/pkg/ssa"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/decision"
	"github.com/sluice-gitops/sluice/internal/controller/rollout"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
	"github.com/sluice-gitops/sluice/store"
)

// baseline is the last apply of a Kustomization, since which the drift watch has seen each
// change to its objects. After a restart there is none, so the first run renders and compares everything.
type baseline struct {
	applied store.Entry
	// checked is the start of the last run that sent every object to a dry run.
	checked time.Time
	// rendered is the start of the last run that made its own render.
	rendered time.Time
}

// maxRenderAge bounds how long damage to a render's payloads can last if nothing reads them.
const maxRenderAge = 24 * time.Hour

// needsRender reports whether a run at the interval must render, which stores any payload again that is missing or damaged.
func (b baseline) needsRender(lastLoss, now time.Time) bool {
	return lastLoss.After(b.rendered) || now.Sub(b.rendered) > maxRenderAge
}

// isTrusted reports whether no later run has been admitted, and no full check is due.
func (b baseline) isTrusted(k *api.Kustomization, now time.Time) bool {
	return b.applied.Run == k.Status.AdmittedRun && now.Sub(b.checked) < k.Spec.Interval.Duration
}

// nextFullCheck keeps a stream of commits from putting off the run at the interval.
func (b baseline) nextFullCheck(run *controller.Run, interval time.Duration, now time.Time) decision.Followup {
	if b.applied.Run != run.ID() || b.checked.Equal(run.First().Time) {
		return decision.Followup{}
	}
	if left := b.checked.Add(interval).Sub(now); left > 0 {
		return decision.Followup{After: left}
	}
	return decision.Followup{Trigger: decision.Interval}
}

type baselines struct {
	// since is when this process began to watch.
	since time.Time

	mutex  sync.Mutex
	byName map[client.ObjectKey]baseline
}

func newBaselines(since time.Time) *baselines {
	return &baselines{since: since, byName: map[client.ObjectKey]baseline{}}
}

func (b *baselines) get(name client.ObjectKey) baseline {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	return b.byName[name]
}

// set keeps nothing of a baseline that has had no full check.
func (b *baselines) set(name client.ObjectKey, to baseline) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if to.checked.IsZero() {
		delete(b.byName, name)
	} else {
		b.byName[name] = to
	}
}

// advance makes the run's apply the baseline, if it has succeeded.
func (b *baselines) advance(ctx context.Context, name client.ObjectKey, run *controller.Run) error {
	applied, _ := run.Events.Stage(string(stages.Apply))
	known := b.get(name)
	if applied.Outcome != store.Succeeded || applied.Run == known.applied.Run {
		return nil
	}
	clearance, _, err := controller.Payload(ctx, run, stages.ClearanceSlot)
	if err != nil {
		return err
	}
	known.applied = applied
	if run.First().Reuses == "" {
		known.rendered = run.First().Time
	}
	if !skippedApply(run) && len(clearance.Unchanged) == 0 && applied.Time.After(b.since) {
		known.checked = run.First().Time
	}
	b.set(name, known)
	return nil
}

// unchangedObjects returns the inventory ids of the objects that the run at the gate
// renders as the baseline applied them, and that nobody has touched since.
func (c *Controller) unchangedObjects(ctx context.Context, k *api.Kustomization, run *controller.Run, objects kubeobj.Objects) (ids []string, err error) {
	name := client.ObjectKeyFromObject(k)
	known := c.baselines.get(name)
	before := c.env.RunOf(known.applied)
	if !known.isTrusted(k, time.Now()) {
		return nil, nil
	}
	if alike, err := appliesAlike(ctx, before, run); !alike {
		return nil, err
	}
	applied, _, err := controller.Payload(ctx, before, stages.AppliedSlot)
	earlier := objects
	if err == nil && !stages.ObjectsSlot.Equal(before.Payloads(), run.Payloads()) {
		earlier, _, err = controller.Payload(ctx, before, stages.ObjectsSlot)
	}
	if err != nil {
		return nil, err
	}
	written := map[string]bool{}
	for _, done := range applied.Actions {
		written[done.Object] = slices.Contains([]ssa.Action{ssa.CreatedAction, ssa.ConfiguredAction, ssa.UnchangedAction}, ssa.Action(done.Action))
	}
	earlierByID := map[string]map[string]any{}
	for i, entry := range earlier.Inventory() {
		earlierByID[entry.ID] = earlier[i].Object
	}
	untouched := c.drift.Untouched(name, known.checked, known.applied.Time)
	for i, entry := range objects.Inventory() {
		if untouched[entry] && written[kubeobj.NameOf(objects[i])] && reflect.DeepEqual(earlierByID[entry.ID], objects[i].Object) {
			ids = append(ids, entry.ID)
		}
	}
	return ids, nil
}

// appliesAlike reports whether a run differs from an earlier one only in its files and variables.
func appliesAlike(ctx context.Context, before, run *controller.Run) (bool, error) {
	if !stages.CredentialsSlot.Equal(before.Payloads(), run.Payloads()) {
		return false, nil
	}
	switch run.Trigger() {
	case decision.SourceChanged, decision.VariablesChanged:
		return stages.OwnerSlot.Equal(before.Payloads(), run.Payloads()), nil
	case decision.SpecChanged: // a member gets its files and variables through its spec
		owner, _, ownerErr := controller.Payload(ctx, before, stages.OwnerSlot)
		then, _, thenErr := controller.Payload(ctx, before, stages.SpecSlot)
		now, _, nowErr := controller.Payload(ctx, run, stages.SpecSlot)
		if err := errors.Join(ownerErr, thenErr, nowErr); err != nil {
			return false, err
		}
		owner.Generation = run.Owner.Generation
		return owner == run.Owner && rollout.OnlyMoves(then.Kustomization, now.Kustomization), nil
	}
	return false, nil
}
