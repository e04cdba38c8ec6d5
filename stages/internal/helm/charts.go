package helm

import (
	"sync"

	"k8s.io/utils/lru"
)

const (
	// maxCachedBytes bounds the memory that [Charts] holds, and maxChartBytes the part of it for one chart.
	maxCachedBytes = 16 << 20
	maxChartBytes  = maxCachedBytes / 2
)

// Charts caches recently loaded charts, so that the releases of one chart read and parse it only once.
// It is safe for concurrent use, and its zero value is empty. A nil Charts caches nothing.
type Charts struct {
	mutex sync.Mutex
	// byTree has a [loadedChart] by the digest of its tree.
	byTree *lru.Cache
	size   int
}

func (c *Charts) get(tree string) (*loadedChart, bool) {
	if c == nil {
		return nil, false
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	cached, _ := c.entries().Get(tree)
	loaded, found := cached.(*loadedChart)
	return loaded, found
}

func (c *Charts) add(tree string, loaded *loadedChart) {
	if c == nil || loaded.size > maxChartBytes {
		return
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.entries().Remove(tree)
	c.entries().Add(tree, loaded)
	c.size += loaded.size
	for c.size > maxCachedBytes {
		c.entries().RemoveOldest()
	}
}

func (c *Charts) entries() *lru.Cache {
	if c.byTree == nil {
		c.byTree = lru.NewWithEvictionFunc(0, func(_ lru.Key, loaded any) { c.size -= loaded.(*loadedChart).size })
	}
	return c.byTree
}
