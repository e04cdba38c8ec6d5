package bus

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"strings"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const startTimeout = 2 * time.Minute // recovery after a crash reads the unsynced blocks

// InMemory starts an embedded server that opens no port and stores everything in memory.
func InMemory(ctx context.Context) (*Bus, error) {
	// JetStream wants a folder even when every stream is in memory.
	dir, err := os.MkdirTemp("", "sluice-")
	if err != nil {
		return nil, err
	}
	bus := &Bus{closers: []func(){func() { _ = os.RemoveAll(dir) }}}
	_, err = bus.embed(ctx, &server.Options{StoreDir: dir, DontListen: true, JetStreamMaxMemory: math.MaxInt64}, jetstream.MemoryStorage)
	return bus.closeOnError(err)
}

// embed starts a server in this process and connects to it.
func (b *Bus) embed(ctx context.Context, options *server.Options, storage jetstream.StorageType) (*server.Server, error) {
	options.ServerName = "sluice"
	options.JetStream = true
	options.NoSigs = true
	embedded, err := server.NewServer(options)
	if err != nil {
		return nil, fmt.Errorf("configuring the embedded NATS server: %w", err)
	}
	fatal := &fatalLog{errors: make(chan error, 1)}
	b.broken, fatal.markBroken = context.WithCancelCause(context.Background())
	embedded.SetLogger(fatal, false, false)
	embedded.Start()
	b.closers = append(b.closers, func() {
		embedded.Shutdown()
		embedded.WaitForShutdown()
	})
	select {
	case err := <-fatal.errors:
		return nil, fmt.Errorf("starting the embedded NATS server: %w", err)
	default:
	}
	if !embedded.ReadyForConnections(startTimeout) {
		return nil, errors.New("the embedded NATS server did not start")
	}
	return embedded, b.connect(ctx, "", storage, newSettings(nil),
		nats.InProcessServer(embedded), nats.Token(options.Authorization), nats.MaxReconnects(-1), nats.ReconnectWait(reconnectWait))
}

// fatalLog captures the server's fatal errors, which the server reports only to its logger.
type fatalLog struct {
	errors     chan error
	markBroken context.CancelCauseFunc
}

func (l *fatalLog) Fatalf(format string, args ...any) {
	select {
	case l.errors <- fmt.Errorf(format, args...):
	default:
	}
}

// Errorf detects a failed write, after which a stream refuses all writes until it is reopened. The
// server has no typed error for this.
func (l *fatalLog) Errorf(format string, args ...any) {
	if _, cause, failed := strings.Cut(fmt.Sprintf(format, args...), "ritical write error: "); failed {
		l.markBroken(fmt.Errorf("the data folder cannot be written (%s): free space on its disk or repair the disk, then restart sluice", cause))
	}
}

func (*fatalLog) Warnf(string, ...any)   {}
func (*fatalLog) Noticef(string, ...any) {}
func (*fatalLog) Debugf(string, ...any)  {}
func (*fatalLog) Tracef(string, ...any)  {}

// Embedded reports whether the server runs in this process.
func (b *Bus) Embedded() bool { return b.broken != nil }
