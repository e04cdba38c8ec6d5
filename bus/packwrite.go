package bus

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice-gitops/sluice/bus/internal/pack"
)

const (
	// fullPack is the size of the events at which a pack takes no later ones. Each pack spells out every object's
	// digests once, so larger packs save room, and smaller ones memory.
	fullPack = 24 << 20
	// maxPackMessage fits in [minMaxPayload].
	maxPackMessage = 512 << 10
)

// Pack moves events into packs. The sequences must be in order. Never pack the newest event of a subject:
// [Bus.Last], [Bus.Append], [Bus.Follow] and the queues do not look into packs.
func (b *Bus) Pack(ctx context.Context, sequences []uint64) error {
	var packed int
	var err error
	for packed < len(sequences) && err == nil {
		// One round is short, so that it soon frees more room than its packs have taken.
		var added int
		added, err = b.packRound(ctx, sequences[packed:])
		if added == 0 {
			break
		}
		if err := sleep(ctx, 2*listLifetime); err != nil {
			return err
		}
		if err := ForEach(ctx, sequences[packed:packed+added], b.DropEvent); err != nil {
			return err
		}
		packed += added
	}
	return err
}

// packRound writes a few packs, and returns how many of the sequences, from the front, they hold.
func (b *Bus) packRound(ctx context.Context, sequences []uint64) (packed int, err error) {
	const packsPerRound = 8
	for i := 0; i < packsPerRound && packed < len(sequences) && err == nil; i++ {
		err = b.withPacks(ctx, 0, func(entries []*packEntry) error {
			added, err := b.extendPack(ctx, entries, sequences[packed:])
			packed += added
			return err
		})
	}
	return packed, err
}

// extendPack adds events to the pack that precedes the first of them, or to a new pack. It returns how many it added.
func (b *Bus) extendPack(ctx context.Context, entries []*packEntry, sequences []uint64) (added int, err error) {
	following := slices.IndexFunc(entries, func(entry *packEntry) bool { return entry.first > sequences[0] })
	if following >= 0 {
		within, _ := slices.BinarySearch(sequences, entries[following].first)
		sequences = sequences[:within]
		entries = entries[:following]
	}
	var old *openedPack
	var events []pack.Event
	if len(entries) > 0 {
		old, events, err = b.unpack(ctx, entries[len(entries)-1])
		if err != nil {
			return 0, err
		}
	}
	if old != nil && !old.entry.covers(sequences[0]) && isFull(old, events) {
		old = nil
		events = nil
	}
	for size := sizeOf(events); added < len(sequences); added++ {
		extendsRange := old == nil || !old.entry.covers(sequences[added])
		if extendsRange && size >= fullPack {
			break
		}
		msg, err := retry(ctx, b, func(ctx context.Context) (*jetstream.RawStreamMsg, error) {
			return b.events.GetMsg(ctx, sequences[added])
		})
		if errors.Is(err, jetstream.ErrMsgNotFound) {
			continue
		}
		if err != nil {
			return 0, fmt.Errorf("reading the log: %w", err)
		}
		events = append(events, pack.Event{Sequence: msg.Sequence, Subject: msg.Subject, Data: msg.Data})
		size += len(msg.Data)
	}
	slices.SortFunc(events, func(a, b pack.Event) int { return cmp.Compare(a.Sequence, b.Sequence) })
	events = slices.CompactFunc(events, func(a, b pack.Event) bool { return a.Sequence == b.Sequence })
	if err := b.replacePack(ctx, old, events); err != nil {
		return 0, err
	}
	return added, nil
}

func isFull(opened *openedPack, events []pack.Event) bool {
	return sizeOf(events) >= fullPack || opened.size > maxPackMessage*3/4
}

func sizeOf(events []pack.Event) (size int) {
	for _, event := range events {
		size += len(event.Data)
	}
	return size
}

func (b *Bus) unpack(ctx context.Context, entry *packEntry) (*openedPack, []pack.Event, error) {
	opened, err := b.openPack(ctx, entry)
	if err != nil {
		return nil, nil, err
	}
	events, err := opened.Events()
	return opened, events, entry.explain(err)
}

