package reconciler

import (
	"context"
	"errors"
	"slices"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/store"
)

// gapOf returns the run that the status knows of and the log lacks, as after an older backup was restored. It
// returns nil if there is none. Newest is the object's newest run in the log.
func gapOf(status *api.RunStatus, newest *controller.Run) *store.Gap {
	if status.ChainHead == "" {
		return nil
	}
	gap := store.Gap{Run: status.LastFinishedRun, Head: status.ChainHead}
	isOlder := newest.First().Sequence <= store.SequenceOf(gap.Run) && newest.Last().Digest != gap.Head
	if !isOlder && !hasRecorded(newest, gap) {
		return nil
	}
	return &gap
}

func hasRecorded(run *controller.Run, gap store.Gap) bool {
	recorded := run.First().Gap
	return recorded != nil && *recorded == gap
}

// IsLogBehind reports whether the log has a gap that no run has recorded yet. Its newest run then says
// nothing of the object, and must not enter the status, which is the only evidence of the gap.
func IsLogBehind(status *api.RunStatus, newest *controller.Run) bool {
	gap := gapOf(status, newest)
	return gap != nil && !hasRecorded(newest, *gap)
}

// forgetLostRenders keeps a rollback by name from picking a run that the log has lost.
func forgetLostRenders(ctx context.Context, env *controller.Env, self controller.Applier) {
	*self.Healthy = slices.DeleteFunc(*self.Healthy, func(render api.HealthyRender) bool {
		run, err := env.Engine.Log.Run(ctx, render.Run)
		return errors.Is(err, store.ErrNoRun) || (err == nil && run.First().Run != render.Run)
	})
}
