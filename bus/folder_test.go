package bus_test

import (
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/bus"
)

func host(t *testing.T, dir string) *bus.Bus {
	t.Helper()
	b, err := bus.Host(t.Context(), dir, bus.DefaultSyncInterval)
	require.NoError(t, err)
	t.Cleanup(b.Close)
	return b
}

func TestFolderHasOneHost(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	first := host(t, dir)
	_, err := bus.Host(t.Context(), dir, bus.SyncAlways)
	require.ErrorIs(t, err, bus.ErrFolderInUse)
	require.ErrorContains(t, err, dir)
	first.Close()
	require.True(t, host(t, dir).Connected())
}

func TestVisit(t *testing.T) {
	dir := t.TempDir()
	hosted := host(t, dir)
	appendFirst(t, hosted, named("app"), "kept")
	visit := func(t *testing.T) {
		t.Helper()
		visitor, err := bus.Visit(t.Context(), dir)
		require.NoError(t, err)
		defer visitor.Close()
		last, err := visitor.Last(t.Context(), bus.Subject(bus.Key{}, "", ""))
		require.NoError(t, err)
		require.Equal(t, "kept", string(last.Data))
	}
	t.Run("goes through the host", visit)
	t.Run("waits out a host that is stopping", func(t *testing.T) {
		require.NoError(t, os.Remove(filepath.Join(dir, "endpoint")))
		stopped := make(chan struct{})
		go func() { hosted.Close(); close(stopped) }()
		visit(t)
		<-stopped
	})
	t.Run("needs no host, even after one was killed", func(t *testing.T) {
		require.NoError(t, os.WriteFile(filepath.Join(dir, "endpoint"), []byte("stale"), 0o600))
		visit(t)
		require.NoFileExists(t, filepath.Join(dir, "endpoint"))
	})
	t.Run("leaves any other folder as it is", func(t *testing.T) {
		other := t.TempDir()
		_, err := bus.Visit(t.Context(), other)
		require.ErrorContains(t, err, "not a data folder")
		require.NoError(t, os.Remove(other), "still empty")
	})
}

func TestEndpointIsForTheOwnerOnly(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "data")
	host(t, dir)
	for path, mode := range map[string]fs.FileMode{dir: 0o700, filepath.Join(dir, "endpoint"): 0o600} {
		info, err := os.Stat(path)
		require.NoError(t, err)
		require.Equal(t, mode, info.Mode().Perm(), path)
	}
	text, err := os.ReadFile(filepath.Join(dir, "endpoint"))
	require.NoError(t, err)
	endpoint, err := url.Parse(string(text))
	require.NoError(t, err)
	require.Equal(t, "127.0.0.1", endpoint.Hostname())

	for _, user := range []string{"", "sesame@", "reader:sesame@"} {
		_, err = bus.Connect(t.Context(), "nats://"+user+endpoint.Host)
		require.ErrorIs(t, err, nats.ErrAuthorization)
		require.NotContains(t, err.Error(), "sesame")
	}
}

func TestBadURLIsNotQuoted(t *testing.T) {
	for _, address := range []string{
		"nats://reader:sesame@127.0.0.1:port",
		"nats://reader:sesame%zz@127.0.0.1",
		"nats://reader:open,sesame@127.0.0.1",
		"nats://127.0.0.1/sesame@127.0.0.1",
		"nats://127.0.0.1,sesame@127.0.0.1",
	} {
		_, err := bus.Connect(t.Context(), address)
		require.ErrorIs(t, err, bus.ErrBadURL, address)
		require.NotContains(t, err.Error(), "sesame")
	}
}
