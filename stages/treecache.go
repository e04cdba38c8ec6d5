package stages

import (
	"context"
	"time"

	"k8s.io/utils/lru"

	"github.com/sluice-gitops/sluice/stages/kit/filetree"
)

// The limits of a [TreeCache]. The runs for one commit come in a burst, so the cache can be small.
const (
	treeCacheSize = 8
	treeCacheTTL  = 5 * time.Second
	// cachedParts covers about 120,000 files, in 45 MiB. Parts outlast their tree, since the next commit has nearly all of them.
	cachedParts = 1024
	// The parts of a tree with fewer files are quick to read, and its commits would only fill the cache with outdated ones.
	largeTree = 5000
)

// TreeCache is a [Content] that lets [GetTree] decode a source's list of files once for many runs.
type TreeCache struct {
	Content
	decoded, parts *lru.Cache
}

// CacheTrees returns content with an empty cache.
func CacheTrees(content Content) TreeCache {
	return TreeCache{content, lru.New(treeCacheSize), lru.New(cachedParts)}
}

// treeSource is a [TreeCache], or a type that embeds one.
type treeSource interface {
	tree(ctx context.Context, digest string) (filetree.Tree, error)
}

func (c TreeCache) tree(ctx context.Context, digest string) (filetree.Tree, error) {
	cached, _ := c.decoded.Get(digest)
	if tree, found := cached.(filetree.Tree); found {
		return tree, nil
	}
	read := map[string]storedTree{}
	tree, err := joinTree(digest, func(part string) (storedTree, error) {
		cached, _ := c.parts.Get(part)
		if stored, found := cached.(storedTree); found && part != digest {
			return stored, nil
		}
		stored, err := getStoredTree(ctx, c.Content, part)
		if err == nil && part != digest {
			read[part] = stored
		}
		return stored, err
	})
	if len(tree.Files) >= largeTree {
		for part, stored := range read {
			c.parts.Add(part, stored)
		}
	}
	if err == nil {
		c.decoded.Add(digest, tree)
		time.AfterFunc(treeCacheTTL, func() { c.decoded.Remove(digest) })
	}
	return tree, err
}
