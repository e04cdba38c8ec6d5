package bus

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/nats-io/nats.go/jetstream"
)

// clusterReplicas lets a cluster lose any one node.
const clusterReplicas = 3

// errStreamPending means that a stream was created, but the node that answers does not know of it yet.
var errStreamPending = errors.New("the stream is still being created")

// ErrGap means that NATS cannot read past some message, although there are later ones.
var ErrGap = errors.New("NATS cannot read a block of it: restore a backup, or have another replica lead")

// stream wraps a JetStream stream with calls that are retried through a leader election. On a cluster
// it reads from the leader, since other replicas may lag.
type stream struct {
	bus  *Bus
	name string
	jetstream.Stream
}

// open returns the named stream, and calls create if the stream is missing. An existing stream keeps its settings.
func (b *Bus) open(ctx context.Context, name string, create func(context.Context) error) (*stream, error) {
	handle, err := retry(ctx, b, func(ctx context.Context) (jetstream.Stream, error) {
		handle, err := b.js.Stream(ctx, name)
		if !errors.Is(err, jetstream.ErrStreamNotFound) {
			return handle, err
		}
		// Another process may be creating the stream too, with other settings.
		if err := create(ctx); err != nil && !errors.Is(err, jetstream.ErrStreamNameAlreadyInUse) && !errors.Is(err, jetstream.ErrBucketExists) {
			return nil, err
		}
		handle, err = b.js.Stream(ctx, name)
		if errors.Is(err, jetstream.ErrStreamNotFound) {
			err = errStreamPending
		}
		return handle, err
	})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, explainLimit(err))
	}
	if b.clustered() {
		handle.CachedInfo().Config.AllowDirect = false
	}
	return &stream{bus: b, name: name, Stream: handle}, nil
}

func (b *Bus) clustered() bool { return b.cluster != "" }

// last returns the newest message that matches filter, or [jetstream.ErrMsgNotFound].
func (s *stream) last(ctx context.Context, filter string) (*jetstream.RawStreamMsg, error) {
	return retry(ctx, s.bus, func(ctx context.Context) (*jetstream.RawStreamMsg, error) {
		return s.GetLastMsgForSubject(ctx, filter)
	})
}

// next returns the first message at or after the sequence from that matches filter, or [jetstream.ErrMsgNotFound].
func (s *stream) next(ctx context.Context, filter string, from uint64) (*jetstream.RawStreamMsg, error) {
	return retry(ctx, s.bus, func(ctx context.Context) (*jetstream.RawStreamMsg, error) {
		return s.GetMsg(ctx, from, jetstream.WithGetMsgSubject(filter))
	})
}

func (s *stream) info(ctx context.Context) (*jetstream.StreamInfo, error) {
	return retry(ctx, s.bus, func(ctx context.Context) (*jetstream.StreamInfo, error) {
		fresh, err := s.bus.js.Stream(ctx, s.name) // Info would turn the shared handle's direct reads on again
		if err != nil {
			return nil, err
		}
		return fresh.CachedInfo(), nil
	})
}

// subjects counts the messages of each subject that matches filter.
func (s *stream) subjects(ctx context.Context, filter string) (map[string]uint64, error) {
	return retry(ctx, s.bus, func(ctx context.Context) (map[string]uint64, error) {
		fresh, err := s.bus.js.Stream(ctx, s.name)
		if err != nil {
			return nil, err
		}
		info, err := fresh.Info(ctx, jetstream.WithSubjectFilter(filter))
		if err != nil {
			return nil, err
		}
		return info.State.Subjects, nil
	})
}

// all yields the messages that match filter, oldest first. It stops after an error.
func (s *stream) all(ctx context.Context, filter string) iter.Seq2[*jetstream.RawStreamMsg, error] {
	return func(yield func(*jetstream.RawStreamMsg, error) bool) {
		for from := uint64(1); ; {
			msg, err := s.nextOrEnd(ctx, filter, from)
			if errors.Is(err, jetstream.ErrMsgNotFound) {
				return
			}
			if !yield(msg, err) || err != nil {
				return
			}
			from = msg.Sequence + 1
		}
	}
}

// nextOrEnd is next for a reader that must not miss a message. NATS also answers "not found" at a
// block that it cannot load, so nextOrEnd checks that no later message exists.
func (s *stream) nextOrEnd(ctx context.Context, filter string, from uint64) (*jetstream.RawStreamMsg, error) {
	var laterSequence uint64
	for {
		msg, miss := s.next(ctx, filter, from)
		if !errors.Is(miss, jetstream.ErrMsgNotFound) {
			return msg, miss
		}
		switch last, err := s.last(ctx, filter); {
		case err != nil:
			return nil, err
		case last.Sequence < from:
			return nil, miss
		case laterSequence != 0: // this is the second miss, so the later message was not merely new
			return nil, fmt.Errorf("%s, between %d and %d: %w", s.name, from, laterSequence, ErrGap)
		default:
			laterSequence = last.Sequence
		}
	}
}

// purge removes the messages that match filter and come before the sequence end. An end of 0 removes
// all that match.
func (s *stream) purge(ctx context.Context, filter string, end uint64) error {
	_, err := retry(ctx, s.bus, func(ctx context.Context) (struct{}, error) {
		return struct{}{}, s.Purge(ctx, jetstream.WithPurgeSubject(filter), jetstream.WithPurgeSequence(end))
	})
	return err
}
