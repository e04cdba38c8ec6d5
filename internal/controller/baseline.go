package controller

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/fluxcd/pkg/ssa"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
	"github.com/sluice-gitops/sluice/store"
)

// baseline is the last apply of a Kustomization, from which on the watch has
// seen each change to its objects. It is only a shortcut, and is kept in memory:
// after a restart, the first run renders and compares everything.
type baseline struct {
	applied store.Entry
	// checked is when a run last began that sent every object to a dry run.
	checked time.Time
}

type baselines struct {
	mutex sync.Mutex
	of    map[types.NamespacedName]baseline
}

func (b *baselines) get(name types.NamespacedName) baseline {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	return b.of[name]
}

func (b *baselines) set(name types.NamespacedName, to baseline) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if b.of[name] = to; to.checked.IsZero() {
		delete(b.of, name)
	}
}

// noteBaseline follows the fold of a run that has applied.
func (p *pass) noteBaseline(ctx context.Context) error {
	name := client.ObjectKeyFromObject(p.object)
	applied, _ := p.run.Stage(string(stages.Apply))
	known := p.baselines.get(name)
	if applied.Outcome != store.Succeeded || applied.Run == known.applied.Run {
		return nil
	}
	clearance, _, err := payload(ctx, p.run, stages.ClearanceSlot)
	if known.applied = applied; !p.run.wasUpheld() && len(clearance.Unchanged) == 0 && applied.Time.After(p.began) {
		known.checked = p.run.First().Time
	}
	if err == nil {
		p.baselines.set(name, known)
	}
	return err
}

// baseline returns one only if no later run has been admitted, and no full pass is due.
func (p *pass) baseline() (_ baseline, trusted bool) {
	known := p.baselines.get(client.ObjectKeyFromObject(p.object))
	return known, known.applied.Run == p.object.Status.AdmittedRun && time.Since(known.checked) < p.object.Spec.Interval.Duration
}

// untilFullPass keeps a stream of commits from putting off the pass at the interval. It is 0 if there is no baseline.
func (p *pass) untilFullPass() (wait time.Duration, due bool) {
	known := p.baselines.get(client.ObjectKeyFromObject(p.object))
	if known.applied.Run != p.run.id() || known.checked.Equal(p.run.First().Time) {
		return 0, false
	}
	wait = time.Until(known.checked.Add(p.object.Spec.Interval.Duration))
	return max(wait, 0), wait <= 0
}

// unchanged returns the inventory ids of the objects that the run at the gate renders
// as the baseline applied them, and that nobody has touched since.
func (p *pass) unchanged(ctx context.Context, objects kubeobj.Objects) (ids []string, err error) {
	known, trusted := p.baseline()
	before := &run{Run: store.Run{known.applied}, engine: p.engine}
	then, now := p.engine.Payloads(known.applied), p.engine.Payloads(p.run.Last())
	if reason := trigger(p.run.First().Reason); !trusted || reason != onRevision && reason != onVariables ||
		stages.OwnerSlot.Digest(then) != stages.OwnerSlot.Digest(now) || credentialsSlot.Digest(then) != credentialsSlot.Digest(now) {
		return nil, nil
	}
	applied, _, appliedErr := payload(ctx, before, stages.AppliedSlot)
	earlier, earlierErr := objects, error(nil)
	if stages.ObjectsSlot.Digest(then) != stages.ObjectsSlot.Digest(now) {
		earlier, _, earlierErr = payload(ctx, before, stages.ObjectsSlot)
	}
	held, was := map[string]bool{}, map[string]map[string]any{}
	for _, done := range applied.Actions {
		held[done.Object] = slices.Contains([]ssa.Action{ssa.CreatedAction, ssa.ConfiguredAction, ssa.UnchangedAction}, ssa.Action(done.Action))
	}
	for i, entry := range earlier.Inventory() {
		was[entry.ID] = earlier[i].Object
	}
	untouched := p.drift.Untouched(client.ObjectKeyFromObject(p.object), known.checked, known.applied.Time)
	for i, entry := range objects.Inventory() {
		if untouched[entry] && held[kubeobj.NameOf(objects[i])] && reflect.DeepEqual(was[entry.ID], objects[i].Object) {
			ids = append(ids, entry.ID)
		}
	}
	return ids, errors.Join(appliedErr, earlierErr)
}
