package sizedcache_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/stages/internal/sizedcache"
)

type text string

func (t text) Size() int { return len(t) }

func TestTheOldestValuesMakeRoom(t *testing.T) {
	const limit = 6
	var cache sizedcache.Cache[int, text]
	has := func(key int) bool {
		_, found := cache.Get(key)
		return found
	}
	for _, key := range []int{1, 2, 3, 3} {
		cache.Add(key, "ab", limit)
	}
	require.True(t, has(1), "a value that is replaced counts once")
	cache.Add(4, "ab", limit)
	require.False(t, has(2))

	taken, found := cache.Take(4)
	require.True(t, found)
	require.Equal(t, text("ab"), taken)
	require.False(t, has(4))
	cache.Add(5, "ab", limit)
	require.True(t, has(3), "a value that is taken leaves its room")
}
