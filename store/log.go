// Package store keeps the record of runs: a hash chain of events for each object, and the sealed
// payloads that the events name. Start at [Log] for events, and at [Payloads] for payloads.
package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"k8s.io/utils/lru"

	"github.com/sluice-gitops/sluice/bus"
)

// Log is the events of all runs. It needs no key.
type Log struct {
	bus   Stream
	cache *lru.Cache
}

// Stream has the events of a log. It is a [bus.Bus], a [bus.Local], or the [bus.Excerpt] of a bundle.
type Stream interface {
	Append(ctx context.Context, key bus.Key, stage, next string, after uint64, data []byte) (uint64, error)
	Last(ctx context.Context, filter string) (bus.Message, error)
	RecentHead(ctx context.Context, key bus.Key) (bus.Message, error)
	Next(ctx context.Context, filter string, from uint64) (bus.Message, error)
	Follow(ctx context.Context, filter string, handle func(bus.Message)) (stop func(), err error)
	Count(ctx context.Context, key bus.Key, stage string) (map[bus.Key]uint64, error)
	Age(ctx context.Context) (created time.Time, last uint64, err error)
	MayBePacked(sequence uint64) bool
}

// NewLog returns the log on b.
func NewLog(b Stream) *Log { return &Log{bus: b, cache: lru.New(cacheSize)} }

// Append adds event after head, which is the zero Entry for an object with no
// events. If head is no longer the object's newest, it returns [bus.ErrConflict].
func (l *Log) Append(ctx context.Context, head Entry, event Event) (Entry, error) {
	event.Format = Format
	event.Previous = head.Digest
	data, err := json.Marshal(event)
	if err != nil {
		return Entry{}, fmt.Errorf("encoding an event: %w", err)
	}
	sequence, err := l.bus.Append(ctx, event.Object, event.Stage, event.Next, head.Sequence, data)
	if err != nil {
		return Entry{}, err
	}
	return l.Decode(bus.Message{Sequence: sequence, Data: data})
}

// Head returns the object's newest event, or the zero Entry if it has none.
func (l *Log) Head(ctx context.Context, object bus.Key) (Entry, error) {
	return l.Last(ctx, object, "")
}

// RecentHead is [Log.Head], but may lack what another process has just appended. See [bus.Bus.RecentHead].
func (l *Log) RecentHead(ctx context.Context, object bus.Key) (Entry, error) {
	return l.decodeOrZero(l.bus.RecentHead(ctx, object))
}

// Last returns the object's newest event of stage, or the zero Entry if it has none.
func (l *Log) Last(ctx context.Context, object bus.Key, stage string) (Entry, error) {
	return l.last(ctx, bus.Subject(object, stage, ""))
}

func (l *Log) last(ctx context.Context, subject string) (Entry, error) {
	return l.decodeOrZero(l.bus.Last(ctx, subject))
}

func (l *Log) decodeOrZero(message bus.Message, err error) (Entry, error) {
	if errors.Is(err, bus.ErrNotFound) {
		return Entry{}, nil
	}
	if err != nil {
		return Entry{}, err
	}
	return l.Decode(message)
}

// Events yields the events of the objects that match filter, oldest first,
// starting at the sequence from. It stops after an error.
func (l *Log) Events(ctx context.Context, filter bus.Key, from uint64) iter.Seq2[Entry, error] {
	subject := bus.Subject(filter, "", "")
	return func(yield func(Entry, error) bool) {
		for next := max(from, 1); ; {
			entry, err := l.next(ctx, subject, next)
			if err != nil {
				yield(entry, err)
				return
			}
			if entry.Sequence == 0 || !yield(entry, nil) {
				return
			}
			next = entry.Sequence + 1
		}
	}
}

// From returns the first event at or after a sequence, or the zero Entry if the log has none.
func (l *Log) From(ctx context.Context, sequence uint64) (Entry, error) {
	return l.next(ctx, bus.Subject(bus.Key{}, "", ""), sequence)
}

// Backward yields all events up to the sequence last, newest first. It stops after an error.
func (l *Log) Backward(ctx context.Context, last uint64) iter.Seq2[Entry, error] {
	// A stream reads only forwards, so the log is read in stretches.
	const stretch = 1024
	return func(yield func(Entry, error) bool) {
		oldest, err := l.From(ctx, 1)
		for end := last + 1; err == nil && end > max(oldest.Sequence, 1); end -= min(end, stretch) {
			var entries []Entry
			entries, err = l.between(ctx, end-min(end, stretch), end)
			for _, entry := range slices.Backward(entries) {
				if !yield(entry, nil) {
					return
				}
			}
		}
		if err != nil {
			yield(Entry{}, err)
		}
	}
}

// between returns the events with a sequence in [from, end).
func (l *Log) between(ctx context.Context, from, end uint64) (entries []Entry, err error) {
	for entry, err := range l.Events(ctx, bus.Key{}, from) {
		if err != nil {
			return nil, err
		}
		if entry.Sequence >= end {
			break
		}
		entries = append(entries, entry)
	}
	return entries, nil
}

// next returns the first event at or after the sequence from that matches subject, or the zero Entry.
func (l *Log) next(ctx context.Context, subject string, from uint64) (Entry, error) {
	message, err := l.bus.Next(ctx, subject, from)
	if errors.Is(err, bus.ErrNotFound) {
		return Entry{}, nil
	}
	if err != nil {
		return Entry{}, err
	}
	return Decode(message)
}

// Follow calls handle with each event that is appended from now on, in order,
// until stop is called. An event that cannot be read comes as an error.
func (l *Log) Follow(ctx context.Context, filter bus.Key, handle func(Entry, error)) (stop func(), err error) {
	return l.FollowCallsFor(ctx, filter, "", handle)
}

// FollowCallsFor is [Log.Follow] for the events whose next stage is next. It reads no others.
func (l *Log) FollowCallsFor(ctx context.Context, filter bus.Key, next string, handle func(Entry, error)) (stop func(), err error) {
	return l.bus.Follow(ctx, bus.Subject(filter, "", next), func(message bus.Message) { handle(l.Decode(message)) })
}

// LastCallFor returns the object's newest event whose next stage is next, or the zero Entry if it has none.
func (l *Log) LastCallFor(ctx context.Context, object bus.Key, next string) (Entry, error) {
	return l.last(ctx, bus.Subject(object, "", next))
}
