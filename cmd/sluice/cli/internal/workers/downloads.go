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

// limitDownloads lets the fetch of a source run once it fits in its namespace's share and in the total.
func limitDownloads(fetch stages.Stage) stages.Stage {
	all := semaphore.NewWeighted(maxDownloads)
	var byNamespace sync.Map
	return stages.Func(func(ctx context.Context, job *stages.Job) (stages.Result, error) {
		if stages.SpecSlot.IsSet(job.Payloads) { // a Kustomization or a HelmRelease, whose run has its artifact already
			return fetch.Run(ctx, job)
		}
		stored, _ := byNamespace.LoadOrStore(job.Namespace, semaphore.NewWeighted(downloadsPerNamespace))
		own, _ := stored.(*semaphore.Weighted)
		for _, limit := range []*semaphore.Weighted{own, all} {
			if err := limit.Acquire(ctx, 1); err != nil {
				return stages.Result{}, err
			}
			defer limit.Release(1)
		}
		return fetch.Run(ctx, job)
	})
}
