package bus

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// The bounds of the pause before a read of the log. It doubles for as long as an expected event is not there.
const (
	minPollInterval = time.Millisecond
	maxPollInterval = time.Second
)

// tailReader fills a [tail] with the events that other processes append.
//
// It reads from the stream's leader, and uses a plain subscription only to wake up. An ordered
// consumer would live on one node, and stall if that node froze.
type tailReader struct {
	*tail
	bus    *Bus
	filter string
	// announced counts the events that the subscription has seen, and that are still to be read.
	announced atomic.Int64
	wake      chan struct{}
	stop      func()
}

// readTail starts to read the events that match filter. [Bus.Append] adds this process's own to the tail of [allEvents].
func (b *Bus) readTail(ctx context.Context, filter string) (*tailReader, error) {
	r := &tailReader{bus: b, filter: filter, wake: make(chan struct{}, 1)}
	inbox := b.js.Conn().NewRespInbox()
	ownReplies := inbox[:strings.LastIndex(inbox, ".")+1]
	subscription, err := b.js.Conn().Subscribe(filter, func(msg *nats.Msg) {
		if filter != allEvents || !strings.HasPrefix(msg.Reply, ownReplies) {
			r.announced.Add(1)
			r.wakeUp()
		}
	})
	if err != nil {
		return nil, fmt.Errorf("following the log: %w", err)
	}
	reading, cancel := context.WithCancel(context.WithoutCancel(ctx))
	r.stop = func() {
		cancel()
		_ = subscription.Unsubscribe() // it fails only once the connection is closed
	}
	last, err := b.Last(ctx, filter)
	if err != nil && !errors.Is(err, ErrNotFound) {
		r.stop()
		return nil, err
	}
	r.tail = newTail(last.Sequence + 1)
	go r.run(reading)
	return r, nil
}

func (r *tailReader) wakeUp() {
	select {
	case r.wake <- struct{}{}:
	default:
	}
}

func (r *tailReader) run(ctx context.Context) {
	polls := time.NewTicker(maxPollInterval)
	defer polls.Stop()
	for !r.bus.js.Conn().IsClosed() {
		select {
		case <-ctx.Done():
			return
		case <-r.wake:
			r.readExpected(ctx)
		case now := <-polls.C: // a subscription may miss an event
			for r.readNext(ctx) {
			}
			r.trim(now)
		}
	}
}

// isBehind reports whether there is a sign of an event that the tail lacks.
func (r *tailReader) isBehind() bool {
	_, hasGap := r.state()
	return hasGap || r.announced.Load() > 0
}

// readExpected reads until nothing is missing. An event is announced before it is stored, and also if it is refused.
func (r *tailReader) readExpected(ctx context.Context) {
	const giveUpAt = 100 * time.Millisecond
	for pause := minPollInterval; pause < giveUpAt; pause *= 2 {
		if sleep(ctx, pause) != nil {
			return
		}
		for r.isBehind() && r.readNext(ctx) {
			pause = minPollInterval
		}
		if !r.isBehind() {
			return
		}
	}
	r.announced.Store(0)
}

// readNext reports whether the log had another event.
func (r *tailReader) readNext(ctx context.Context) bool {
	end, _ := r.state()
	raw, err := r.bus.events.next(ctx, r.filter, end)
	if err != nil {
		return false
	}
	event := recordOf(raw)
	if !r.hasAppended(event.Sequence) && r.announced.Load() > 0 {
		r.announced.Add(-1)
	}
	r.bus.heads.note(event)
	r.addRead(event)
	return true
}

func recordOf(raw *jetstream.RawStreamMsg) Record {
	return Record{Name: raw.Subject, Message: Message{Sequence: raw.Sequence, Data: raw.Data}}
}
