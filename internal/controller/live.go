package controller

import (
	"context"
	"errors"
	"slices"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/engine"
	"github.com/sluice-gitops/sluice/stages"
)

// addLiveStages routes a run through the live stages if it has live patches, or
// has some to take back. It hands on the last run's claims, whatever became of that run.
func (p *pass) addLiveStages(ctx context.Context, plan *engine.Plan) error {
	if p.run.owner.UID == p.object.UID {
		claims, _, err := payload(ctx, p.run, stages.ClaimsSlot)
		if err != nil {
			return err
		}
		if len(claims) > 0 {
			stages.ClaimsSlot.Refer(plan.Inputs, stages.ClaimsSlot.Digest(p.engine.Payloads(p.run.Last())))
		}
	}
	spec, err := stages.SpecSlot.Get(ctx, plan.Inputs) // a rollback's is not the object's, and a deletion has none
	if err != nil && !errors.Is(err, stages.ErrEmptySlot) {
		return err
	}
	patches := slices.ContainsFunc(spec.Kustomization.Patches, func(patch api.Patch) bool { return patch.Live })
	if patches || len(p.object.Status.LivePatched) > 0 || stages.ClaimsSlot.Digest(plan.Inputs) != "" {
		plan.Route = slices.Insert(plan.Route, slices.Index(plan.Route, stages.Apply)+1, stages.LivePlan, stages.LiveWrite)
	}
	return nil
}

// foldClaims lists the patched objects in the status, where they outlast the log.
func (p *pass) foldClaims(ctx context.Context) error {
	claims, found, err := payload(ctx, p.run, stages.ClaimsSlot)
	if !found || !p.run.passed(stages.LivePlan) {
		return err
	}
	p.object.Status.LivePatched = nil
	for _, claim := range claims {
		p.object.Status.LivePatched = append(p.object.Status.LivePatched, claim.Object)
	}
	return nil
}
