package kustomize

import (
	"slices"
	"sync/atomic"

	"sigs.k8s.io/kustomize/api/resource"

	"github.com/sluice-gitops/sluice/stages/internal/sizedcache"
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
	builds sizedcache.Cache[baseKey, versions]
	hits   atomic.Int64
}

// versions are the builds of one base, newest first.
type versions []*builtBase

// Size implements [sizedcache.Value].
func (v versions) Size() (size int) {
	for _, built := range v {
		size += built.size
	}
	return size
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
func (b *Bases) Taken() int { return int(b.hits.Load()) }

// take returns a cached build that satisfies usable, or nil.
func (b *Bases) take(key baseKey, usable func(*builtBase) bool) *builtBase {
	cached, _ := b.builds.Get(key)
	i := slices.IndexFunc(cached, usable)
	if i < 0 {
		return nil
	}
	b.hits.Add(1)
	return cached[i]
}

// add may drop a version that another render adds at the same time.
func (b *Bases) add(key baseKey, built *builtBase) {
	cached, _ := b.builds.Get(key)
	kept := versions{built}
	for _, earlier := range cached {
		if earlier.fingerprint != built.fingerprint && len(kept) < maxVersions && kept.Size()+earlier.size <= maxFolderSize {
			kept = append(kept, earlier)
		}
	}
	b.builds.Add(key, kept, maxCacheSize)
}
