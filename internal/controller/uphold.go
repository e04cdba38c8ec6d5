package controller

import (
	"context"
	"slices"

	"github.com/fluxcd/pkg/ssa"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
	"github.com/sluice-gitops/sluice/stages/kit/phrase"
)

// A run that has taken the last render over, and finds every object untouched,
// has nothing to write. One event then stands for its gate and its apply. It needs
// no admission, so it costs the API server one write of the status.

// wasUpheld reports whether r got past apply in that way.
func (r *run) wasUpheld() bool {
	_, gated := r.Stage(string(stages.Gate))
	return !gated && r.passed(stages.Apply)
}

func (p *pass) mayUphold(objects kubeobj.Objects, clearance stages.Clearance) bool {
	status, first := p.object.Status, p.run.First()
	return first.Reuses != "" && first.Reuses == status.AdmittedRun && status.Deletions == nil && len(clearance.Rivals) == 0 &&
		len(clearance.Unchanged) == len(objects) && len(inventoryOf(p.object)) == len(objects) && !slices.Contains(first.Route, string(stages.LivePlan))
}

func (p *pass) uphold(ctx context.Context, objects kubeobj.Objects) error {
	applied := stages.Applied{Inventory: p.object.Status.Inventory.Entries}
	for _, name := range kubeobj.InventoryNames(applied.Inventory) {
		applied.Actions = append(applied.Actions, stages.ObjectAction{Object: name, Action: ssa.UnchangedAction.String()})
	}
	payloads := p.engine.NewPayloads()
	if err := stages.AppliedSlot.Put(ctx, payloads, applied); err != nil {
		return err
	}
	return p.run.passThrough(ctx, stages.Apply, payloads, phrase.Count(len(objects), "object", "objects")+" unchanged, by the watch")
}
