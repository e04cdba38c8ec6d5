package bus

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/gofrs/flock"
	"github.com/google/renameio/v2"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"
)

// The files of a data folder, beside JetStream's own.
const (
	lockFile     = "lock"
	endpointFile = "endpoint"
)

const (
	// DefaultSyncInterval bounds what a power cut can lose; see docs/reference/log.md.
	DefaultSyncInterval = time.Second
	// SyncAlways flushes every write to disk before it is acknowledged.
	SyncAlways time.Duration = 0

	// lockWait is long enough for a short command to close the folder.
	lockWait  = 3 * time.Second
	lockRetry = 50 * time.Millisecond
)

// ErrFolderInUse means that another process has the data folder.
var ErrFolderInUse = errors.New("another sluice process is using it")

// Host runs the embedded server on the data folder dir. It creates and locks the folder, since two
// servers would corrupt it. Until Close, the folder has a file with the server's loopback address and
// token, which only the owner can read.
func Host(ctx context.Context, dir string, syncInterval time.Duration) (*Bus, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("creating the data folder: %w", err)
	}
	lock := flock.New(filepath.Join(dir, lockFile))
	waiting, cancel := context.WithTimeout(ctx, lockWait)
	defer cancel()
	if _, err := lock.TryLockContext(waiting, lockRetry); err != nil {
		if errors.Is(err, context.DeadlineExceeded) {
			err = ErrFolderInUse
		}
		return nil, fmt.Errorf("data folder %s: %w", dir, err)
	}
	bus, err := host(ctx, dir, lock, syncInterval)
	if err != nil {
		return nil, err
	}
	bus.volume.takeReserves()
	var tending sync.WaitGroup
	untilClose, stop := context.WithCancel(context.Background())
	tending.Go(func() { bus.volume.tend(untilClose) })
	bus.closers = append(bus.closers, tending.Wait, stop)
	return bus, nil
}

// Visit opens an existing data folder. It connects to the process that hosts the folder, or else hosts
// the folder until Close.
func Visit(ctx context.Context, dir string) (*Bus, error) {
	if _, err := os.Stat(filepath.Join(dir, lockFile)); err != nil {
		return nil, fmt.Errorf("%s is not a data folder of sluice serve; pass the --data-dir or --nats that it uses: %w", dir, err)
	}
	lock := flock.New(filepath.Join(dir, lockFile))
	// A host has the lock, and no endpoint, while it starts and while it stops.
	for deadline := time.Now().Add(startTimeout); ; {
		free, err := lock.TryLock()
		if err != nil {
			return nil, fmt.Errorf("data folder %s: %w", dir, err)
		}
		if free {
			return host(ctx, dir, lock, SyncAlways)
		}
		url, err := os.ReadFile(filepath.Join(dir, endpointFile))
		if err == nil {
			return Connect(ctx, string(url))
		}
		if !errors.Is(err, fs.ErrNotExist) || time.Now().After(deadline) {
			return nil, fmt.Errorf("data folder %s: %w: %w", dir, ErrFolderInUse, err)
		}
		if err := sleep(ctx, lockRetry); err != nil {
			return nil, err
		}
	}
}

func host(ctx context.Context, dir string, lock *flock.Flock, syncInterval time.Duration) (*Bus, error) {
	bus := &Bus{volume: openVolume(dir), closers: []func(){func() { _ = lock.Unlock() }}}
	endpoint := filepath.Join(dir, endpointFile)
	_ = os.Remove(endpoint) // left by a host that was killed
	secret := rand.Text()
	embedded, err := bus.embed(ctx, &server.Options{
		StoreDir:      dir,
		Host:          "127.0.0.1",
		Port:          server.RANDOM_PORT,
		Authorization: secret,
		SyncInterval:  syncInterval,
		SyncAlways:    syncInterval == SyncAlways,
		// The server would fix its limit at the start, while the volume's free space changes.
		JetStreamMaxStore: unknownSize,
	}, jetstream.FileStorage)
	if err != nil {
		return bus.closeOnError(fmt.Errorf("data folder %s: %w", dir, err))
	}
	bus.closers = append(bus.closers, func() { _ = os.Remove(endpoint) })
	url := fmt.Appendf(nil, "nats://%s@%s", secret, embedded.Addr())
	err = renameio.WriteFile(endpoint, url, 0o600)
	if errors.Is(err, syscall.ENOSPC) {
		err = fmt.Errorf("data folder %s: its volume is full, and its reserves are used up: free 16 MiB on the volume", dir)
	}
	return bus.closeOnError(err)
}
