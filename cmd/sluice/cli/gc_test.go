package cli

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestALargeHeapMayGrowByLess(t *testing.T) {
	for live, want := range map[uint64]int{0: 100, 32 << 20: 100, 40 << 20: 80, 64 << 20: 50, 4 << 30: 50} {
		require.Equal(t, want, gogcFor(live), live)
	}
}

func TestASmallHeapOfACommandsChildMayGrowByMore(t *testing.T) {
	for live, want := range map[uint64]int{0: 800, 16 << 20: 400, 32 << 20: 200, 4 << 30: 200} {
		require.Equal(t, want, childGOGCFor(live), live)
	}
}
