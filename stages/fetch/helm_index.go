package fetch

import (
	"context"
	"fmt"
	"strings"
	"sync"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/opencontainers/go-digest"
	"golang.org/x/sync/singleflight"
	"k8s.io/utils/lru"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
)

const (
	// indexFile is also the one file in the tree of a HelmRepository.
	indexFile = "index.yaml"
	// parsedIndexes is how many are remembered. Each takes some 300 bytes for a version of a chart.
	parsedIndexes = 64
)

// index is the little that a download needs of a repository's index.yaml.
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

// indexes parses each index once. It knows them by their SHA-256, which only one who has had the text can name.
type indexes struct {
	once    sync.Once
	parsed  *lru.Cache
	parsing singleflight.Group
}

func (c *indexes) get(revision string, read func() ([]byte, error)) (*index, error) {
	c.once.Do(func() { c.parsed = lru.New(parsedIndexes) })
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
	parsed, err := s.indexes.get(digest.FromBytes(text).String(), func() ([]byte, error) { return text, nil })
	return parsed, blame(s.String(), sourcev1.IndexationFailedReason, 0, err)
}

// fetchIndex stores a HelmRepository's index as it is served. Its revision is its digest.
func (f *fetcher) fetchIndex(ctx context.Context, repository sourcespec.HelmRepository) (snapshot, error) {
	if isRegistry(repository) {
		return snapshot{}, failf(reasonUnsupported, "a HelmRepository of type oci has no index to fetch")
	}
	server, err := f.chartServer(ctx, repository.Spec)
	if err != nil {
		return snapshot{}, err
	}
	text, err := server.index(ctx)
	if err != nil {
		return snapshot{}, err
	}
	return f.cached(ctx, server.by, digest.FromBytes(text).String(), indexFile, func() (listing, error) {
		if _, err := server.parse(text); err != nil {
			return listing{}, err
		}
		stored, err := f.payloads.Content.Put(ctx, text)
		file := f.stored(ctx, filetree.File{Path: indexFile, Digest: stored, Size: int64(len(text))})
		return listing{entries: []entry{file}, details: sourcespec.SourceDetails{Archive: stored}}, err
	})
}

// indexOf reads the index that a repository's own run has stored. Without one it
// asks the server, once in a fetch, or with [Stage.KeepIndexes] once for all.
func (f *fetcher) indexOf(ctx context.Context, server *chartServer, stored *filetree.Artifact) (*index, error) {
	if stored != nil {
		return f.indexes.get(stored.Revision, func() ([]byte, error) {
			tree, err := stages.GetTree(ctx, f.payloads.Content, stored.Tree)
			if err != nil {
				return nil, err
			}
			return tree.Read(ctx, f.payloads.Content, indexFile)
		})
	}
	asked := &f.asked
	if f.KeepIndexes {
		asked = &f.keptIndexes
	}
	ask, _ := asked.LoadOrStore(server.by, sync.OnceValues(func() (*index, error) {
		text, err := server.index(ctx)
		if err != nil {
			asked.Delete(server.by) // the next attempt asks again
			return nil, err
		}
		return server.parse(text)
	}))
	return ask.(func() (*index, error))()
}
