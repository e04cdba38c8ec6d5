package kustomize

import (
	"slices"
	"sync"

	"k8s.io/utils/lru"
	"sigs.k8s.io/kustomize/api/resource"
)

const (
	// maxCacheSize limits the bytes that [Bases] holds, and maxFolderSize the bytes for one folder.
	maxCacheSize  = 16 << 20
	maxFolderSize = maxCacheSize / 4
	// maxVersions is how many builds of one folder are cached, for different sources or revisions.
	maxVersions = 4
)

// Bases caches recently built bases, so that overlays of one base build it only once. It is safe for
// concurrent use, and its zero value is empty.
type Bases struct {
	mu sync.Mutex
	// versions maps a baseKey to its builds, newest first.
	versions *lru.Cache
	size     int
	hits     int
}

// baseKey is all that affects a base's build, apart from the files that the build reads.
type baseKey struct {
	dir string
	// decrypts separates the runs that decrypt files from those that do not.
	decrypts bool
	// origin is the base's origin, if the root asks for build metadata.
	origin    resource.Origin
	hasOrigin bool
}

// Sharing wraps work so that the render uses b as its cache of bases. With a nil b, the render builds every base.
func (b *Bases) Sharing(work func(*Render) error) func(*Render) error {
	return func(r *Render) error {
		r.bases = b
		return work(r)
	}
}

// Taken returns the number of cache hits.
func (b *Bases) Taken() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.hits
}

// take returns a cached build that satisfies usable, or nil.
func (b *Bases) take(key baseKey, usable func(*builtBase) bool) *builtBase {
	b.mu.Lock()
	versions := b.versionsOf(key)
	b.mu.Unlock()
	i := slices.IndexFunc(versions, usable)
	if i < 0 {
		return nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.hits++
	return versions[i]
}

func (b *Bases) add(key baseKey, built *builtBase) {
	b.mu.Lock()
	defer b.mu.Unlock()
	versions := []*builtBase{built}
	for _, earlier := range b.versionsOf(key) {
		if earlier.fingerprint != built.fingerprint && len(versions) < maxVersions && totalSize(versions)+earlier.size <= maxFolderSize {
			versions = append(versions, earlier)
		}
	}
	b.versions.Remove(key)
	b.versions.Add(key, versions)
	b.size += totalSize(versions)
	for b.size > maxCacheSize {
		b.versions.RemoveOldest()
	}
}

func (b *Bases) versionsOf(key baseKey) []*builtBase {
	if b.versions == nil {
		b.versions = lru.NewWithEvictionFunc(0, func(_ lru.Key, versions any) { b.size -= totalSize(versions.([]*builtBase)) })
	}
	found, _ := b.versions.Get(key)
	versions, _ := found.([]*builtBase)
	return versions
}

func totalSize(versions []*builtBase) (size int) {
	for _, built := range versions {
		size += built.size
	}
	return size
}
