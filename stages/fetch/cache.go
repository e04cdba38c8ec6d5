package fetch

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"sync"

	"k8s.io/utils/lru"

	"github.com/sluice-gitops/sluice/stages"
)

// cacheSize is how many snapshots are remembered. Each takes some 40 bytes a file.
const cacheSize = 2048

// grant is equal only for the same tenant, server and credentials. Nothing that
// is kept under one is used under another.
type grant [sha256.Size]byte

// grant covers the credentials that have been read so far.
func (f *fetcher) grant(address string) grant {
	return sha256.Sum256(fmt.Appendf(nil, "%q %q %q", f.namespace, address, f.presented))
}

// cacheKey holds all that decides a tree, and who may see it. With a grant
// alone, it stands for the last fetch, of whatever revision.
type cacheKey struct {
	grant   grant
	content [sha256.Size]byte
}

// cache remembers where recent trees are stored. It holds no content, and
// trusts a snapshot only while the store still has all of it.
type cache struct {
	once      sync.Once
	snapshots *lru.Cache
}

func (c *cache) open() *lru.Cache {
	c.once.Do(func() { c.snapshots = lru.New(cacheSize) })
	return c.snapshots
}

// remembered is a snapshot, and the generation of the store that last had all of it.
type remembered struct {
	snapshot
	generation uint64
}

// lossy is content that may lose values, to retention or to damage. Its
// generation changes whenever it has.
type lossy interface {
	Generation(ctx context.Context) (uint64, error)
}

func generationOf(ctx context.Context, content stages.Content) (uint64, error) {
	if store, ok := content.(lossy); ok {
		return store.Generation(ctx)
	}
	return 0, nil
}

// get reads a snapshot's files again only when the generation has changed.
func (c *cache) get(ctx context.Context, content stages.Content, key cacheKey, generation uint64) (snapshot, bool) {
	value, _ := c.open().Get(key)
	known, ok := value.(remembered)
	if !ok {
		return snapshot{}, false
	}
	if _, err := content.Get(ctx, known.digest); err != nil || known.generation != generation && !known.isWhole(ctx, content) {
		return snapshot{}, false
	}
	c.open().Add(key, remembered{known.snapshot, generation})
	return known.snapshot, true
}

// holds reports whether the store has all of a snapshot that came from elsewhere.
func (c *cache) holds(ctx context.Context, content stages.Content, tree snapshot, generation uint64) bool {
	key := cacheKey{content: sha256.Sum256([]byte(tree.digest + tree.details.Archive))}
	_, whole := c.get(ctx, content, key, generation)
	if whole = whole || tree.isWhole(ctx, content); whole {
		c.open().Add(key, remembered{tree, generation})
	}
	return whole
}

func (s snapshot) isWhole(ctx context.Context, content stages.Content) bool {
	tree, err := stages.GetTree(ctx, content, s.digest)
	if err == nil && s.details.Archive != "" {
		_, err = content.Get(ctx, s.details.Archive)
	}
	files := slices.Concat(tree.Files, tree.ValuesFiles)
	for i := 0; err == nil && i < len(files); i++ {
		_, err = content.Get(ctx, files[i].Digest)
	}
	return err == nil
}

// cached returns the snapshot of an earlier fetch with the same grant, revision
// and settings. If there is none, it stores what list returns.
func (f *fetcher) cached(ctx context.Context, by grant, revision string, settings any, list func() (listing, error)) (snapshot, error) {
	encoded, err := json.Marshal([]any{revision, settings})
	if err != nil {
		return snapshot{}, err
	}
	key, newest := cacheKey{by, sha256.Sum256(encoded)}, cacheKey{grant: by}
	generation, err := generationOf(ctx, f.payloads.Content)
	if err != nil {
		return snapshot{}, err
	}
	if tree, ok := f.recent.get(ctx, f.payloads.Content, key, generation); ok {
		tree.unchanged = true
		return tree, nil
	}
	listed, err := list()
	if err != nil {
		return snapshot{}, err
	}
	if last, ok := f.recent.get(ctx, f.payloads.Content, newest, generation); ok {
		f.reuse(ctx, last, listed.entries)
	}
	tree, err := storeTree(ctx, f.payloads.Content, listed)
	if err != nil {
		return snapshot{}, err
	}
	tree.revision = revision
	f.recent.open().Add(key, remembered{tree, generation})
	f.recent.open().Add(newest, remembered{tree, generation})
	return tree, nil
}

// reuse marks the entries that last has stored already, so that they are not read.
func (f *fetcher) reuse(ctx context.Context, last snapshot, entries []entry) {
	tree, err := stages.GetTree(ctx, f.payloads.Content, last.digest)
	if err != nil {
		return // the store has lost it
	}
	digests := make(map[string]string, len(tree.Files))
	for i, file := range tree.Files {
		digests[last.versions[i]] = file.Digest
	}
	for i := range entries {
		if version := entries[i].version; version != "" {
			entries[i].digest = digests[version]
		}
	}
}
