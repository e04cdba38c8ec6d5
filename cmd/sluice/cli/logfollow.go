package cli

import (
	"context"
	"errors"
	"time"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/internal/history"
	"github.com/sluice-gitops/sluice/internal/view"
)

// pollInterval is how often --follow checks whether serve has started or stopped.
const pollInterval = 200 * time.Millisecond

// followFrom prints found, and then everything after window, until ctx ends. It connects again whenever
// serve restarts. It never hosts the data folder itself, because nothing is appended while serve is stopped.
func (o *logOptions) followFrom(ctx context.Context, found view.Listing, window history.Window) error {
	if err := o.console.Stdout.ListingPart(found, o.format, true); err != nil {
		return err
	}
	o.query.Limit = 0
	waiting := false
	for ; ctx.Err() == nil; sleep(ctx, pollInterval) {
		attached, err := o.attach(ctx)
		if err != nil {
			if !waiting && ctx.Err() == nil {
				o.console.Stderr.Hint("Waiting for sluice serve.")
			}
			waiting = true
			continue
		}
		waiting = false
		err = o.followConnection(ctx, attached, &window)
		sleep(ctx, pollInterval) // a server that is stopping refuses requests before it disconnects
		disconnected := !attached.Connected() || errors.Is(err, context.Canceled)
		attached.Close()
		if !disconnected && ctx.Err() == nil {
			return err
		}
	}
	return o.console.Stdout.Err()
}

func (o *logOptions) attach(ctx context.Context) (*bus.Bus, error) {
	if o.record.store.natsURL != "" {
		return o.record.store.visit(ctx)
	}
	return bus.Attach(ctx, o.record.store.dataDir)
}

// followConnection prints new entries and advances window, until the connection is lost.
// It does not wait for a reconnect, because a restarted serve has another address.
func (o *logOptions) followConnection(ctx context.Context, attached *bus.Bus, window *history.Window) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		for ctx.Err() == nil && attached.Connected() {
			sleep(ctx, pollInterval)
		}
		cancel()
	}()
	past, err := o.open(ctx, attached)
	if err != nil {
		return err
	}
	ended, stop, err := past.Notify(ctx, o.query.OwnerFilter())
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
		if err := o.console.Stdout.ListingPart(found, o.format, false); err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-ended:
		}
	}
}

func sleep(ctx context.Context, length time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(length):
	}
}
