package stages

import (
	"context"
	"errors"

	"github.com/sluice-gitops/sluice/stages/kit/filetree"
)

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

// ReadTree returns a run's tree, with its remotes mounted.
func ReadTree(ctx context.Context, payloads *Payloads) (filetree.Tree, error) {
	tree, err := GetTree(ctx, payloads.Content, TreeSlot.Digest(payloads))
	if err != nil || !RemotesSlot.IsSet(payloads) {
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
