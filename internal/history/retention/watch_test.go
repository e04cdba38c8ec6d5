package retention_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/internal/history/retention"
)

func TestTheStoreIsPackedWhileACollectionWaits(t *testing.T) {
	a := newApps(smallRig(t, smallStores()["an account's limit"]), 12)
	_, err := a.Content.Put(t.Context(), []byte("unneeded"))
	require.NoError(t, err)
	keeper := a.keeper(retention.Policy{})
	keeper.Settle = day
	a.serve(keeper)
	isSweeping := func() bool {
		sweep, err := a.Content.Sweep(t.Context())
		return err == nil && sweep.InProgress()
	}
	require.Eventually(t, isSweeping, time.Minute, time.Millisecond)
	bound := retention.Bound{}.Of(a.usage())
	for range 2 {
		for a.usage().Used < bound {
			require.NoError(t, a.commit(16))
		}
		require.Eventually(t, func() bool { return a.usage().Used < bound/2 }, time.Minute, time.Millisecond)
	}
	require.True(t, isSweeping())
}

func TestAStoreThatHasRoomAgainIsNotReportedFull(t *testing.T) {
	r := smallRig(t, smallStores()["an account's limit"])
	r.fill(fileSize)
	alerts, stop := r.serve(r.keeper(retention.Policy{}))
	require.Equal(t, retention.FullReason, <-alerts)
	awaitAlert(t, alerts, retention.HistoryDroppedReason)
	stop()
	require.NoError(t, r.Full())
	require.Empty(t, alerts)
}
