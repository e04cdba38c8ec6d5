package kustomize

import (
	"slices"
	"sync"

	"k8s.io/utils/lru"
	"sigs.k8s.io/kustomize/api/resource"
)

const (
	// basesWeight bounds the memory of [Bases], and folderWeight the share of one folder.
	basesWeight  = 16 << 20
	folderWeight = basesWeight / 4
	// maxVersions is how many builds of one folder are kept: sources and revisions can differ below it.
	maxVersions = 4
)

// Bases keeps the bases that were built lately, so that their other overlays
// need not build them. It is safe for concurrent use, and its zero value is empty.
type Bases struct {
	mu sync.Mutex
	// versions maps a baseKey to its builds, newest first.
	versions *lru.Cache
	weight   int
	taken    int
}

// baseKey is all that decides a base's build, but for the answers of the tree.
type baseKey struct {
	dir string
	// decrypts sets apart the runs that would not leave an encrypted file as it is.
	decrypts bool
	// origin is where the root takes the base to be, if it asks for build metadata.
	origin    resource.Origin
	hasOrigin bool
}

// Sharing returns work for a run that takes bases from b, and adds its own. With a nil b, it builds them all.
func (b *Bases) Sharing(work func(*Render) error) func(*Render) error {
	return func(r *Render) error {
		r.bases = b
		return work(r)
	}
}

// Taken returns how often a run was spared the build of a base.
func (b *Bases) Taken() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.taken
}

// take returns a build that fits, or nil.
func (b *Bases) take(key baseKey, fits func(*builtBase) bool) *builtBase {
	b.mu.Lock()
	versions := b.versionsOf(key)
	b.mu.Unlock()
	i := slices.IndexFunc(versions, fits)
	if i < 0 {
		return nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.taken++
	return versions[i]
}

func (b *Bases) add(key baseKey, built *builtBase) {
	b.mu.Lock()
	defer b.mu.Unlock()
	versions := []*builtBase{built}
	for _, earlier := range b.versionsOf(key) {
		if earlier.answers != built.answers && len(versions) < maxVersions && weightOf(versions)+earlier.weight <= folderWeight {
			versions = append(versions, earlier)
		}
	}
	b.versions.Remove(key)
	b.versions.Add(key, versions)
	for b.weight += weightOf(versions); b.weight > basesWeight; {
		b.versions.RemoveOldest()
	}
}

func (b *Bases) versionsOf(key baseKey) []*builtBase {
	if b.versions == nil {
		b.versions = lru.NewWithEvictionFunc(0, func(_ lru.Key, versions any) { b.weight -= weightOf(versions.([]*builtBase)) })
	}
	found, _ := b.versions.Get(key)
	versions, _ := found.([]*builtBase)
	return versions
}

func weightOf(versions []*builtBase) (weight int) {
	for _, built := range versions {
		weight += built.weight
	}
	return weight
}
