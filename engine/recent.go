package engine

import (
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/cache"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/store"
)

// The bounds of what is kept in memory. A burst of runs reads the same payloads
// again and again, and is over soon; after that, the store's own copy is read and checked.
const (
	recentFor     = 5 * time.Second
	recentValues  = 2048
	largestRecent = 16 << 10
)

// recent is the store, with what was lately read or written kept in memory. A put always reaches the store.
type recent struct {
	*store.Payloads
	stages.TreeCache
	values *cache.LRUExpireCache
}

func newRecent(payloads *store.Payloads) *recent {
	return &recent{payloads, stages.CacheTrees(payloads), cache.NewLRUExpireCache(recentValues)}
}

func (r *recent) Put(ctx context.Context, value []byte) (string, error) {
	digest, err := r.Payloads.Put(ctx, value)
	if err == nil {
		r.keep(digest, value)
	}
	return digest, err
}

func (r *recent) Get(ctx context.Context, digest string) ([]byte, error) {
	kept, _ := r.values.Get(digest)
	if value, found := kept.([]byte); found {
		return slices.Clone(value), nil
	}
	value, err := r.Payloads.Get(ctx, digest)
	if err == nil {
		r.keep(digest, value)
	}
	return value, err
}

func (r *recent) keep(digest string, value []byte) {
	if len(value) <= largestRecent {
		r.values.Add(digest, slices.Clone(value), recentFor)
	}
}
