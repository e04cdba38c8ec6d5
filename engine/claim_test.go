package engine

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/store"
)

// claims returns a maker of attempts at one job.
func claims(t *testing.T) func() *jobClaim {
	t.Helper()
	b, err := bus.InMemory(t.Context())
	require.NoError(t, err)
	t.Cleanup(b.Close)
	queue, err := b.Queue(t.Context(), "a", time.Minute)
	require.NoError(t, err)
	return func() *jobClaim { return newJobClaim(queue, store.Entry{Digest: "sha256:abc"}) }
}

func TestAHoldOutOfTurnLastsWhileItIsRenewed(t *testing.T) {
	next := claims(t)
	ahead := next()
	_, err := ahead.takeOutOfTurn(t.Context())
	require.NoError(t, err)
	_, err = next().takeOutOfTurn(t.Context())
	require.ErrorIs(t, err, errHeld)
	for range 3 {
		require.NoError(t, ahead.renew(t.Context(), true))
		for range heartbeatsPerLease {
			_, err = next().take(t.Context(), true)
			require.ErrorIs(t, err, errTakenOutOfTurn)
		}
	}
	before, err := next().take(t.Context(), true)
	require.NoError(t, err)
	require.Equal(t, 1, before.Crashes, "the holder, and none of the deliveries that were put off")
	require.Zero(t, before.Failures)
}

func TestAWorkerThatWasTakenForDeadIsNotCounted(t *testing.T) {
	next := claims(t)
	holder := next()
	require.NoError(t, holder.release(t.Context(), false)) // as at a shutdown
	for range 2 * maxCrashes {
		successor := next()
		before, err := successor.take(t.Context(), true)
		require.NoError(t, err)
		require.LessOrEqual(t, before.Crashes, 1)
		require.NoError(t, holder.renew(t.Context(), false))
		holder = successor
	}
	require.NoError(t, holder.release(t.Context(), false))
	before, err := next().take(t.Context(), true)
	require.NoError(t, err)
	require.Zero(t, before.Crashes)
}
