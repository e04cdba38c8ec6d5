package stages

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/util/cache"

	"github.com/sluice-gitops/sluice/stages/kit/filetree"
)

// The limits of a [TreeCache]. The runs for one commit come in a burst, so the cache can be small.
const (
	treeCacheSize = 8
	treeCacheTTL  = 5 * time.Second
)

// TreeCache is a [Content] that lets [GetTree] decode a source's list of files once for many runs.
type TreeCache struct {
	Content
	decoded *cache.LRUExpireCache
}

// CacheTrees returns content with an empty cache.
func CacheTrees(content Content) TreeCache {
	return TreeCache{content, cache.NewLRUExpireCache(treeCacheSize)}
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
	tree, err := GetTree(ctx, c.Content, digest)
	if err == nil {
		c.decoded.Add(digest, tree, treeCacheTTL)
	}
	return tree, err
}
