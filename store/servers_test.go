package store_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/store"
)

func TestServersLackingAKey(t *testing.T) {
	b := inMemory(t)
	now := time.Now()
	oldKey := keyOf(t, "o")
	newKey := keyOf(t, "n")
	behind := store.NewServer(oldKey)
	require.NoError(t, behind.Register(t.Context(), b, now))
	require.NoError(t, store.NewServer(oldKey.AlsoReading(newKey)).Register(t.Context(), b, now))
	lacking := func(at time.Time) []string {
		names, err := store.ServersLacking(t.Context(), b, newKey, at)
		require.NoError(t, err)
		return names
	}

	require.Equal(t, []string{behind.Name}, lacking(now))
	require.Empty(t, lacking(now.Add(2*store.ServerTTL)), "a killed process expires")
	require.NoError(t, behind.Deregister(t.Context(), b, now))
	require.Empty(t, lacking(now))
}
