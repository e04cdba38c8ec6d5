// Package sizedcache is a least-recently-used cache that is bounded by the size of its values.
package sizedcache

import (
	"sync"

	"k8s.io/utils/lru"
)

// Value knows roughly how many bytes it holds. That must not change.
type Value interface {
	Size() int
}

// Cache is safe for concurrent use, and its zero value is empty.
type Cache[K comparable, V Value] struct {
	mutex   sync.Mutex
	entries *lru.Cache
	size    int
}

// Get returns the value of key.
func (c *Cache[K, V]) Get(key K) (value V, found bool) {
	defer c.lock()()
	cached, _ := c.entries.Get(key)
	value, found = cached.(V)
	return value, found
}

// Take is [Cache.Get] that also removes the value, so that the caller may change it.
func (c *Cache[K, V]) Take(key K) (value V, found bool) {
	defer c.lock()()
	cached, _ := c.entries.Get(key)
	c.entries.Remove(key)
	value, found = cached.(V)
	return value, found
}

// Add sets the value of key, and then drops the oldest values until all take at most limit bytes.
func (c *Cache[K, V]) Add(key K, value V, limit int) {
	defer c.lock()()
	c.entries.Remove(key)
	c.entries.Add(key, value)
	c.size += value.Size()
	for c.size > limit {
		c.entries.RemoveOldest()
	}
}

func (c *Cache[K, V]) lock() (unlock func()) {
	c.mutex.Lock()
	if c.entries == nil {
		c.entries = lru.NewWithEvictionFunc(0, func(_ lru.Key, value any) { c.size -= value.(V).Size() })
	}
	return c.mutex.Unlock
}
