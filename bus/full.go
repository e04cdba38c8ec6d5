package bus

import (
	"context"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"
)

// JetStream's error codes for a write that it has no room for.
const (
	codeAccountFull jetstream.ErrorCode = 10002
	codeServerFull  jetstream.ErrorCode = 10023
	codeStoreFailed jetstream.ErrorCode = 10077
)

// ErrFull means that JetStream has refused a write, as it does at a limit or on a full disk.
var ErrFull = errors.New("the store is full or cannot be written")

// ErrUnreadable means that a record fails JetStream's checksum. Reads skip the record, and JetStream
// can neither replace nor remove it.
var ErrUnreadable = errors.New("its record is damaged on disk: sluice store backup and restore make a store without it")

// ExplainWrite turns JetStream's refusal for lack of room into [ErrFull], and leaves other errors alone.
func ExplainWrite(err error) error {
	if refusal, ok := errors.AsType[*jetstream.APIError](err); ok {
		if code := refusal.ErrorCode; code == codeAccountFull || code == codeServerFull || code == codeStoreFailed {
			return fmt.Errorf("%w (%s): give JetStream more room, then keep less with --keep-days or --keep-runs", ErrFull, refusal.Description)
		}
	}
	return err
}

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
