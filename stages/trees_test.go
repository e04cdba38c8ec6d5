package stages

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/stages/kit/filetree"
)

type mapContent map[string][]byte

func (m mapContent) Put(_ context.Context, value []byte) (string, error) {
	digest := fmt.Sprintf("%x", sha256.Sum256(value))
	m[digest] = value
	return digest, nil
}

func (m mapContent) Get(_ context.Context, digest string) ([]byte, error) {
	if m[digest] == nil {
		return nil, fs.ErrNotExist
	}
	return m[digest], nil
}

func TestATreeComesBackFromItsParts(t *testing.T) {
	for _, size := range []int{1, filetree.MaxPart, 1000, 50_000} {
		ctx := t.Context()
		tree := filetree.Tree{Omitted: []filetree.Omission{{Path: "link"}}, ValuesFiles: []filetree.File{{Digest: "values"}}}
		for i := range size {
			tree.Files = append(tree.Files, filetree.File{Path: fmt.Sprintf("%05d", i), Digest: fmt.Sprint(i)})
		}
		content := mapContent{}
		digest, err := PutTree(ctx, content, tree)
		require.NoError(t, err)
		cache := CacheTrees(content)
		for _, from := range []Content{content, cache} {
			got, err := GetTree(ctx, from, digest)
			require.NoError(t, err)
			require.Equal(t, tree, got)
		}
		require.Equal(t, size > 1000, cache.parts.Len() > 0, "only a large tree's parts are cached")

		parts, err := TreeParts(ctx, content, digest)
		require.NoError(t, err)
		require.ElementsMatch(t, slices.Collect(maps.Keys(content)), parts)
		kept := []Reference{treeAt(digest)}
		for i := 0; i < len(kept); i++ { //nolint:intrange // the loop adds to kept
			nested, err := kept[i].Nested(ctx, content)
			require.NoError(t, err)
			kept = append(kept, nested...)
		}
		require.Len(t, kept, len(parts)+size+1, "retention keeps each part and each file")

		_, err = TreeSlot.Get(ctx, NewPayloads(content, map[string]string{treeSlotName: digest}))
		require.Equal(t, len(parts) > 1, err != nil, "a reader that knows no parts must not see an empty tree")
	}
}

func TestATreeThatIsItsOwnPartIsRefused(t *testing.T) {
	_, err := GetTree(t.Context(), mapContent{"self": []byte(`["self"]`)}, "self")
	require.ErrorContains(t, err, "has over 32768 parts")
}
