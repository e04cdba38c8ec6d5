package snapshot_test

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/fetch/internal/snapshot"
)

type content map[string][]byte

func (c content) Get(_ context.Context, digest string) ([]byte, error) { return c[digest], nil }

func (c content) Digest(value []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(value)) }

func (c content) Put(_ context.Context, value []byte) (string, error) {
	c[c.Digest(value)] = value
	return c.Digest(value), nil
}

func TestAFileThatIsNotReadAgainKeepsItsMarkOfAPolicy(t *testing.T) {
	const text = "kind: ChangePolicy\n"
	stored := content{}
	opened := 0
	open := func() (io.ReadCloser, error) {
		opened++
		return io.NopCloser(strings.NewReader(text)), nil
	}
	var memo snapshot.Memo
	for _, path := range []string{"a.yaml", "a.yaml", "moved.yaml"} {
		listed := snapshot.Listing{Entries: []snapshot.Entry{{Path: path, Size: int64(len(text)), Version: "1", Open: open}}}
		kept, next, err := snapshot.Store(t.Context(), stored, listed, memo)
		require.NoError(t, err)
		memo = next
		tree, err := stages.GetTree(t.Context(), stored, kept.Digest)
		require.NoError(t, err)
		require.True(t, tree.Files[0].HasPolicy, path)
	}
	require.Equal(t, 1, opened)
}
