package engine

import (
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/cache"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/store"
)

// The limits of the payload cache. A burst of runs reads the same payloads many times, and soon ends.
// Later reads go to the store, which verifies its copy.
const (
	cacheTTL       = 5 * time.Second
	cacheSize      = 2048
	maxCachedValue = 16 << 10
)

// payloadCache is the payload store with a cache of recent small values. A put always reaches the store.
type payloadCache struct {
	*store.Payloads
	stages.TreeCache
	values *cache.LRUExpireCache
	pace   *pace
}

func newPayloadCache(payloads *store.Payloads) *payloadCache {
	return &payloadCache{payloads, stages.CacheTrees(payloads), cache.NewLRUExpireCache(cacheSize), newPace()}
}

func (c *payloadCache) Put(ctx context.Context, value []byte) (string, error) {
	digest, err := c.Payloads.Put(ctx, value)
	if err == nil {
		c.add(digest, value)
	}
	return digest, err
}

func (c *payloadCache) Get(ctx context.Context, digest string) ([]byte, error) {
	cached, _ := c.values.Get(digest)
	if value, found := cached.([]byte); found {
		return slices.Clone(value), nil
	}
	value, err := c.Payloads.Get(ctx, digest)
	if err != nil {
		return nil, err
	}
	c.add(digest, value)
	return value, c.pace.await(ctx, len(value))
}

func (c *payloadCache) add(digest string, value []byte) {
	if len(value) <= maxCachedValue {
		c.values.Add(digest, slices.Clone(value), cacheTTL)
	}
}
