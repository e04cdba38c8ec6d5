package cli

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/pflag"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/store"
)

// maxReplicas is JetStream's limit.
const maxReplicas = 5

// storeFlags say where the log is: in a data folder, or on external NATS servers.
type storeFlags struct {
	dataDir      string
	natsURL      string
	nats         natsFlags
	replicas     int
	keyFile      string
	keySecret    string
	readKeyFiles []string
	sync         syncInterval

	flags *pflag.FlagSet
}

// register adds the flags of a command that opens an existing store.
func (f *storeFlags) register(flags *pflag.FlagSet) {
	f.flags = flags
	flags.StringVar(&f.dataDir, "data-dir", "", "keep the log in `DIR`, with an embedded NATS server (default $XDG_STATE_HOME/sluice, or ~/.local/state/sluice)")
	flags.StringVar(&f.natsURL, "nats", "", "keep the log on the NATS servers at `URL`, in place of a data folder")
	f.nats.register(flags)
	flags.IntVar(&f.replicas, "nats-replicas", 0, "keep `N` copies of the streams that sluice creates (default: 3 on a NATS cluster, else 1)")
	flags.StringVar(&f.keyFile, "key-file", "", "read the sealing key, 32 or more random bytes, from `FILE` (default: the data folder's own key)")
	flags.StringVar(&f.keySecret, "key-secret", "", "take the sealing key from the entry \"key\" of the Secret `NAMESPACE/NAME`; its other entries are used only to decrypt")
	flags.StringArrayVar(&f.readKeyFiles, "read-key-file", nil, "also decrypt with the key in `FILE`, during a rotation; repeatable")
}

// registerHost adds the flags of serve, which hosts the store.
func (f *storeFlags) registerHost(flags *pflag.FlagSet) {
	f.register(flags)
	f.sync = syncInterval(bus.DefaultSyncInterval)
	flags.Var(&f.sync, "sync-interval", `how often the data folder is flushed to disk, or "always"`)
}

// host opens the store and its key for serve, and makes a data folder that is missing.
func (f *storeFlags) host(ctx context.Context) (*bus.Bus, store.Key, error) {
	if err := f.resolve(); err != nil {
		return nil, store.Key{}, err
	}
	if f.natsURL != "" {
		key, err := f.key()
		if err != nil {
			return nil, store.Key{}, err
		}
		report := func(err error) { ctrllog.Log.Error(err, "NATS connection error") } // ctrllog writes to serve's logger
		connected, err := f.connect(ctx, bus.Waiting(), bus.Reporting(report))
		return connected, key, err
	}
	hosted, err := bus.Host(ctx, f.dataDir, time.Duration(f.sync))
	if err != nil {
		return nil, store.Key{}, err
	}
	key, err := f.hostKey(ctx, hosted)
	if err == nil {
		err = store.RecordHostKeys(f.dataDir, key)
	}
	if err != nil {
		hosted.Close()
		return nil, store.Key{}, err
	}
	return hosted, key, nil
}

// visit opens an existing store, whether or not serve is running.
func (f *storeFlags) visit(ctx context.Context) (*bus.Bus, error) {
	if err := f.resolve(); err != nil {
		return nil, err
	}
	if f.natsURL != "" {
		return f.connect(ctx)
	}
	return bus.Visit(ctx, f.dataDir)
}

func (f *storeFlags) connect(ctx context.Context, options ...bus.Option) (*bus.Bus, error) {
	access, err := f.nats.option()
	if err != nil {
		return nil, err
	}
	connected, err := bus.Connect(ctx, f.natsURL, append(options, access, bus.WithReplicas(f.replicas))...)
	return connected, badURLAsUsageError(err)
}

// resolve refuses flags that do not go together, and fills in the default folder.
func (f *storeFlags) resolve() (err error) {
	// An unset shell variable must not quietly select another store.
	for _, name := range []string{"data-dir", "nats", "key-file", "key-secret"} {
		if flag := f.flags.Lookup(name); flag.Changed && flag.Value.String() == "" {
			return usagef("--%s is empty", name)
		}
	}
	if err := f.nats.check(f.natsURL); err != nil {
		return err
	}
	validReplicas := f.replicas >= 1 && f.replicas <= maxReplicas
	switch {
	case f.flags.Changed("nats-replicas") && !validReplicas:
		return usagef("--nats-replicas: want 1 to %d", maxReplicas)
	case f.keyFile != "" && f.keySecret != "":
		return usagef("give --key-file or --key-secret, not both")
	case f.natsURL != "" && f.dataDir != "":
		return usagef("give --data-dir or --nats, not both")
	case f.natsURL != "" && f.flags.Changed("sync-interval"):
		return usagef("--sync-interval is for a data folder; with --nats, set sync_interval on the servers")
	case f.natsURL == "" && f.dataDir == "":
		f.dataDir, err = defaultDataDir()
	}
	return err
}

func defaultDataDir() (string, error) {
	if state := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(state) {
		return filepath.Join(state, "sluice"), nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", usagef("give --data-dir, since %w", err)
	}
	return filepath.Join(home, ".local", "state", "sluice"), nil
}

// syncInterval is a flag that takes a duration or "always".
type syncInterval time.Duration

const syncAlways = "always"

func (s *syncInterval) Set(text string) error {
	if text == syncAlways {
		*s = syncInterval(bus.SyncAlways)
		return nil
	}
	interval, err := time.ParseDuration(text)
	if err != nil || interval <= 0 {
		return errors.New(`want a positive duration, such as 1s, or "always"`)
	}
	*s = syncInterval(interval)
	return nil
}

func (s *syncInterval) String() string {
	if time.Duration(*s) == bus.SyncAlways {
		return syncAlways
	}
	return time.Duration(*s).String()
}

func (s *syncInterval) Type() string { return "duration" }
