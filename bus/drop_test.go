package bus

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestChunksOfAPutThatNeverFinishedAreDropped(t *testing.T) {
	b, err := InMemory(t.Context())
	require.NoError(t, err)
	defer b.Close()
	size := func() uint64 {
		status, err := b.Large.Status(t.Context())
		require.NoError(t, err)
		return status.Size()
	}
	_, err = b.Large.PutString(t.Context(), "whole", "body")
	require.NoError(t, err)
	whole := size()
	_, err = b.js.Publish(t.Context(), chunkSubject+"STRAY", []byte("chunk"))
	require.NoError(t, err)

	require.NoError(t, b.DropStrayChunks(t.Context(), time.Now().Add(-time.Hour)))
	require.Greater(t, size(), whole)
	require.NoError(t, b.DropStrayChunks(t.Context(), time.Now().Add(time.Hour)))
	require.Equal(t, whole, size())
	require.NoError(t, b.DropLarge(t.Context(), "whole"))
	require.Zero(t, size())
}
