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

// payloadCache is the payload store with a cache of recent small values.
type payloadCache struct {
	payloadStore
	stages.TreeCache
	// values has a [cachedValue] by digest.
	values *cache.LRUExpireCache
	seen   *seenDigests
	pace   *pace
	// lastSweep is the state of the sweep that was last read.
	lastSweep atomic.Pointer[readSweep]
	// generation is the store's, as last read.
	generation atomic.Uint64
}

type cachedValue struct {
	value []byte
	// after is a state of the sweep from before the store was found to have the value. It may be nil.
	after *store.Sweep
}

type readSweep struct {
	store.Sweep
	at time.Time
}

func newPayloadCache(payloads payloadStore) *payloadCache {
	return &payloadCache{
		payloadStore: payloads, TreeCache: stages.CacheTrees(payloads),
		values: cache.NewLRUExpireCache(cacheSize), seen: newSeenDigests(), pace: newPace(),
	}
}

// Put always reaches the store.
func (c *payloadCache) Put(ctx context.Context, value []byte) (string, error) {
	if len(value) > maxCachedValue {
		return c.payloadStore.Put(ctx, value)
	}
	digest := c.Digest(value)
	return digest, c.putSmall(ctx, digest, value)
}

func (c *payloadCache) putSmall(ctx context.Context, digest string, value []byte) error {
	put := c.PutNew
	if c.seen.has(digest) {
		put = c.payloadStore.Put
	}
	after := c.knownSweep()
	_, err := put(ctx, value)
	if err == nil {
		c.add(digest, value, after)
	}
	return err
}

// isStoredDuring reports whether the store has lately had a payload, while the sweep was idle and had this state.
func (c *payloadCache) isStoredDuring(sweep store.Sweep, digest string) bool {
	cached, _ := c.cached(digest)
	sameState := cached.after != nil && cached.after.Revision == sweep.Revision
	return sameState && !sweep.InProgress() && !c.WasLost(digest)
}

func (c *payloadCache) Get(ctx context.Context, digest string) ([]byte, error) {
	if cached, found := c.cached(digest); found {
		return slices.Clone(cached.value), nil
	}
	after := c.knownSweep()
	value, err := c.payloadStore.Get(ctx, digest)
	if err != nil {
		return nil, err
	}
	c.add(digest, value, after)
	return value, c.pace.await(ctx, len(value))
}

func (c *payloadCache) cached(digest string) (cachedValue, bool) {
	entry, _ := c.values.Get(digest)
	cached, found := entry.(cachedValue)
	return cached, found
}

func (c *payloadCache) add(digest string, value []byte, after *store.Sweep) {
	if len(value) <= maxCachedValue {
		c.values.Add(digest, cachedValue{slices.Clone(value), after}, cacheTTL)
		c.seen.add(digest)
	}
}

// Generation empties the cache after a loss, so that the puts which follow mend the store.
func (c *payloadCache) Generation(ctx context.Context) (uint64, error) {
	generation, err := c.payloadStore.Generation(ctx)
	if err == nil && c.generation.Swap(generation) != generation {
		c.values.RemoveAll(func(any) bool { return true })
	}
	return generation, err
}

// knownSweep returns the state of the sweep that was last read, or nil.
func (c *payloadCache) knownSweep() *store.Sweep {
	if last := c.lastSweep.Load(); last != nil {
		return &last.Sweep
	}
	return nil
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
