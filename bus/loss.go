package bus

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// ErrLost means that the log is no longer the one that was opened, as when a server comes back with an empty disk.
var ErrLost = errors.New("NATS has lost the stream " + eventStream + ": start sluice again, and it goes on with a new log")

// AwaitLoss looks at the log at each interval, and returns [ErrLost], or nil once ctx ends.
// What a process remembers of a log is wrong for the next, so it must not go on.
func (b *Bus) AwaitLoss(ctx context.Context, interval time.Duration) error {
	opened := b.events.CachedInfo().Created
	for missed := false; sleep(ctx, interval) == nil; {
		info, err := b.events.info(ctx)
		missing := errors.Is(err, jetstream.ErrStreamNotFound)
		// Once is not enough: a server that is shutting down says so too.
		if missing && missed || err == nil && !info.Created.Equal(opened) {
			return ErrLost
		}
		missed = missing
	}
	return nil
}
