package bus

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// ErrLost means that the event stream was deleted or replaced, as when a server restarts with an empty disk.
var ErrLost = errors.New("NATS has lost the stream " + eventStream + ": start sluice again, and it goes on with a new log")

// AwaitLoss checks the log at each interval. It returns [ErrLost], or nil once ctx ends. After a loss
// the process must exit, since its caches describe the old log.
func (b *Bus) AwaitLoss(ctx context.Context, interval time.Duration) error {
	opened := b.events.CachedInfo().Created
	for missed := false; sleep(ctx, interval) == nil; {
		info, err := b.events.info(ctx)
		missing := errors.Is(err, jetstream.ErrStreamNotFound)
		// One miss is not enough: a server that is shutting down also reports a missing stream.
		deleted := missing && missed
		replaced := err == nil && !info.Created.Equal(opened)
		if deleted || replaced {
			return ErrLost
		}
		missed = missing
	}
	return nil
}
