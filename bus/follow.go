package bus

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
)

// The bounds of a follower's polling interval, which doubles while there is no new event.
const (
	minPollInterval = time.Millisecond
	maxPollInterval = time.Second
)

// Follow calls handle with every event that matches filter and is appended after Follow returns, until
// stop is called. The calls are in order, from one goroutine.
//
// Follow reads from the stream's leader, and uses a plain subscription only to wake up. An ordered
// consumer would live on one node, and stall if that node froze.
func (b *Bus) Follow(ctx context.Context, filter string, handle func(Message)) (stop func(), err error) {
	wake := make(chan struct{}, 1)
	subscription, err := b.js.Conn().Subscribe(filter, func(*nats.Msg) {
		select {
		case wake <- struct{}{}:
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
	go b.follow(following, filter, last.Sequence+1, wake, handle)
	return stop, nil
}

func (b *Bus) follow(ctx context.Context, filter string, from uint64, wake <-chan struct{}, handle func(Message)) {
	for pause := maxPollInterval; ctx.Err() == nil && !b.js.Conn().IsClosed(); {
		if message, err := stored(b.events.next(ctx, filter, from)); err == nil {
			handle(message)
			from = message.Sequence + 1
			continue
		}
		select {
		case <-ctx.Done():
		case <-wake:
			pause = minPollInterval
		case <-time.After(pause):
			pause = min(2*pause, maxPollInterval)
		}
	}
}
