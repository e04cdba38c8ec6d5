package helm

import "github.com/sluice-gitops/sluice/stages/internal/sizedcache"

const (
	// maxCachedBytes bounds the memory of the charts in [Charts], and maxChartBytes the part of it for one chart.
	maxCachedBytes = 16 << 20
	maxChartBytes  = maxCachedBytes / 2
)

// Charts caches recently loaded charts, so that the releases of one chart read and parse it only once.
// It is safe for concurrent use, and its zero value is empty. A nil Charts caches nothing.
type Charts struct {
	// byTree has each chart by the digest of its tree.
	byTree sizedcache.Cache[string, *loadedChart]
	// outputs has the renders of [Release.Record] that no build has taken yet.
	outputs sizedcache.Cache[outputKey, output]
}

func (c *Charts) get(tree string) (*loadedChart, bool) {
	if c == nil {
		return nil, false
	}
	return c.byTree.Get(tree)
}

func (c *Charts) add(tree string, loaded *loadedChart) {
	if c != nil && loaded.size <= maxChartBytes {
		c.byTree.Add(tree, loaded, maxCachedBytes)
	}
}
