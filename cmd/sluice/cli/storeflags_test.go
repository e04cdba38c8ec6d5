package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/pflag"
	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/store"
)

// hostWith opens the store as serve would, and closes it again.
func hostWith(t *testing.T, args ...string) (store.Key, error) {
	t.Helper()
	var options storeFlags
	flags := pflag.NewFlagSet("serve", pflag.ContinueOnError)
	options.registerHost(flags)
	if err := flags.Parse(args); err != nil {
		return store.Key{}, usageError{err}
	}
	hosted, key, err := options.host(t.Context())
	if err == nil {
		hosted.Close()
	}
	return key, err
}

func TestStoreFlags(t *testing.T) {
	t.Chdir(t.TempDir())
	t.Setenv("XDG_STATE_HOME", t.TempDir())
	require.NoError(t, os.WriteFile("shared.key", []byte(strings.Repeat("k", 32)), 0o600))

	t.Run("a data folder keeps its key", func(t *testing.T) {
		first, err := hostWith(t, "--data-dir=own", "--sync-interval=always")
		require.NoError(t, err)
		again, err := hostWith(t, "--data-dir=own", "--sync-interval=5s")
		require.NoError(t, err)
		require.Equal(t, first.ID, again.ID)
	})
	t.Run("a key file keeps the key out of the folder", func(t *testing.T) {
		_, err := hostWith(t, "--data-dir=apart", "--key-file=shared.key")
		require.NoError(t, err)
		require.NoFileExists(t, filepath.Join("apart", "key"))
	})
	const nats = "--nats=nats://reader:sesame@127.0.0.1:port"
	for args, message := range map[string]string{
		nats:                                    "needs --key-file",
		nats + " --data-dir=own":                "not both",
		nats + " --sync-interval=1s":            "on the servers",
		nats + " --key-file=shared.key":         "want nats://",
		"--nats=":                               "--nats is empty",
		"--data-dir=own --sync-interval=0":      "positive duration",
		"--data-dir=own --sync-interval=seldom": "positive duration",
	} {
		t.Run("a wrong call says "+message, func(t *testing.T) {
			_, err := hostWith(t, strings.Fields(args)...)
			requireWrongCall(t, err, message)
			require.NotContains(t, err.Error(), "sesame")
		})
	}
}
