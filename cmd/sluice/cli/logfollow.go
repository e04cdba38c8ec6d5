package cli

import (
	"context"
	"errors"
	"time"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/internal/history"
)

// reachInterval is how often a follower looks whether a server has come or gone.
const reachInterval = 200 * time.Millisecond

// followFrom prints found, and then all that comes after window, until ctx ends.
// It never hosts a data folder: nothing can be appended while nobody else does.
func (o *logOptions) followFrom(ctx context.Context, found listing, window history.Window) error {
	if err := found.stream(o.console.stdout, o.output, true); err != nil {
		return err
	}
	o.query.Limit = 0
	for told := false; ctx.Err() == nil; pause(ctx, reachInterval) {
		attached, err := o.attach(ctx)
		if err != nil {
			if !told && ctx.Err() == nil {
				o.console.stderr.line(faint("Waiting for sluice serve."))
			}
			told = true
			continue
		}
		told = false
		err = o.followOn(ctx, attached, &window)
		pause(ctx, reachInterval) // a server that stops refuses requests before it hangs up
		stayed := attached.Connected() && !errors.Is(err, context.Canceled)
		if attached.Close(); stayed && ctx.Err() == nil {
			return err
		}
	}
	return o.console.stdout.err
}

func (o *logOptions) attach(ctx context.Context) (*bus.Bus, error) {
	if o.store.natsURL != "" {
		return o.store.visit(ctx)
	}
	return bus.Attach(ctx, o.store.dataDir)
}

// followOn moves window along until the connection is lost. A serve that starts again has another address.
func (o *logOptions) followOn(ctx context.Context, attached *bus.Bus, window *history.Window) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		for ctx.Err() == nil && attached.Connected() {
			pause(ctx, reachInterval)
		}
		cancel()
	}()
	past, err := o.open(ctx, attached)
	if err != nil {
		return err
	}
	ended, stop, err := past.Notify(ctx, o.query.Owner)
	if err != nil {
		return err
	}
	defer stop()
	for {
		next, err := past.Advance(ctx, *window)
		if err != nil {
			return err
		}
		found, err := o.list(ctx, past, past.Ended, o.query, next)
		if err != nil {
			return err
		}
		*window = next
		if err := found.stream(o.console.stdout, o.output, false); err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-ended:
		}
	}
}

func pause(ctx context.Context, length time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(length):
	}
}
