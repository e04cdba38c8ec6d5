package helm

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTheCacheOfChartsStaysWithinItsBound(t *testing.T) {
	charts := &Charts{}
	has := func(tree string) bool {
		_, found := charts.get(tree)
		return found
	}
	for i := range 10 {
		for range 2 { // as when two jobs have missed at once
			charts.add(fmt.Sprint(i), &loadedChart{size: maxCachedBytes / 4})
		}
	}
	charts.add("huge", &loadedChart{size: maxChartBytes + 1})
	require.False(t, has("huge"))
	require.False(t, has("5"))
	require.True(t, has("6"))
}
