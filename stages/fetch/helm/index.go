package helm

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"sync"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/opencontainers/go-digest"
	"golang.org/x/sync/singleflight"
	"k8s.io/utils/lru"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/fetch/internal/failure"
	"github.com/sluice-gitops/sluice/stages/fetch/internal/session"
	"github.com/sluice-gitops/sluice/stages/fetch/internal/snapshot"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
)

const (
	indexFile = sourcespec.IndexFile
	// parsedIndexes is how many indexes are cached. Each takes about 300 bytes for each version of a chart.
	parsedIndexes = 64
	knownScopes   = 4096
)

// index has the fields of a repository's index.yaml that a download needs.
type index struct {
	APIVersion string                  `json:"apiVersion" yaml:"apiVersion"`
	Entries    map[string][]indexEntry `json:"entries"`
}

type indexEntry struct {
	Version string   `json:"version"`
	URLs    []string `json:"urls"`
	Created string   `json:"created"`
	Digest  string   `json:"digest"`
}

// digest returns "" if the index has none that can be checked.
func (e indexEntry) digest() digest.Digest {
	for _, spelling := range []string{e.Digest, "sha256:" + e.Digest} {
		if parsed, err := digest.Parse(strings.ToLower(spelling)); err == nil {
			return parsed
		}
	}
	return ""
}

func (e indexEntry) identity() string {
	if known := e.digest(); known != "" {
		return known.String()
	}
	return fmt.Sprintf("%q %q", e.URLs, e.Created)
}

// indexCache parses each index once. Tenants can share it: the key is the index's SHA-256, which only a tenant who
// has downloaded the index knows.
type indexCache struct {
	once    sync.Once
	parsed  *lru.Cache
	parsing singleflight.Group
	// revisions has the revision that each [session.Scope] asked for last.
	revisions *lru.Cache
}

// get drops the scope's former index, so that memory does not grow with an index's changes.
func (c *indexCache) get(scope session.Scope, revision string, read func() ([]byte, error)) (*index, error) {
	c.once.Do(func() {
		c.parsed = lru.New(parsedIndexes)
		c.revisions = lru.New(knownScopes)
	})
	if former, known := c.revisions.Get(scope); known && former != revision {
		c.parsed.Remove(former)
	}
	c.revisions.Add(scope, revision)
	found, err, _ := c.parsing.Do(revision, func() (any, error) {
		if known, ok := c.parsed.Get(revision); ok {
			return known, nil
		}
		text, err := read()
		if err != nil {
			return nil, err
		}
		parsed, err := parseIndex(text)
		if err == nil {
			c.parsed.Add(revision, parsed)
		}
		return parsed, err
	})
	parsed, _ := found.(*index)
	return parsed, err
}

func (s *chartServer) parse(text []byte) (*index, error) {
	parsed, err := s.indexes.get(s.scope, digest.FromBytes(text).String(), func() ([]byte, error) { return text, nil })
	return parsed, failure.Classify(s.String(), sourcev1.IndexationFailedReason, 0, err)
}

func (f *fetcher) fetchIndex(ctx context.Context, repository sourcespec.HelmRepository) (snapshot.Snapshot, error) {
	if isRegistry(repository) {
		return snapshot.Snapshot{}, failure.Newf(failure.UnsupportedReason, "a HelmRepository of type oci has no index to fetch")
	}
	server, err := f.newChartServer(ctx, repository.Spec)
	if err != nil {
		return snapshot.Snapshot{}, err
	}
	text, err := server.index(ctx)
	if err != nil {
		return snapshot.Snapshot{}, err
	}
	return f.Cached(ctx, server.scope, digest.FromBytes(text).String(), indexFile, func() (snapshot.Listing, error) {
		if _, err := server.parse(text); err != nil {
			return snapshot.Listing{}, err
		}
		// A new version of one chart changes a piece or two of an index that may have tens of megabytes.
		file := snapshot.Entry{Path: indexFile, Size: int64(len(text))}
		for _, piece := range filetree.CutPieces(text) {
			stored, err := f.Payloads.Content.Put(ctx, piece)
			if err != nil {
				return snapshot.Listing{}, err
			}
			file.Pieces = append(file.Pieces, stored)
		}
		return snapshot.Listing{Entries: []snapshot.Entry{file}, Details: sourcespec.SourceDetails{File: indexFile}}, nil
	})
}

// indexOf reads the index that the repository's own run has stored. If stored is nil, it downloads the index: once
// for this fetch, or once for the client with KeepIndexes.
func (f *fetcher) indexOf(ctx context.Context, server *chartServer, stored *filetree.Artifact) (*index, error) {
	if stored != nil {
		tree, err := stages.GetTree(ctx, f.Payloads.Content, stored.Tree)
		if err != nil {
			return nil, err
		}
		// An index that was taken over is stored whole. Its revision is only what a status claimed.
		file, _ := tree.File(indexFile)
		return f.indexes.get(server.scope, cmp.Or(file.Digest, stored.Revision), func() ([]byte, error) { return tree.Read(ctx, f.Payloads.Content, indexFile) })
	}

	ask, _ := f.downloads.LoadOrStore(server.scope, sync.OnceValues(func() (*index, error) {
		text, err := server.index(ctx)
		if err != nil {
			f.downloads.Delete(server.scope) // the next attempt asks again
			return nil, err
		}
		return server.parse(text)
	}))
	return ask.(func() (*index, error))()
}
