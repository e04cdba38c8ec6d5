package workers

import (
	"context"
	"slices"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/sluice-gitops/sluice/engine"
	"github.com/sluice-gitops/sluice/stages"
)

// Bounded lets each worker run at most limit jobs for one kind of object, or any number if limit is 0. The kinds
// count apart, as Flux's controllers do, since a Helm action may wait for what a Kustomization applies.
// A health check only waits, often for other runs, so it has no bound.
func Bounded(workers []engine.Worker, limit int) []engine.Worker {
	bounded := slices.Clone(workers)
	for i, worker := range bounded {
		if limit > 0 && worker.Name != stages.Health {
			bounded[i].Stage = limitByKind(worker.Stage, int64(limit))
		}
	}
	return bounded
}

func limitByKind(stage stages.Stage, limit int64) stages.Stage {
	var byKind sync.Map
	return stages.Func(func(ctx context.Context, job *stages.Job) (stages.Result, error) {
		stored, _ := byKind.LoadOrStore(job.Kind, semaphore.NewWeighted(limit))
		slots, _ := stored.(*semaphore.Weighted)
		if err := slots.Acquire(ctx, 1); err != nil {
			return stages.Result{}, err
		}
		defer slots.Release(1)
		return stage.Run(ctx, job)
	})
}
