package bus_test

import (
	"context"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/bus"
)

// serveAccount returns the URL of a lone server, whose one account has the given settings.
func serveAccount(t *testing.T, settings string) string {
	t.Helper()
	config := filepath.Join(t.TempDir(), "nats.conf")
	require.NoError(t, os.WriteFile(config, []byte("no_auth_user: sluice\naccounts { A { users: [{user: sluice}], "+settings+" } }"), 0o600))
	options, err := server.ProcessConfigFile(config)
	require.NoError(t, err)
	options.Host, options.Port, options.JetStream, options.StoreDir, options.NoSigs = "127.0.0.1", server.RANDOM_PORT, true, t.TempDir(), true
	lone, err := server.NewServer(options)
	require.NoError(t, err)
	lone.Start()
	t.Cleanup(lone.Shutdown)
	require.True(t, lone.ReadyForConnections(time.Minute))
	return lone.ClientURL()
}

func TestAnAccountsLimitIsNamedWithItsRemedy(t *testing.T) {
	for settings, remedy := range map[string]string{
		"jetstream { max_streams: 2 }":                      "needs five streams",
		"jetstream { max_bytes_required: true }":            "limit the account's storage",
		"jetstream: enabled, limits { max_payload: 100KB }": "max_payload of 102400 bytes",
	} {
		_, err := bus.Connect(t.Context(), serveAccount(t, settings))
		require.ErrorContains(t, err, remedy)
	}
	url := serveAccount(t, "jetstream { max_consumers: 1 }")
	_, err := bus.Connect(t.Context(), url, bus.WithReplicas(3))
	require.ErrorContains(t, err, "--nats-replicas")
	b := connect(t, url)
	_, err = b.Queue(t.Context(), "fetch", time.Minute)
	require.NoError(t, err)
	_, err = b.Queue(t.Context(), "build", time.Minute)
	require.ErrorContains(t, err, "a consumer for each stage")
}

func TestALogThatIsLostOrReplacedIsNoticed(t *testing.T) {
	url := serveAccount(t, "jetstream: enabled")
	b := connect(t, url)
	awhile, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	require.NoError(t, b.AwaitLoss(awhile, time.Millisecond))

	require.NoError(t, operator(t, url).DeleteStream(t.Context(), "SLUICE_EVENTS"))
	require.ErrorIs(t, b.AwaitLoss(t.Context(), time.Millisecond), bus.ErrLost)
	connect(t, url)
	require.ErrorIs(t, b.AwaitLoss(t.Context(), time.Millisecond), bus.ErrLost, "another process has made it anew")
}
