package bus

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// JetStream's error codes for a write that it has no room for.
const (
	codeAccountFull jetstream.ErrorCode = 10002
	codeServerFull  jetstream.ErrorCode = 10023
	codeStoreFailed jetstream.ErrorCode = 10077
)

// ErrFull means that a write was refused at a limit of JetStream, or for lack of room on the disk.
var ErrFull = errors.New("the store is full or cannot be written")

// ErrUnreadable means that a record fails JetStream's checksum. Reads skip the record, and JetStream
// can neither replace nor remove it.
var ErrUnreadable = errors.New("its record is damaged on disk: sluice store backup and restore make a store without it")

// ExplainWrite turns JetStream's refusal for lack of room into [ErrFull], and leaves other errors alone.
func ExplainWrite(err error) error {
	if refused, ok := errors.AsType[*jetstream.APIError](err); ok {
		if code := refused.ErrorCode; code == codeAccountFull || code == codeServerFull || code == codeStoreFailed {
			return fmt.Errorf("%w (%s): if retention cannot make room, give JetStream more", ErrFull, refused.Description)
		}
	}
	return err
}

// refusalLasts is longer than a controller waits before it repeats a write.
const refusalLasts = 45 * time.Second

// roomState is what a bus has learned of the room in the store.
type roomState struct {
	// refusal is the last write that found no room. An append that succeeds clears it.
	refusal atomic.Pointer[refusedWrite]
	// serverFull is set once a write has met the server's limit, as opposed to the account's or a stream's.
	serverFull atomic.Bool
	// limit is the server's limit, or 0.
	limit atomic.Int64
}

type refusedWrite struct {
	err error
	at  time.Time
}

// explainWrite is [ExplainWrite] that remembers a refusal.
func (b *Bus) explainWrite(err error) error {
	if refused, ok := errors.AsType[*jetstream.APIError](err); ok && refused.ErrorCode == codeServerFull {
		b.room.serverFull.Store(true)
	}
	err = ExplainWrite(err)
	if errors.Is(err, ErrFull) {
		return b.recordRefusal(err)
	}
	return err
}

func (b *Bus) recordRefusal(err error) error {
	b.room.refusal.Store(&refusedWrite{err: err, at: time.Now()})
	return err
}

// Full returns the [ErrFull] of a recent write on this bus, unless an event has been appended since.
func (b *Bus) Full() error {
	if last := b.room.refusal.Load(); last != nil && time.Since(last.at) < refusalLasts {
		return last.err
	}
	return nil
}

// ForgetRefusal ends [Bus.Full]. Call it when room has been made.
func (b *Bus) ForgetRefusal() { b.room.refusal.Store(nil) }

// Broken returns why the embedded server can no longer write, or nil. To recover, reopen the data folder.
func (b *Bus) Broken() error {
	if b.broken == nil {
		return nil
	}
	return context.Cause(b.broken)
}

// WhileWritable returns a context that also ends once the bus is [Bus.Broken].
func (b *Bus) WhileWritable(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	if b.broken != nil {
		stop := context.AfterFunc(b.broken, cancel)
		context.AfterFunc(ctx, func() { stop() })
	}
	return ctx, cancel
}
