package bus

import (
	"bytes"
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// JetStream's answers to a failed expectation. The second says only that
// another write is in flight, and that one may yet fail.
const (
	codeWrongSequence jetstream.ErrorCode = 10071
	codeWriteInFlight jetstream.ErrorCode = 10164
)

const inFlightRetry = 10 * time.Millisecond

// writeOnce repeats write until it has won or has surely lost. The write must put
// data under filter, provided that the last message there has the sequence after.
func (s *stream) writeOnce(ctx context.Context, filter string, after uint64, data []byte, write func(context.Context) (uint64, error)) (uint64, error) {
	for unanswered := false; ; {
		sequence, err := persist(ctx, s.bus, func(ctx context.Context) (uint64, error) {
			sequence, err := write(ctx)
			unanswered = unanswered || passing(err)
			return sequence, err
		})
		refusal, refused := errors.AsType[*jetstream.APIError](err)
		switch {
		case refused && refusal.ErrorCode == codeWrongSequence && unanswered:
			return s.landed(ctx, filter, after, data)
		case refused && refusal.ErrorCode == codeWrongSequence:
			return 0, ErrConflict
		case !refused || refusal.ErrorCode != codeWriteInFlight:
			return sequence, ExplainWrite(err)
		}
		if err := sleep(ctx, inFlightRetry); err != nil {
			return 0, err
		}
	}
}

// landed finds out whether the writer that came first was an unanswered try of our own.
func (s *stream) landed(ctx context.Context, filter string, after uint64, data []byte) (uint64, error) {
	winner, err := s.next(ctx, filter, after+1)
	switch {
	case err == nil && bytes.Equal(winner.Data, data):
		return winner.Sequence, nil
	case err == nil || errors.Is(err, jetstream.ErrMsgNotFound):
		return 0, ErrConflict
	}
	return 0, err
}
