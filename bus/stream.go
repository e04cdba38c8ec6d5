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

// errUnsettled means that a stream was created, and the node that answers has yet to hear of it.
var errUnsettled = errors.New("the stream is still being created")

// ErrGap means that NATS cannot read on, though there are later messages.
var ErrGap = errors.New("NATS cannot read a block of it: restore a backup, or have another replica lead")

// stream adds calls that outlast an election. On a cluster it
// reads from the leader, since any other replica may lag behind a write.
type stream struct {
	bus  *Bus
	name string
	jetstream.Stream
}

// open returns the stream called name, which it has create make if it is missing.
// It leaves an operator's settings on one that is there.
func (b *Bus) open(ctx context.Context, name string, create func(context.Context) error) (*stream, error) {
	handle, err := persist(ctx, b, func(ctx context.Context) (jetstream.Stream, error) {
		handle, err := b.js.Stream(ctx, name)
		if !errors.Is(err, jetstream.ErrStreamNotFound) {
			return handle, err
		}
		// Another process may be at it too, with other settings.
		if err := create(ctx); err != nil && !errors.Is(err, jetstream.ErrStreamNameAlreadyInUse) && !errors.Is(err, jetstream.ErrBucketExists) {
			return nil, err
		}
		if handle, err = b.js.Stream(ctx, name); errors.Is(err, jetstream.ErrStreamNotFound) {
			err = errUnsettled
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
	return persist(ctx, s.bus, func(ctx context.Context) (*jetstream.RawStreamMsg, error) {
		return s.GetLastMsgForSubject(ctx, filter)
	})
}

// next returns the first message at or after the sequence from that matches filter, or [jetstream.ErrMsgNotFound].
func (s *stream) next(ctx context.Context, filter string, from uint64) (*jetstream.RawStreamMsg, error) {
	return persist(ctx, s.bus, func(ctx context.Context) (*jetstream.RawStreamMsg, error) {
		return s.GetMsg(ctx, from, jetstream.WithGetMsgSubject(filter))
	})
}

func (s *stream) info(ctx context.Context) (*jetstream.StreamInfo, error) {
	return persist(ctx, s.bus, func(ctx context.Context) (*jetstream.StreamInfo, error) {
		fresh, err := s.bus.js.Stream(ctx, s.name) // Info would turn the shared handle's direct reads on again
		if err != nil {
			return nil, err
		}
		return fresh.CachedInfo(), nil
	})
}

// subjects counts the messages of each subject that matches filter.
func (s *stream) subjects(ctx context.Context, filter string) (map[string]uint64, error) {
	return persist(ctx, s.bus, func(ctx context.Context) (map[string]uint64, error) {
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
			if errors.Is(err, jetstream.ErrMsgNotFound) || !yield(msg, err) || err != nil {
				return
			}
			from = msg.Sequence + 1
		}
	}
}

// nextOrEnd is next for one who must have read all. NATS also answers "not found"
// when it comes to a block that it cannot load, with any number of messages behind it.
func (s *stream) nextOrEnd(ctx context.Context, filter string, from uint64) (*jetstream.RawStreamMsg, error) {
	var behind uint64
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
		case behind != 0: // so it had not just been written
			return nil, fmt.Errorf("%s, between %d and %d: %w", s.name, from, behind, ErrGap)
		default:
			behind = last.Sequence
		}
	}
}

// purge removes the messages that match filter and come before the sequence end, or all of them if that is 0.
func (s *stream) purge(ctx context.Context, filter string, end uint64) error {
	_, err := persist(ctx, s.bus, func(ctx context.Context) (struct{}, error) {
		return struct{}{}, s.Purge(ctx, jetstream.WithPurgeSubject(filter), jetstream.WithPurgeSequence(end))
	})
	return err
}
