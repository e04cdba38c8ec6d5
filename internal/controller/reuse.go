package controller

import (
	"context"
	"slices"

	"github.com/sluice-gitops/sluice/engine"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/store"
)

// rendering returns the event that brought r's render to the gate, if it got there.
func (r *run) rendering() (store.Entry, bool) {
	i := slices.IndexFunc(r.Run, func(entry store.Entry) bool { return entry.Next == string(stages.Gate) })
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
	plan, _, err := p.engine.ReuseIfUnaffected(ctx, plan, rendered)
	return plan, err
}
