package controller

import (
	"cmp"
	"context"

	"github.com/fluxcd/pkg/ssa"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/store"
)

// A quiet run repeats the one before it, ends as that did, and changes nothing.
// The next run says so, and retention can then drop it without breaking the chain.

func (r *run) failedAgain() bool {
	return trigger(r.First().Reason) == onRetry && r.endedAs(store.Failed)
}

func (r *run) succeededAgain() bool {
	return trigger(r.First().Reason) == onInterval && r.endedAs(store.Succeeded)
}

// wasQuiet is false when in doubt, which only keeps a run for longer.
func (p *pass) wasQuiet(ctx context.Context) bool {
	if !p.run.failedAgain() && !p.run.succeededAgain() {
		return false
	}
	first, last := p.engine.Payloads(p.run.First()), p.engine.Payloads(p.run.Last())
	if stages.ClaimsSlot.Digest(first) != stages.ClaimsSlot.Digest(last) {
		return false
	}
	applied, found, _ := payload(ctx, p.run, stages.AppliedSlot)
	if !found {
		return stages.AppliedSlot.Digest(last) == ""
	}
	return len(actionsOf(applied, ssa.CreatedAction, ssa.ConfiguredAction, ssa.DeletedAction)) == 0
}

// finish notes in status that r has succeeded or failed.
func (r *run) finish(status *api.RunStatus, quiet bool) {
	status.LastFinishedRun, status.ChainHead, status.LastingHead = r.id(), r.Last().Digest, r.Last().Digest
	if first := r.First(); quiet {
		status.LastingHead = cmp.Or(first.Anchor, first.Previous)
	}
}

func (f fetched) wasQuiet() bool {
	return f.failedAgain() || f.succeededAgain() && f.artifact.exists() && f.artifact.version() == f.before.Kept.version()
}
