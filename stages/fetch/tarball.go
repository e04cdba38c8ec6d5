package fetch

import (
	"context"
	_ "crypto/sha512" // for digests in sha384 and sha512
	"errors"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"

	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/opencontainers/go-digest"
)

// tarballTimeout is long, since an artifact has no timeout of its own to raise.
const tarballTimeout = 5 * time.Minute

func (f *fetcher) fetchTarball(ctx context.Context, source sourcespec.Tarball) (snapshot, error) {
	address, err := url.Parse(source.URL)
	if err != nil || !isHTTP(address) {
		return snapshot{}, failf(sourcev1.URLInvalidReason, "the artifact's URL must start with http:// or https://")
	}
	expected, err := digest.Parse(source.Digest)
	if err != nil {
		return snapshot{}, failf(meta.ArtifactFailedReason, "the artifact's digest %q is not one in sha256, sha384 or sha512", source.Digest)
	}
	status := 0
	tree, err := f.cached(ctx, f.grant(source.URL), source.Revision, expected, func() (listing, error) {
		response, err := f.get(f.deadline(ctx, tarballTimeout, "the time for an artifact"), address)
		if err != nil {
			return listing{}, err
		}
		defer response.Body.Close()
		if status = response.StatusCode; status != http.StatusOK {
			return listing{}, errors.New(response.Status)
		}
		archive, err := f.download(response.Body, response.ContentLength, expected)
		if err != nil {
			return listing{}, err
		}
		entries, err := f.unpack(ctx, archive)
		return listing{entries: entries}, err
	})
	return tree, blame(public(address), meta.ArtifactFailedReason, status, err)
}

// download returns all that from holds, once that has proved to have the expected digest.
func (f *fetcher) download(from io.ReadCloser, declaredSize int64, expected digest.Digest) (io.Reader, error) {
	if declaredSize > maxDownload {
		return nil, overLimit("the download", maxDownload)
	}
	spool, err := f.spool()
	if err != nil {
		return nil, err
	}
	digester := expected.Algorithm().Digester()
	whole, err := spool.add(io.TeeReader(limit(from, maxDownload, "the download"), digester.Hash()))
	if err != nil {
		return nil, err
	}
	if actual := digester.Digest(); actual != expected {
		return nil, failf(meta.ArtifactFailedReason, "its digest is %s, and should be %s", actual, expected)
	}
	return spool.open(whole), nil
}
