package engine

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/store"
)

// holds returns a maker of attempts at one job.
func holds(t *testing.T) func() *hold {
	t.Helper()
	b, err := bus.InMemory(t.Context())
	require.NoError(t, err)
	t.Cleanup(b.Close)
	queue, err := b.Queue(t.Context(), "a", time.Minute)
	require.NoError(t, err)
	return func() *hold { return newHold(queue, store.Entry{Digest: "sha256:abc"}) }
}

func TestAHoldOutOfTurnLastsWhileItIsRenewed(t *testing.T) {
	next := holds(t)
	ahead := next()
	_, err := ahead.takeAhead(t.Context())
	require.NoError(t, err)
	_, err = next().takeAhead(t.Context())
	require.ErrorIs(t, err, errHeld)
	for range 3 {
		require.NoError(t, ahead.renew(t.Context(), true))
		for range beatsPerLease {
			_, err = next().take(t.Context(), true)
			require.ErrorIs(t, err, errTakenAhead)
		}
	}
	before, err := next().take(t.Context(), true)
	require.NoError(t, err)
	require.Equal(t, 1, before.Deaths, "the holder, and none of the deliveries that were put off")
	require.Zero(t, before.Failures)
}

func TestAWorkerThatWasTakenForDeadIsNotCounted(t *testing.T) {
	next := holds(t)
	holder := next()
	require.NoError(t, holder.release(t.Context(), false)) // as at a shutdown
	for range 2 * maxDeaths {
		successor := next()
		before, err := successor.take(t.Context(), true)
		require.NoError(t, err)
		require.LessOrEqual(t, before.Deaths, 1)
		require.NoError(t, holder.renew(t.Context(), false))
		holder = successor
	}
	require.NoError(t, holder.release(t.Context(), false))
	before, err := next().take(t.Context(), true)
	require.NoError(t, err)
	require.Zero(t, before.Deaths)
}
