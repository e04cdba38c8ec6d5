package retention

import (
	"context"
	"slices"

	"github.com/fluxcd/pkg/ssa"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/store"
)

// quietRuns is how many of an object's quiet runs are kept.
const quietRuns = 3

// Milestones returns the stages for which retention always keeps the newest run that passed them.
// Later runs read that run's source, render or applied objects.
func Milestones() []stages.Name { return []stages.Name{stages.Fetch, stages.PostBuild, stages.Apply} }

// pins is the runs that are kept, whatever their age and number.
type pins map[*run]bool

// pin finds the runs that the object's current state depends on. None of runs may be partly dropped.
func (k *Keeper) pin(ctx context.Context, runs []*run) (pins, error) {
	pinned := pins{}
	conditions := []func(*run) bool{
		func(*run) bool { return true },
		func(r *run) bool { return r.ended && !r.superseded }, // the status names this run
	}
	for _, milestone := range Milestones() {
		conditions = append(conditions, func(r *run) bool { return r.hasPassed(milestone) })
	}
	for _, matches := range conditions {
		pinned.newest(runs, matches)
		// A quiet run only repeats an earlier run, which records the cause.
		pinned.newest(runs, func(r *run) bool { return matches(r) && !r.quiet })
	}
	pinned.quietRollbackTarget(runs)
	return pinned, k.pinFailedApplies(ctx, runs, pinned)
}

// quietRollbackTarget pins a quiet run that the last apply has rolled back to. [Keeper.pinNeeded] covers only the runs before a cut.
func (p pins) quietRollbackTarget(runs []*run) {
	for _, last := range slices.Backward(runs) {
		if last.rollsBackTo != "" {
			p.newest(runs, func(r *run) bool { return r.id == last.rollsBackTo && r.quiet })
		}
		if last.hasPassed(stages.Apply) {
			return
		}
	}
}

// pinNeeded pins the runs that a rollback or a rollout relies on, and returns their ids.
func (k *Keeper) pinNeeded(ctx context.Context, runs []*run, object bus.Key, checkpoint store.Checkpoint, pinned pins) (ids []string, err error) {
	if k.Needed != nil {
		ids, err = k.Needed(ctx, object)
	} else {
		for _, kept := range checkpoint.Kept {
			if kept.Needed {
				ids = append(ids, kept.Run)
			}
		}
	}
	for _, r := range runs {
		isNeeded := slices.Contains(ids, r.id) || slices.Contains(k.Keep[object], r.id)
		if isNeeded && !r.quiet {
			pinned[r] = true
		}
	}
	return ids, err
}

func (p pins) newest(runs []*run, matches func(*run) bool) {
	for _, r := range slices.Backward(runs) {
		if matches(r) {
			p[r] = true
			return
		}
	}
}

// pinFailedApplies looks at the applies that failed since the last successful apply. For each object,
// it pins the newest that wrote the object. So an apply that always fails pins at most one run per object.
func (k *Keeper) pinFailedApplies(ctx context.Context, runs []*run, pinned pins) error {
	written := map[string]bool{}
	for _, r := range slices.Backward(runs) {
		if r.hasPassed(stages.Apply) {
			break
		}
		if r.failedApply == nil {
			continue
		}
		if err := k.loadWrites(ctx, r.failedApply); store.Lost(err) {
			pinned[r] = true
		} else if err != nil {
			return err
		}
		for _, object := range r.failedApply.wrote {
			if !written[object] {
				written[object] = true
				pinned[r] = true
			}
		}
	}
	return nil
}

// loadWrites fills apply.wrote, once.
func (k *Keeper) loadWrites(ctx context.Context, apply *failedApply) error {
	if apply.digest == "" {
		return nil
	}
	payloads := k.Engine.NewPayloads()
	stages.AppliedSlot.Refer(payloads, apply.digest)
	applied, err := stages.AppliedSlot.Get(ctx, payloads)
	if err != nil {
		return err
	}
	for _, done := range applied.Actions {
		if action := ssa.Action(done.Action); action != ssa.UnchangedAction && action != ssa.SkippedAction {
			apply.wrote = append(apply.wrote, done.Object)
		}
	}
	apply.digest = ""
	return nil
}
