package cosign

import (
	"context"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/sigstore/sigstore-go/pkg/root"
	"github.com/sigstore/sigstore-go/pkg/tuf"
	"github.com/theupdateframework/go-tuf/v2/metadata/fetcher"
	"golang.org/x/sync/singleflight"
)

const (
	rootLifetime       = 24 * time.Hour
	rootRequestTimeout = 30 * time.Second
)

// PublicRoot has the keys of the public Sigstore, which it downloads when they are first needed. The zero value is ready for use.
type PublicRoot struct {
	downloads singleflight.Group
	newest    atomic.Pointer[downloadedRoot]
}

type downloadedRoot struct {
	trusted *root.TrustedRoot
	at      time.Time
}

// Get returns the keys. It downloads them again after a day, and keeps the older ones while that fails.
func (p *PublicRoot) Get(ctx context.Context) (root.TrustedMaterial, error) {
	known := p.newest.Load()
	if known != nil && time.Since(known.at) < rootLifetime {
		return known.trusted, nil
	}
	var err error
	select {
	case <-ctx.Done():
		err = context.Cause(ctx)
	case result := <-p.downloads.DoChan("", p.download):
		err = result.Err
	}
	if known := p.newest.Load(); known != nil {
		return known.trusted, nil
	}
	return nil, fmt.Errorf("downloading the trusted root of the public Sigstore: %w", err)
}

func (p *PublicRoot) download() (any, error) {
	client := fetcher.NewDefaultFetcher()
	client.SetHTTPClient(&http.Client{Timeout: rootRequestTimeout})
	trusted, err := root.FetchTrustedRootWithOptions(tuf.DefaultOptions().WithDisableLocalCache().WithFetcher(client))
	if err == nil {
		p.newest.Store(&downloadedRoot{trusted, time.Now()})
	}
	return nil, err
}
