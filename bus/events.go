package bus

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"

	"github.com/nats-io/nats.go/jetstream"
)

// Message is a stored event and its place in the stream.
type Message struct {
	Sequence uint64
	Data     []byte
}

var (
	// ErrNotFound means that no event matches.
	ErrNotFound = errors.New("no such event")
	// ErrConflict means that another writer came first.
	ErrConflict = errors.New("another writer came first")
)

// Append adds an event for key, if key's last event has the sequence after (0 for none). So an
// object's events form one chain with no forks.
func (b *Bus) Append(ctx context.Context, key Key, stage, next string, after uint64, data []byte) (uint64, error) {
	subject, err := eventSubject(key, stage, next)
	if err != nil {
		return 0, err
	}
	if err := b.admit(len(data)); err != nil {
		return 0, fmt.Errorf("appending to the log: %w", err)
	}
	filter := Subject(key, "", "")
	sequence, err := b.events.writeOnce(ctx, filter, after, data, func(ctx context.Context) (uint64, error) {
		return acknowledged(b.js.Publish(ctx, subject, data, jetstream.WithExpectLastSequenceForSubject(after, filter)))
	})
	if err == nil {
		b.ForgetRefusal()
		b.noteAppended(Record{Name: subject, Message: Message{Sequence: sequence, Data: data}})
		return sequence, nil
	}
	b.heads.distrust(key)
	if errors.Is(err, ErrConflict) {
		return 0, err
	}
	return 0, fmt.Errorf("appending to the log: %w", err)
}

// eventSubject refuses a wildcard, with which an append would compare its sequence with other objects' events.
func eventSubject(key Key, stage, next string) (string, error) {
	subject := Subject(key, stage, next)
	if strings.Contains(subject, "*") {
		return "", fmt.Errorf("an event needs a cluster, kind, namespace, name, stage and next stage, and %s lacks one", subject)
	}
	return subject, nil
}

func acknowledged(ack *jetstream.PubAck, err error) (uint64, error) {
	if err != nil {
		return 0, err
	}
	return ack.Sequence, nil
}

// Last returns the newest event that matches filter.
func (b *Bus) Last(ctx context.Context, filter string) (Message, error) {
	return stored(b.events.last(ctx, filter))
}

// Next returns the first event at or after the sequence from that matches filter.
func (b *Bus) Next(ctx context.Context, filter string, from uint64) (Message, error) {
	if b.MayBePacked(from) { // a scan of a pack then makes no request
		if packed, err := b.nextPacked(ctx, filter, from, from+1); packed.Sequence != 0 || err != nil {
			return packed, err
		}
	}
	// The packs are read second, since an event moves to its pack before it loses its own message.
	// With no match here, they have none either: a subject's newest event is never packed.
	own, err := stored(b.events.next(ctx, filter, from))
	if err != nil || own.Sequence == from {
		return own, err
	}
	if packed, err := b.nextPacked(ctx, filter, from, own.Sequence); packed.Sequence != 0 || err != nil {
		return packed, err
	}
	return own, nil
}

// CheckEnd returns [ErrGap] if the log has events at or after the sequence from that [Bus.Next] cannot read.
func (b *Bus) CheckEnd(ctx context.Context, from uint64) error {
	if _, err := stored(b.events.nextOrEnd(ctx, objectEvents, from)); !errors.Is(err, ErrNotFound) {
		return err
	}
	return nil
}

// Count returns how many events of stage each object that matches key has. An event that is being packed counts twice.
func (b *Bus) Count(ctx context.Context, key Key, stage string) (map[Key]uint64, error) {
	subjects, err := b.events.subjects(ctx, Subject(key, stage, ""))
	if err != nil {
		return nil, fmt.Errorf("reading the log: %w", err)
	}
	counts := map[Key]uint64{}
	subjects = maps.Collect(maps.All(subjects)) // it may be nil
	if err := b.countPacked(ctx, Subject(key, stage, ""), subjects); err != nil {
		return nil, err
	}
	for subject, count := range subjects {
		counts[keyIn(subject)] += count
	}
	return counts, nil
}

func stored(msg *jetstream.RawStreamMsg, err error) (Message, error) {
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return Message{}, ErrNotFound
	}
	if err != nil {
		return Message{}, fmt.Errorf("reading the log: %w", err)
	}
	return Message{Sequence: msg.Sequence, Data: msg.Data}, nil
}
