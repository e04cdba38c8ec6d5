package retention

import (
	"context"
	"strings"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/engine"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/store"
)

// RollbackTargets reads the whole log, for a keeper that has no cluster to ask. For each object, it returns the runs that the
// controllers list in status.healthyRenders, and the target of a rollback that the object's newest run holds.
func RollbackTargets(ctx context.Context, runs *engine.Engine) (map[bus.Key][]string, error) {
	extent, err := runs.Bus.Extent(ctx)
	if err != nil {
		return nil, err
	}
	starts := map[bus.Key]store.Entry{}
	healthy := map[bus.Key]api.HealthyRenders{}
	for entry, err := range runs.Log.Events(ctx, bus.Key{}, 1) {
		if err != nil {
			return nil, err
		}
		if entry.Sequence > extent.Last {
			break
		}
		if entry.Stage == store.Start {
			starts[entry.Object] = entry
		}
		isRepair := strings.HasSuffix(entry.Object.Kind, store.RepairSuffix)
		if entry.Ended() && entry.Outcome == store.Succeeded && !isRepair {
			healthy[entry.Object], err = healthyAfter(ctx, runs, healthy[entry.Object], starts[entry.Object], entry)
		}
		if err != nil {
			return nil, err
		}
	}
	targets := map[bus.Key][]string{}
	for object, start := range starts {
		for _, render := range healthy[object] {
			targets[object] = append(targets[object], render.Run)
		}
		if stages.RollbackSlot.IsSet(runs.Payloads(start)) {
			targets[object] = append(targets[object], start.Reuses)
		}
	}
	return targets, nil
}

// healthyAfter adds the render of a run that has succeeded, unless that run only repeats the newest healthy render.
func healthyAfter(ctx context.Context, runs *engine.Engine, renders api.HealthyRenders, first, last store.Entry) (api.HealthyRenders, error) {
	digest, repeats, err := renderOf(ctx, runs.Payloads(last), first.Reason == store.IntervalReason)
	if store.Lost(err) {
		return renders, nil
	}
	if err != nil || digest == "" {
		return renders, err
	}
	if stages.RollbackSlot.IsSet(runs.Payloads(first)) {
		renders = renders.BackTo(digest)
	}
	if repeats && len(renders) > 0 && renders[0].Digest == digest {
		return renders, nil
	}
	return renders.With(api.HealthyRender{Run: last.Run, Digest: digest}), nil
}

// renderOf returns what identifies a run's render, and whether the run had nothing to do.
func renderOf(ctx context.Context, payloads *stages.Payloads, atInterval bool) (digest string, repeats bool, _ error) {
	if stages.ReleasedSlot.IsSet(payloads) {
		released, err := stages.ReleasedSlot.Get(ctx, payloads)
		return released.Digest, len(released.Actions) == 0, err
	}
	digest = stages.ObjectsSlot.Digest(payloads)
	if !atInterval || !stages.AppliedSlot.IsSet(payloads) {
		return digest, atInterval, nil
	}
	applied, err := stages.AppliedSlot.Get(ctx, payloads)
	return digest, len(applied.Writes()) == 0, err
}
