// Package helm fetches the index of a HelmRepository, and the chart of a HelmChart: from an HTTP
// repository, from a registry, or by packaging a folder of another source.
//
// Start at [Client.FetchIndex] and [Client.FetchChart].
package helm

import (
	"context"
	"sync"

	"github.com/sluice-gitops/sluice/stages/fetch/internal/session"
	"github.com/sluice-gitops/sluice/stages/fetch/internal/snapshot"
	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
)

// Client caches indexes between fetches. The zero value is ready for use.
type Client struct {
	indexes indexCache
	// downloads has a function that returns the index, for each [session.Scope]. Only KeepIndexes fills it.
	downloads sync.Map
}

// FetchIndex stores a HelmRepository's index as it is served. The revision is the index's digest.
func (c *Client) FetchIndex(ctx context.Context, s *session.Session, source sourcespec.HelmRepository) (snapshot.Snapshot, error) {
	s.Namespace = source.Namespace
	return c.newFetcher(s).fetchIndex(ctx, source)
}

// FetchChart stores a chart's package and the files in it. The revision is the chart's version.
func (c *Client) FetchChart(ctx context.Context, s *session.Session, source sourcespec.Chart) (snapshot.Snapshot, error) {
	s.Namespace = source.Namespace
	return c.newFetcher(s).fetchChart(ctx, source)
}

// fetcher is one fetch of an index or a chart.
type fetcher struct {
	*session.Session
	indexes *indexCache
	// downloads is the client's with KeepIndexes, and otherwise lasts for this fetch.
	downloads *sync.Map
}

func (c *Client) newFetcher(s *session.Session) *fetcher {
	f := &fetcher{Session: s, indexes: &c.indexes, downloads: &sync.Map{}}
	if s.KeepIndexes {
		f.downloads = &c.downloads
	}
	return f
}
