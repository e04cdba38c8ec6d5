package controller

import (
	"context"
	"slices"

	"github.com/sluice-gitops/sluice/engine"
	"github.com/sluice-gitops/sluice/stages"
)

// onPlugins is [onSpec] where the object's own spec is as it was.
const onPlugins trigger = "PluginsChanged"

// creditPlugins says so if a run starts after r because the plug-ins have changed.
func (r *run) creditPlugins(ctx context.Context, owner stages.Owner, plan *engine.Plan) error {
	if trigger(plan.Reason) != onSpec || r.owner.Generation != owner.Generation || owner.Deleting {
		return nil
	}
	then, _, err := payload(ctx, r, stages.SpecSlot)
	if err != nil {
		return err
	}
	now, err := stages.SpecSlot.Get(ctx, plan.Inputs)
	if err == nil && !slices.EqualFunc(then.Plugins, now.Plugins, func(a, b stages.Plugin) bool { return a.Name == b.Name && a.Digest == b.Digest }) {
		plan.Reason, plan.Message = string(onPlugins), "the configuration of the plug-ins changed"
	}
	return err
}
