package cluster

import (
	"context"
	"slices"

	"github.com/sluice-gitops/sluice/internal/engine"
	"github.com/sluice-gitops/sluice/internal/stages"
	"github.com/sluice-gitops/sluice/internal/store"
)

// rendering returns the event that brought r's render to the gate, if it got there.
func (r *run) rendering() (store.Entry, bool) {
	i := slices.IndexFunc(r.Run, func(entry store.Entry) bool { return entry.Next == string(engine.Gate) })
	if i < 0 {
		return store.Entry{}, false
	}
	return r.Run[i], true
}

// reuseRender has plan take the last run's render over, if the new revision changes nothing that it read.
func (p *pass) reuseRender(ctx context.Context, plan engine.Plan) (engine.Plan, error) {
	rendered, found := p.run.rendering()
	if _, trusted := p.baseline(); !found || !trusted || p.run.rollback() != "" || !slices.Contains(plan.Route, stages.Build) {
		return plan, nil
	}
	reuse, reusable, err := p.engine.Reuse(ctx, rendered, plan.Inputs)
	if err != nil || !reusable || credentialsSlot.Digest(reuse) != credentialsSlot.Digest(p.engine.Payloads(rendered)) {
		return plan, err
	}
	plan.Inputs, plan.Reuses, plan.Route = reuse, rendered.Run, plan.Route[slices.Index(plan.Route, engine.Gate):]
	return plan, nil
}
