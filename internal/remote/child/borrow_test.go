package child

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestBorrowedMemoryHoldsUpOthersOnlyForATime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := NewPool(Options{Memory: MinMemory})
		waitOf := func(tenant string) (time.Duration, func()) {
			began := time.Now()
			giveBack := pool.Borrow(t.Context(), tenant)
			return time.Since(began), giveBack
		}
		waited, giveBack := waitOf("a")
		require.Zero(t, waited)
		require.Equal(t, 1, pool.capacity.next(pool.running, tickets("b! b")), "only a small render fits beside it")

		time.AfterFunc(time.Second, giveBack)
		waited, _ = waitOf("b")
		require.Equal(t, time.Second, waited, "the second starts when the first has ended")
		time.Sleep(borrowFor)
		synctest.Wait()
		require.Empty(t, pool.running, "a borrower that hangs loses the memory")

		pool.running = tickets("a!.")
		waited, _ = waitOf("c")
		require.Equal(t, borrowFor, waited, "a runaway render does not stop a borrower")
		waited, giveBack = waitOf("d")
		require.Equal(t, 2*borrowFor, waited, "and borrowers still take turns")
		giveBack()
		require.Empty(t, pool.waiting)
	})
}
