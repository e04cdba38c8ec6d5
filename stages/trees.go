package stages

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/util/cache"

	"github.com/sluice-gitops/sluice/stages/kit/filetree"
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
	tree(ctx context.Context, digest string) (filetree.Tree, error)
}

func (c TreeCache) tree(ctx context.Context, digest string) (filetree.Tree, error) {
	kept, _ := c.decoded.Get(digest)
	if tree, found := kept.(filetree.Tree); found {
		return tree, nil
	}
	tree, err := GetTree(ctx, c.Content, digest)
	if err == nil {
		c.decoded.Add(digest, tree, keepTreesFor)
	}
	return tree, err
}

// GetTree returns the tree that is stored under digest. Its lists may be shared, so do not change them.
func GetTree(ctx context.Context, content Content, digest string) (filetree.Tree, error) {
	if cached, caches := content.(treeSource); caches && digest != "" {
		return cached.tree(ctx, digest)
	}
	payloads := NewPayloads(content, nil)
	TreeSlot.Refer(payloads, digest)
	return TreeSlot.Get(ctx, payloads)
}

// PutTree stores a tree, and returns its digest.
func PutTree(ctx context.Context, content Content, tree filetree.Tree) (string, error) {
	payloads := NewPayloads(content, nil)
	err := TreeSlot.Put(ctx, payloads, tree)
	return TreeSlot.Digest(payloads), err
}

// ReadTree returns a run's tree, through which its remotes can be read too.
func ReadTree(ctx context.Context, payloads *Payloads) (filetree.Tree, error) {
	tree, err := GetTree(ctx, payloads.Content, TreeSlot.Digest(payloads))
	if err != nil || RemotesSlot.Digest(payloads) == "" {
		return tree, err
	}
	tree.Remotes, err = RemotesSlot.Get(ctx, payloads)
	for name, pin := range tree.Remotes.Pins {
		remote, getErr := GetTree(ctx, payloads.Content, pin.Tree)
		tree.Mount(name, remote)
		err = errors.Join(err, getErr)
	}
	return tree, err
}
