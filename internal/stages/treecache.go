package stages

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/util/cache"
)

// The runs that follow one commit come in a burst.
const (
	keptTrees    = 8
	keepTreesFor = 5 * time.Second
)

// TreeCache is a [Content] with which [GetTree] decodes a source's list of files once for many runs.
type TreeCache struct {
	Content
	decoded *cache.LRUExpireCache
}

// CacheTrees returns content with an empty cache.
func CacheTrees(content Content) TreeCache {
	return TreeCache{content, cache.NewLRUExpireCache(keptTrees)}
}

// treeSource is a [TreeCache], or whatever embeds one.
type treeSource interface {
	tree(ctx context.Context, digest string) (Tree, error)
}

func (c TreeCache) tree(ctx context.Context, digest string) (Tree, error) {
	kept, _ := c.decoded.Get(digest)
	if tree, found := kept.(Tree); found {
		return tree, nil
	}
	tree, err := GetTree(ctx, c.Content, digest)
	if err == nil {
		c.decoded.Add(digest, tree, keepTreesFor)
	}
	return tree, err
}
