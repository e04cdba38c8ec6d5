package bus

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"strings"

	"github.com/nats-io/nats.go/jetstream"
)

const (
	// gapSubject is the subject of the filler messages that use up the sequences of dropped events. No
	// event filter matches it.
	gapSubject = subjectRoot + ".gap"
	// fillersInFlight is how many fillers are sent before waiting for an acknowledgement.
	fillersInFlight = 2000
	// maxFillers is how many fillers may be stored before they are purged.
	maxFillers = 1 << 20
)

// Record is a stored message. Name is an event's subject, or a payload's name.
type Record struct {
	Name string
	Message
}

// Extent is how much a store holds.
type Extent struct {
	Events, Payloads uint64
	// Last is the highest sequence that an event has had.
	Last uint64
}

// Extent counts the messages of the log, in which a pack is one, and the entries of Payloads.
func (b *Bus) Extent(ctx context.Context) (Extent, error) {
	events, eventsErr := b.events.info(ctx)
	payloads, payloadsErr := b.payloads.info(ctx)
	if err := errors.Join(eventsErr, payloadsErr); err != nil {
		return Extent{}, err
	}
	state := events.State
	return Extent{Events: state.Msgs, Last: state.LastSeq, Payloads: payloads.State.Msgs}, nil
}

// AllEvents yields the log as it is stored: the messages of events and of packs, oldest first. It stops after an error.
func (b *Bus) AllEvents(ctx context.Context) iter.Seq2[Record, error] {
	return b.events.records(ctx, subjectRoot+".*.>", "")
}

// UnpackedEvents is [Bus.AllEvents] without the packs.
func (b *Bus) UnpackedEvents(ctx context.Context) iter.Seq2[Record, error] {
	return b.events.records(ctx, objectEvents, "")
}

// AllPayloads yields every entry of Payloads, with its revision as the sequence. An entry that is
// rewritten meanwhile is yielded again. It stops after an error.
func (b *Bus) AllPayloads(ctx context.Context) iter.Seq2[Record, error] {
	return b.payloads.records(ctx, payloadSubject+">", payloadSubject)
}

func (s *stream) records(ctx context.Context, filter, prefix string) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		for msg, err := range s.all(ctx, filter) {
			if err != nil {
				yield(Record{}, fmt.Errorf("reading %s: %w", s.name, err))
				return
			}
			if !yield(Record{strings.TrimPrefix(msg.Subject, prefix), Message{msg.Sequence, msg.Data}}, nil) {
				return
			}
		}
	}
}

// Refill restores events under their original sequences.
type Refill struct {
	bus           *Bus
	last, fillers uint64
}

// Refill returns a writer that starts after the last event in the log.
func (b *Bus) Refill(ctx context.Context) (*Refill, error) {
	extent, err := b.Extent(ctx)
	return &Refill{bus: b, last: extent.Last}, err
}

// Add appends event, unless the log is already past its sequence. Events must be added in order.
func (r *Refill) Add(ctx context.Context, event Record) error {
	if event.Sequence <= r.last {
		return nil
	}
	for r.last+1 < event.Sequence {
		if err := r.skip(ctx, min(event.Sequence-r.last-1, fillersInFlight)); err != nil {
			return err
		}
	}
	return r.publish(ctx, event.Name, event.Data, event.Sequence)
}

// skip uses up sequences, since a publisher cannot choose one.
func (r *Refill) skip(ctx context.Context, count uint64) error {
	for range count - 1 {
		if err := r.bus.js.Conn().Publish(gapSubject, nil); err != nil {
			return err
		}
	}
	if err := r.publish(ctx, gapSubject, nil, r.last+count); err != nil {
		return err
	}
	r.fillers += count
	if r.fillers < maxFillers {
		return nil
	}
	return r.Flush(ctx)
}

func (r *Refill) publish(ctx context.Context, subject string, data []byte, sequence uint64) error {
	if err := r.bus.admit(len(data)); err != nil {
		return fmt.Errorf("writing event %d: %w", sequence, err)
	}
	if _, err := r.bus.js.Publish(ctx, subject, data, jetstream.WithExpectLastSequence(sequence-1)); err != nil {
		return fmt.Errorf("writing event %d: %w", sequence, ExplainWrite(err))
	}
	r.last = sequence
	return nil
}

// Flush purges the fillers. Call it after the last event.
func (r *Refill) Flush(ctx context.Context) error {
	r.fillers = 0
	return r.bus.events.purge(ctx, gapSubject, 0)
}
