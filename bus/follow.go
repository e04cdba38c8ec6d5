package bus

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
)

// A follower that finds nothing new looks again after pauses that double between these.
const (
	firstLook = time.Millisecond
	lastLook  = time.Second
)

// Follow calls handle, in order and from one goroutine, with every event that
// matches filter and is appended after Follow returns, until stop is called.
//
// It reads from the stream's leader, woken by the sight of an event on its way
// there. An ordered consumer would live on one node, and stall when that freezes.
func (b *Bus) Follow(ctx context.Context, filter string, handle func(Message)) (stop func(), err error) {
	sighted := make(chan struct{}, 1)
	subscription, err := b.js.Conn().Subscribe(filter, func(*nats.Msg) {
		select {
		case sighted <- struct{}{}:
		default:
		}
	})
	if err != nil {
		return nil, fmt.Errorf("following the log: %w", err)
	}
	following, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop = func() {
		cancel()
		_ = subscription.Unsubscribe() // it fails only once the connection is closed
	}
	last, err := b.Last(ctx, filter)
	if err != nil && !errors.Is(err, ErrNotFound) {
		stop()
		return nil, err
	}
	go b.follow(following, filter, last.Sequence+1, sighted, handle)
	return stop, nil
}

func (b *Bus) follow(ctx context.Context, filter string, from uint64, sighted <-chan struct{}, handle func(Message)) {
	for pause := lastLook; ctx.Err() == nil && !b.js.Conn().IsClosed(); {
		if message, err := b.Next(ctx, filter, from); err == nil {
			handle(message)
			from = message.Sequence + 1
			continue
		}
		select {
		case <-ctx.Done():
		case <-sighted:
			pause = firstLook
		case <-time.After(pause):
			pause = min(2*pause, lastLook)
		}
	}
}
