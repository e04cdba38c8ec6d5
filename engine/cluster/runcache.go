package cluster

import (
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/cache"

	"github.com/sluice-gitops/sluice/store"
)

// A run is read at each of its steps, which come close together.
const (
	cachedRuns   = 512
	runCachedFor = 10 * time.Second
)

func newRunCache() *cache.LRUExpireCache { return cache.NewLRUExpireCache(cachedRuns) }

// runUpTo returns the run whose newest event is head. Events never change, so it reads only those that it has not seen.
func (a access) runUpTo(ctx context.Context, head store.Entry) (store.Run, error) {
	cached, _ := a.runs.Get(head.Run)
	events, known := cached.(store.Run)
	if !known || events.Last().Sequence > head.Sequence {
		var err error
		if events, err = a.engine.Log.Run(ctx, head.Run); err != nil {
			return nil, err
		}
	}
	events = slices.Clone(events)
	for events.Last().Sequence < head.Sequence && events.Last().Digest != head.Previous {
		next, err := a.engine.Log.After(ctx, events.Last())
		if err != nil {
			return nil, err
		}
		events = append(events, next)
	}
	if events.Last().Sequence < head.Sequence {
		events = append(events, head)
	}
	a.runs.Add(head.Run, slices.Clone(events), runCachedFor)
	return events, nil
}
