package retention

import (
	"context"
	"slices"

	"github.com/fluxcd/pkg/ssa"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/store"
)

// quietRuns is how many of an object's quiet runs are kept.
const quietRuns = 3

// pins is the runs that stay, whatever their age and number.
type pins map[*run]bool

// pin finds those among an object's whole runs that the present rests on.
func (k *Keeper) pin(ctx context.Context, runs []*run) (pins, error) {
	pinned := pins{}
	for _, matters := range []func(*run) bool{
		func(*run) bool { return true },
		func(r *run) bool { return r.ended && r.outcome != store.Superseded }, // the status names it
		func(r *run) bool { return r.fetched },
		func(r *run) bool { return r.rendered }, // children read it
		func(r *run) bool { return r.applied },
	} {
		pinned.newest(runs, matters)
		// A quiet run only repeats one that says why.
		pinned.newest(runs, func(r *run) bool { return matters(r) && !r.quiet })
	}
	return pinned, k.pinHalfApplied(ctx, runs, pinned)
}

func (p pins) newest(runs []*run, matches func(*run) bool) {
	for _, r := range slices.Backward(runs) {
		if matches(r) {
			p[r] = true
			return
		}
	}
}

// pinHalfApplied keeps, of the applies that failed since the last that passed,
// the newest that wrote each object. So an apply that fails forever pins no
// more runs than it has objects.
func (k *Keeper) pinHalfApplied(ctx context.Context, runs []*run, pinned pins) error {
	written := map[string]bool{}
	for _, r := range slices.Backward(runs) {
		if r.applied {
			break
		}
		if err := k.readWrites(ctx, r); store.Lost(err) {
			pinned[r] = true
		} else if err != nil {
			return err
		}
		for _, object := range r.wrote {
			if !written[object] {
				written[object], pinned[r] = true, true
			}
		}
	}
	return nil
}

func (k *Keeper) readWrites(ctx context.Context, r *run) error {
	if r.attempt == "" {
		return nil
	}
	payloads := k.Engine.NewPayloads()
	stages.AppliedSlot.Refer(payloads, r.attempt)
	applied, err := stages.AppliedSlot.Get(ctx, payloads)
	if err != nil {
		return err
	}
	for _, done := range applied.Actions {
		if action := ssa.Action(done.Action); action != ssa.UnchangedAction && action != ssa.SkippedAction {
			r.wrote = append(r.wrote, done.Object)
		}
	}
	r.attempt = ""
	return nil
}
