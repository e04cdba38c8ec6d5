package engine

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestPacedReadersTakeTurnsAtLargePayloads(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPace()
		var through atomic.Int32
		read := func(ctx context.Context, size int) {
			go func() {
				first := p.await(ctx, size)
				if second := p.await(ctx, size); first == nil && second == nil {
					through.Add(1)
				}
			}()
			synctest.Wait()
		}
		var ends []func()
		for range 6 {
			ctx, done := Paced(t.Context())
			ends = append(ends, done)
			read(ctx, pacedBytes/2)
		}
		require.EqualValues(t, 2, through.Swap(0), "a reader needs only one turn")

		small, _ := Paced(t.Context())
		read(small, largePayload)
		read(t.Context(), pacedBytes)
		require.EqualValues(t, 2, through.Swap(0), "a small payload and a reader that is not paced do not wait")

		ends[0]()
		synctest.Wait()
		require.EqualValues(t, 1, through.Swap(0))

		time.Sleep(longestTurn)
		synctest.Wait()
		require.EqualValues(t, 2, through.Swap(0), "readers that hang lose their turns")
	})
}
