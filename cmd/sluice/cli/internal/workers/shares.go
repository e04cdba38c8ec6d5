package workers

import (
	"context"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/sluice-gitops/sluice/stages"
)

// The sources that one process fetches at once. A namespace whose servers never answer takes only its own share.
const (
	downloadsPerNamespace = 8
	maxDownloads          = 32
)

// The bytes of JSON that one process applies at once. An apply needs about 20 times as much memory.
const (
	appliedPerNamespace = 6 << 20
	maxApplied          = 12 << 20
	// smallApply is the size up to which an apply is not counted, and never waits.
	smallApply = 256 << 10
)

// limitDownloads bounds the fetches of sources. The run of a Kustomization or a HelmRelease has its artifact already, and never waits.
func limitDownloads(fetch stages.Stage) stages.Stage {
	return share(fetch, downloadsPerNamespace, maxDownloads, func(_ context.Context, job *stages.Job) int64 {
		if stages.SpecSlot.IsSet(job.Payloads) {
			return 0
		}
		return 1
	})
}

// limitApplies admits large applies by the size of their objects.
func limitApplies(apply stages.Stage) stages.Stage {
	return share(apply, appliedPerNamespace, maxApplied, func(ctx context.Context, job *stages.Job) int64 {
		if !stages.ObjectsSlot.IsSet(job.Payloads) {
			return 0
		}
		objects, _ := job.Payloads.Content.Get(ctx, stages.ObjectsSlot.Digest(job.Payloads)) // the stage reports that error
		if len(objects) <= smallApply {
			return 0
		}
		return int64(len(objects))
	})
}

// share lets a job run once its weight fits in its namespace's share and in the total. A job that is heavier
// than a share takes a whole one.
func share(stage stages.Stage, perNamespace, total int64, weigh func(context.Context, *stages.Job) int64) stages.Stage {
	all := semaphore.NewWeighted(total)
	var byNamespace sync.Map
	return stages.Func(func(ctx context.Context, job *stages.Job) (stages.Result, error) {
		weight := min(weigh(ctx, job), perNamespace)
		if weight == 0 {
			return stage.Run(ctx, job)
		}
		stored, _ := byNamespace.LoadOrStore(job.Namespace, semaphore.NewWeighted(perNamespace))
		own, _ := stored.(*semaphore.Weighted)
		for _, limit := range []*semaphore.Weighted{own, all} {
			if err := limit.Acquire(ctx, weight); err != nil {
				return stages.Result{}, err
			}
			defer limit.Release(weight)
		}
		return stage.Run(ctx, job)
	})
}
