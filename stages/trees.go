package stages

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/sluice-gitops/sluice/stages/kit/filetree"
)

// A large tree is stored in parts, so that a commit stores only those that it changes. Its payload is then a JSON
// list of the parts' digests, and each part is a tree's payload again. A release that knows no parts cannot decode
// a list, so it never takes such a tree for an empty one.

// maxTreeParts is above the parts of any source within the limits. It ends a cycle in a forged bundle.
const maxTreeParts = 1 << 15

// storedTree is one payload of a tree. It has parts, or else a tree.
type storedTree struct {
	tree  filetree.Tree
	parts []string
}

func getStoredTree(ctx context.Context, content Content, digest string) (stored storedTree, err error) {
	if digest == "" {
		return stored, fmt.Errorf("%s: %w", treeSlotName, ErrEmptySlot)
	}
	encoded, err := content.Get(ctx, digest)
	if err != nil {
		return stored, fmt.Errorf("reading the run's %s: %w", treeSlotName, err)
	}
	if bytes.HasPrefix(encoded, []byte("[")) {
		err = json.Unmarshal(encoded, &stored.parts)
	} else {
		err = json.Unmarshal(encoded, &stored.tree)
	}
	if err != nil {
		return stored, fmt.Errorf("decoding the run's %s: %w", treeSlotName, err)
	}
	return stored, nil
}

// GetTree returns the tree that is stored under digest. Its lists may be shared, so do not change them.
func GetTree(ctx context.Context, content Content, digest string) (filetree.Tree, error) {
	if cached, caches := content.(treeSource); caches && digest != "" {
		return cached.tree(ctx, digest)
	}
	return joinTree(digest, func(part string) (storedTree, error) { return getStoredTree(ctx, content, part) })
}

// TreeParts returns the digests of all payloads that a tree is stored in. It reads each from content, whatever is cached.
func TreeParts(ctx context.Context, content Content, digest string) (digests []string, err error) {
	_, err = joinTree(digest, func(part string) (storedTree, error) {
		digests = append(digests, part)
		return getStoredTree(ctx, content, part)
	})
	return digests, err
}

func joinTree(digest string, get func(digest string) (storedTree, error)) (filetree.Tree, error) {
	var trees []filetree.Tree
	pending := []string{digest} // all trees are at one depth, so this order is theirs
	for i := 0; i < len(pending); i++ {
		stored, err := get(pending[i])
		if err != nil {
			return filetree.Tree{}, err
		}
		if stored.parts == nil {
			trees = append(trees, stored.tree)
		}
		pending = append(pending, stored.parts...)
		if len(pending) > maxTreeParts {
			return filetree.Tree{}, fmt.Errorf("the run's %s has over %d parts", treeSlotName, maxTreeParts)
		}
	}
	return filetree.Join(trees), nil
}

// PutTree stores a tree, and returns its digest.
func PutTree(ctx context.Context, content Content, tree filetree.Tree) (string, error) {
	digests, err := putParts(ctx, content, tree.Split())
	for err == nil && len(digests) > 1 {
		digests, err = putParts(ctx, content, filetree.Cut(digests, func(digest string) string { return digest }))
	}
	if err != nil {
		return "", err
	}
	return digests[0], nil
}

func putParts[T any](ctx context.Context, content Content, parts []T) (digests []string, err error) {
	payloads := NewPayloads(content, nil)
	for _, part := range parts {
		if err := Slot[T](treeSlotName).Put(ctx, payloads, part); err != nil {
			return nil, err
		}
		digests = append(digests, TreeSlot.Digest(payloads))
	}
	return digests, nil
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
