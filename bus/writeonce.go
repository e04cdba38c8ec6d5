package bus

import (
	"bytes"
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// JetStream's error codes for a failed compare-and-swap. The second means only that another write is
// in flight, and that write may still fail.
const (
	codeWrongSequence jetstream.ErrorCode = 10071
	codeWriteInFlight jetstream.ErrorCode = 10164
)

const inFlightRetry = 10 * time.Millisecond

// writeOnce retries a compare-and-swap until it has succeeded or has certainly lost. The write must
// put data under filter, if the last message there has the sequence after.
func (s *stream) writeOnce(ctx context.Context, filter string, after uint64, data []byte, write func(context.Context) (uint64, error)) (uint64, error) {
	for unanswered := false; ; {
		sequence, err := retry(ctx, s.bus, func(ctx context.Context) (uint64, error) {
			sequence, err := write(ctx)
			unanswered = unanswered || isTransient(err)
			return sequence, err
		})
		refusal, refused := errors.AsType[*jetstream.APIError](err)
		switch {
		case refused && refusal.ErrorCode == codeWrongSequence && unanswered:
			return s.findOwnWrite(ctx, filter, after, data)
		case refused && refusal.ErrorCode == codeWrongSequence:
			return 0, ErrConflict
		case !refused || refusal.ErrorCode != codeWriteInFlight:
			return sequence, s.bus.explainWrite(err)
		}
		if err := sleep(ctx, inFlightRetry); err != nil {
			return 0, err
		}
	}
}

// findOwnWrite resolves a conflict after an unanswered attempt: the write that came first may be that attempt.
func (s *stream) findOwnWrite(ctx context.Context, filter string, after uint64, data []byte) (uint64, error) {
	winner, err := s.next(ctx, filter, after+1)
	switch {
	case err == nil && bytes.Equal(winner.Data, data):
		return winner.Sequence, nil
	case err == nil || errors.Is(err, jetstream.ErrMsgNotFound):
		return 0, ErrConflict
	}
	return 0, err
}
