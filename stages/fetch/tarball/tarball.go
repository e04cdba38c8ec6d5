// Package tarball downloads an artifact that another controller serves. Start at [Fetch].
package tarball

import (
	"bytes"
	"cmp"
	"context"
	_ "crypto/sha512"
	"errors"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/opencontainers/go-digest"

	"github.com/sluice-gitops/sluice/stages/fetch/internal/failure"
	"github.com/sluice-gitops/sluice/stages/fetch/internal/limits"
	"github.com/sluice-gitops/sluice/stages/fetch/internal/session"
	"github.com/sluice-gitops/sluice/stages/fetch/internal/snapshot"
	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
)

// timeout is generous, since an artifact has no spec.timeout that a user could raise.
const timeout = 5 * time.Minute

// Fetch downloads an artifact, checks its digest, and stores the files in it.
func Fetch(ctx context.Context, s *session.Session, source sourcespec.Tarball) (snapshot.Snapshot, error) {
	address, err := url.Parse(source.URL)
	if err != nil || !session.IsHTTP(address) {
		return snapshot.Snapshot{}, failure.Newf(sourcev1.URLInvalidReason, "the artifact's URL must start with http:// or https://")
	}
	expected, err := digest.Parse(source.Digest)
	if err != nil {
		return snapshot.Snapshot{}, failure.Newf(meta.ArtifactFailedReason, "the artifact's digest %q is not one in sha256, sha384 or sha512", source.Digest)
	}
	status := 0
	tree, err := s.Cached(ctx, s.Scope(source.URL), source.Revision, source, func() (snapshot.Listing, error) {
		response, err := s.Get(s.WithTimeout(ctx, timeout, "the time for an artifact"), address)
		if err != nil {
			return snapshot.Listing{}, err
		}
		defer response.Body.Close()
		status = response.StatusCode
		if status != http.StatusOK {
			return snapshot.Listing{}, errors.New(response.Status)
		}
		archive, err := s.Download(response.Body, response.ContentLength, expected)
		if err != nil {
			return snapshot.Listing{}, err
		}
		return list(ctx, s, archive, cmp.Or(source.Keep, &sourcespec.KeptArtifact{}))
	})
	return tree, failure.Classify(session.PublicURL(address), meta.ArtifactFailedReason, status, err)
}

// list lists an archive's files. Of an index or a chart that is kept, it also stores the bytes, which are served unchanged.
func list(ctx context.Context, s *session.Session, artifact io.Reader, kept *sourcespec.KeptArtifact) (listed snapshot.Listing, err error) {
	listed.Details = sourcespec.SourceDetails{Metadata: kept.Metadata, Chart: kept.Chart}
	if !kept.Index && !kept.Chart.Packaged {
		listed.Entries, err = s.Unpack(ctx, artifact)
		return listed, err
	}
	content, err := limits.ReadFile(artifact, 0, "the artifact")
	if err != nil {
		return listed, err
	}
	stored, err := s.Payloads.Content.Put(ctx, content)
	if err != nil {
		return listed, err
	}
	if kept.Index {
		listed.Details.File = sourcespec.IndexFile
		listed.Entries = []snapshot.Entry{{Path: sourcespec.IndexFile, Size: int64(len(content)), Digest: stored}}
		return listed, nil
	}
	listed.Details.Archive = stored
	listed.Entries, err = s.Unpack(ctx, bytes.NewReader(content))
	return listed, err
}