// replacePack writes events, and then deletes old, if that is not nil. If two processes replace the same
// pack, both results stay, so an event may be stored twice but is never lost.
func (b *Bus) replacePack(ctx context.Context, old *openedPack, events []pack.Event) error {
	err := b.writePacks(ctx, events)
	if err == nil && old != nil {
		err = b.DropEvent(ctx, old.sequence)
	}
	return cmp.Or(err, b.ListPacks(ctx))
}

func (b *Bus) writePacks(ctx context.Context, events []pack.Event) error {
	if len(events) == 0 {
		return nil
	}
	encoded, err := pack.Encode(events)
	if err != nil {
		return err
	}
	isTooLarge := len(encoded) > maxPackMessage || sizeOf(events) > 2*fullPack
	if half := len(events) / 2; isTooLarge && half > 0 {
		if err := b.writePacks(ctx, events[:half]); err != nil {
			return err
		}
		return b.writePacks(ctx, events[half:])
	}
	if err := b.admitPack(len(encoded)); err != nil {
		return fmt.Errorf("writing a pack of events: %w", err)
	}
	subject := fmt.Sprintf("%s%d.%d.%.8s", packSubject, events[0].Sequence, events[len(events)-1].Sequence, rand.Text())
	_, err = b.events.writeOnce(ctx, subject, 0, encoded, func(ctx context.Context) (uint64, error) {
		return acknowledged(b.js.Publish(ctx, subject, encoded, jetstream.WithExpectLastSequencePerSubject(0)))
	})
	if err != nil {
		return fmt.Errorf("writing a pack of events: %w", err)
	}
	return nil
}

// DropEvents removes events, packed or not, and returns the sequences that it has not removed. They must be in order.
// A pack that keeps some events is written again, so a full store can refuse that. The other events are still removed.
func (b *Bus) DropEvents(ctx context.Context, sequences []uint64) (left []uint64, err error) {
	var refusal error
	wasPacked := map[uint64]bool{}
	err = b.withPacks(ctx, 0, func(entries []*packEntry) error {
		left = nil
		refusal = nil
		for _, entry := range entries {
			from, _ := slices.BinarySearch(sequences, entry.first)
			end, _ := slices.BinarySearch(sequences, entry.last+1)
			held, err := b.dropFromPack(ctx, entry, sequences[from:max(from, end)])
			if errors.Is(err, ErrFull) {
				refusal = err
				left = append(left, held...)
			} else if err != nil {
				return err
			}
			for _, sequence := range held {
				wasPacked[sequence] = true
			}
		}
		return nil
	})
	for i := 0; i < len(sequences) && err == nil; i++ {
		if !wasPacked[sequences[i]] {
			err = b.DropEvent(ctx, sequences[i])
		}
	}
	if err != nil {
		return sequences, err
	}
	return left, refusal
}

// dropFromPack returns the sequences that the pack held.
func (b *Bus) dropFromPack(ctx context.Context, entry *packEntry, sequences []uint64) (held []uint64, err error) {
	if len(sequences) == 0 {
		return nil, nil
	}
	opened, err := b.openPack(ctx, entry)
	if err != nil {
		return nil, err
	}
	held = slices.DeleteFunc(slices.Clone(sequences), func(sequence uint64) bool { return !opened.Has(sequence) })
	if len(held) == 0 {
		return nil, nil
	}
	events, err := opened.Events()
	if err != nil {
		return nil, entry.explain(err)
	}
	return held, b.replacePack(ctx, opened, slices.DeleteFunc(events, func(event pack.Event) bool {
		_, isDropped := slices.BinarySearch(held, event.Sequence)
		return isDropped
	}))
}

// EventsIn counts the events in a message of the log.
func EventsIn(record Record) int {
	if parsePackSubject(record.Name) == nil {
		return 1
	}
	opened, err := pack.Open(record.Data)
	if err != nil {
		return 0
	}
	return opened.Len()
}
