package session

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"sync"

	"k8s.io/utils/lru"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/fetch/internal/snapshot"
)

// cacheSize is how many snapshots are remembered. The newest of a scope takes some 200 bytes a file.
const cacheSize = 2048

// Scope identifies a tenant, a server and credentials. Nothing that is cached in one scope is used in another.
type Scope [sha256.Size]byte

// Scope returns the scope for a server, with the credentials that the session has read so far.
func (s *Session) Scope(address string) Scope {
	return sha256.Sum256(fmt.Appendf(nil, "%q %q %q", s.Namespace, address, s.credentials))
}

// AddToScope adds a credential that came from no Secret to all later scopes.
func (s *Session) AddToScope(credential string) { s.credentials = append(s.credentials, credential) }

// ResetScope leaves the credentials that were read so far out of later scopes.
func (s *Session) ResetScope() { s.credentials = nil }

// cacheKey covers everything that determines a tree, and who may see it. A key with only a scope stands for that
// scope's latest fetch, of any revision.
type cacheKey struct {
	scope   Scope
	content [sha256.Size]byte
}

// Cache remembers where recent trees are stored. It holds no content, and
// trusts a snapshot only while the store still has all of it.
type Cache struct {
	once      sync.Once
	snapshots *lru.Cache
}

func (c *Cache) entries() *lru.Cache {
	c.once.Do(func() { c.snapshots = lru.New(cacheSize) })
	return c.snapshots
}

// cacheEntry is a snapshot, and the generation of the store that last had all of it.
type cacheEntry struct {
	snapshot.Snapshot
	generation uint64
	// memo is set only for the newest snapshot of a scope.
	memo snapshot.Memo
}

// generational is a store that can lose values, to retention or to damage. Its generation changes with each loss.
type generational interface {
	Generation(ctx context.Context) (uint64, error)
}

// GenerationOf returns the store's generation, or 0 for a store that never loses values.
func GenerationOf(ctx context.Context, content stages.Content) (uint64, error) {
	if store, ok := content.(generational); ok {
		return store.Generation(ctx)
	}
	return 0, nil
}

// get reads a snapshot's files again only when the generation has changed.
func (c *Cache) get(ctx context.Context, content stages.Content, key cacheKey, generation uint64) (cacheEntry, bool) {
	value, _ := c.entries().Get(key)
	known, ok := value.(cacheEntry)
	if !ok {
		return cacheEntry{}, false
	}
	if _, err := content.Get(ctx, known.Digest); err != nil {
		return cacheEntry{}, false
	}
	if known.generation != generation && !known.IsComplete(ctx, content) {
		return cacheEntry{}, false
	}
	known.generation = generation
	c.entries().Add(key, known)
	return known, true
}

// IsComplete reports whether the store has all of a snapshot that this cache did not record.
func (c *Cache) IsComplete(ctx context.Context, content stages.Content, tree snapshot.Snapshot, generation uint64) bool {
	key := cacheKey{content: sha256.Sum256([]byte(tree.Digest + tree.Details.Archive))}
	_, whole := c.get(ctx, content, key, generation)
	whole = whole || tree.IsComplete(ctx, content)
	if whole {
		c.entries().Add(key, cacheEntry{Snapshot: tree, generation: generation})
	}
	return whole
}

// Cached returns the snapshot of an earlier fetch with the same scope, revision and settings. If there is none, it
// stores what list returns.
func (s *Session) Cached(ctx context.Context, scope Scope, revision string, settings any, list func() (snapshot.Listing, error)) (snapshot.Snapshot, error) {
	encoded, err := json.Marshal([]any{revision, settings})
	if err != nil {
		return snapshot.Snapshot{}, err
	}
	key := cacheKey{scope, sha256.Sum256(encoded)}
	newest := cacheKey{scope: scope}
	generation, err := GenerationOf(ctx, s.Payloads.Content)
	if err != nil {
		return snapshot.Snapshot{}, err
	}
	if known, ok := s.Cache.get(ctx, s.Payloads.Content, key, generation); ok {
		known.Unchanged = true
		return known.Snapshot, nil
	}
	if saved, found, err := s.Disk.load(ctx, s.Payloads.Content, key); found || err != nil {
		if found {
			s.Cache.entries().Add(key, cacheEntry{Snapshot: saved, generation: generation})
		}
		saved.Unchanged = true
		return saved, err
	}
	listed, err := list()
	if err != nil {
		return snapshot.Snapshot{}, err
	}
	last, _ := s.Cache.get(ctx, s.Payloads.Content, newest, generation)
	tree, memo, err := snapshot.Store(ctx, s.Payloads.Content, listed, last.memo)
	if err != nil {
		return snapshot.Snapshot{}, err
	}
	tree.Revision = revision
	s.Cache.entries().Add(key, cacheEntry{Snapshot: tree, generation: generation})
	s.Cache.entries().Add(newest, cacheEntry{tree, generation, memo})
	return tree, s.Disk.save(ctx, s.Payloads.Content, key, tree)
}
