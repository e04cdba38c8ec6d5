package engine

import (
	"context"
	"slices"
	"sync/atomic"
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
	// sweepTTL is how long a state of the sweep may stand for the one before a job. An outdated one is
	// safe, but makes the job check all its payloads.
	sweepTTL = time.Second
)

// payloadCache is the payload store with a cache of recent small values. A put always reaches the store.
type payloadCache struct {
	payloadStore
	stages.TreeCache
	values *cache.LRUExpireCache
	pace   *pace
	// lastSweep is the state of the sweep that was last read.
	lastSweep atomic.Pointer[readSweep]
}

type readSweep struct {
	store.Sweep
	at time.Time
}

func newPayloadCache(payloads payloadStore) *payloadCache {
	return &payloadCache{payloadStore: payloads, TreeCache: stages.CacheTrees(payloads), values: cache.NewLRUExpireCache(cacheSize), pace: newPace()}
}

func (c *payloadCache) Put(ctx context.Context, value []byte) (string, error) {
	digest, err := c.payloadStore.Put(ctx, value)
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
	value, err := c.payloadStore.Get(ctx, digest)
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

// Sweep always reaches the store.
func (c *payloadCache) Sweep(ctx context.Context) (store.Sweep, error) {
	at := time.Now()
	sweep, err := c.payloadStore.Sweep(ctx)
	if err == nil {
		c.lastSweep.Store(&readSweep{sweep, at})
	}
	return sweep, err
}

// recentSweep returns a state that the sweep has had within [sweepTTL].
func (c *payloadCache) recentSweep(ctx context.Context) (store.Sweep, error) {
	if last := c.lastSweep.Load(); last != nil && time.Since(last.at) < sweepTTL {
		return last.Sweep, nil
	}
	return c.Sweep(ctx)
}
