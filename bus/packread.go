package bus

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice-gitops/sluice/bus/internal/pack"
)

// Past events may move from their own messages into packs, which are messages of the same stream. Readers see no
// difference. A pack never changes: it is replaced by writing another, and then deleting it.
const (
	// packSubject is followed by the first and the last sequence of the pack's events, and a random name.
	// No event filter matches it.
	packSubject = subjectRoot + ".pack."
	// listLifetime is how long a reader relies on its list of packs. An event's own message outlives the start of its pack by longer.
	listLifetime = time.Second
	// openPacks is how many packs a reader keeps in memory. Each may take some 45 MB.
	openPacks = 2
	// openFor is how long after the last read it keeps them.
	openFor = 3 * time.Second
)

var errPackGone = errors.New("a pack has been replaced")

// packEntry is a pack in the list.
type packEntry struct {
	subject     string
	first, last uint64
	// contents is nil until the pack has been opened. With it, a search skips the pack without reading it again.
	contents atomic.Pointer[packContents]
}

// openedPack is a pack, and the message that holds it.
type openedPack struct {
	*pack.Pack
	entry    *packEntry
	sequence uint64
	size     int
}

// packCache is what a bus knows of the packs.
type packCache struct {
	mutex sync.Mutex
	// entries are in the order of their first events. The list is replaced, and never changed.
	entries  []*packEntry
	listedAt time.Time
	// opened has the most recently opened packs, the newest first.
	opened []*openedPack
	// idle empties opened.
	idle     *time.Timer
	subjects subjectTable
}

// parsePackSubject returns nil for the subject of anything but a pack.
func parsePackSubject(subject string) *packEntry {
	rest, isPack := strings.CutPrefix(subject, packSubject)
	parts := strings.Split(rest, ".")
	if !isPack || len(parts) != 3 || !isEntryName(parts[2]) {
		return nil
	}
	first, firstErr := strconv.ParseUint(parts[0], 10, 64)
	last, lastErr := strconv.ParseUint(parts[1], 10, 64)
	if firstErr != nil || lastErr != nil {
		return nil
	}
	return &packEntry{subject: subject, first: first, last: last}
}

// listPacks returns the packs as they were at most maxAge ago.
func (b *Bus) listPacks(ctx context.Context, maxAge time.Duration) ([]*packEntry, error) {
	if entries, isFresh := b.packs.list(maxAge); isFresh {
		return entries, nil
	}
	began := time.Now()
	subjects, err := b.events.subjects(ctx, packSubject+"*.*.*")
	if err != nil {
		return nil, fmt.Errorf("listing the log's packs: %w", err)
	}
	return b.packs.update(subjects, began), nil
}

func (c *packCache) list(maxAge time.Duration) (entries []*packEntry, isFresh bool) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return c.entries, time.Since(c.listedAt) < maxAge
}

func (c *packCache) update(subjects map[string]uint64, listedAt time.Time) []*packEntry {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if listedAt.Before(c.listedAt) {
		return c.entries
	}
	known := map[string]*packEntry{}
	for _, entry := range c.entries {
		known[entry.subject] = entry
	}
	c.entries = nil
	for subject := range subjects {
		if entry := cmp.Or(known[subject], parsePackSubject(subject)); entry != nil {
			c.entries = append(c.entries, entry)
		}
	}
	slices.SortFunc(c.entries, func(a, b *packEntry) int { return cmp.Compare(a.first, b.first) })
	c.listedAt = listedAt
	c.opened = slices.DeleteFunc(c.opened, func(opened *openedPack) bool { return subjects[opened.entry.subject] == 0 })
	return c.entries
}

func (c *packCache) find(entry *packEntry) *openedPack {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if i := slices.IndexFunc(c.opened, func(opened *openedPack) bool { return opened.entry == entry }); i >= 0 {
		c.keepOpen()
		return c.opened[i]
	}
	return nil
}

func (c *packCache) add(opened *openedPack) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	opened.entry.contents.Store(c.subjects.contentsOf(opened.Subjects, opened.Counts))
	c.opened = append([]*openedPack{opened}, c.opened[:min(len(c.opened), openPacks-1)]...)
	c.keepOpen()
}

// keepOpen restarts the time for which the opened packs stay. The lock is held.
func (c *packCache) keepOpen() {
	if c.idle != nil {
		c.idle.Reset(openFor)
		return
	}
	c.idle = time.AfterFunc(openFor, func() {
		c.mutex.Lock()
		defer c.mutex.Unlock()
		c.opened = nil
	})
}

func (b *Bus) openPack(ctx context.Context, entry *packEntry) (*openedPack, error) {
	if opened := b.packs.find(entry); opened != nil {
		return opened, nil
	}
	msg, err := b.events.last(ctx, entry.subject)
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return nil, errPackGone
	}
	if err != nil {
		return nil, fmt.Errorf("reading the log: %w", err)
	}
	decoded, err := pack.Open(msg.Data)
	if err != nil {
		return nil, entry.explain(err)
	}
	opened := &openedPack{Pack: decoded, entry: entry, sequence: msg.Sequence, size: len(msg.Data)}
	b.packs.add(opened)
	return opened, nil
}

func (e *packEntry) explain(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("events %d to %d: %w", e.first, e.last, err)
}

func (e *packEntry) covers(sequence uint64) bool { return e.first <= sequence && sequence <= e.last }

func (e *packEntry) mayMatch(matches func(subject string) bool) bool {
	contents := e.contents.Load()
	if contents == nil {
		return true
	}
	for range contents.matching(matches) {
		return true
	}
	return false
}

// withPacks calls use with the list of packs, and again with a new list if a pack has been replaced meanwhile.
func (b *Bus) withPacks(ctx context.Context, maxAge time.Duration, use func([]*packEntry) error) error {
	var before []*packEntry
	for ; ; maxAge = 0 {
		entries, err := b.listPacks(ctx, maxAge)
		if err != nil {
			return err
		}
		err = use(entries)
		if !errors.Is(err, errPackGone) {
			return err
		}
		if slices.Equal(entries, before) {
			return fmt.Errorf("a pack of events: %w", ErrUnreadable)
		}
		before = entries
	}
}

// nextPacked returns the first packed event with a sequence in [from, end) that matches filter, or the zero Message.
func (b *Bus) nextPacked(ctx context.Context, filter string, from, end uint64) (found Message, err error) {
	matches := subjectMatcher(filter)
	err = b.withPacks(ctx, listLifetime, func(entries []*packEntry) error {
		for _, entry := range entries {
			if entry.last < from || entry.first >= end || !entry.mayMatch(matches) {
				continue
			}
			opened, err := b.openPack(ctx, entry)
			if err != nil {
				return err
			}
			event, err := opened.Next(from, end, matches)
			if err != nil {
				return entry.explain(err)
			}
			if event.Sequence != 0 {
				found = Message{Sequence: event.Sequence, Data: slices.Clone(event.Data)}
				end = event.Sequence // the ranges of packs may overlap
			}
		}
		return nil
	})
	return found, err
}

// countPacked adds the packed events that match filter to counts.
func (b *Bus) countPacked(ctx context.Context, filter string, counts map[string]uint64) error {
	matches := subjectMatcher(filter)
	return b.withPacks(ctx, listLifetime, func(entries []*packEntry) error {
		for _, entry := range entries {
			if entry.contents.Load() != nil {
				continue
			}
			if _, err := b.openPack(ctx, entry); err != nil {
				return err
			}
		}
		for _, entry := range entries {
			for subject, count := range entry.contents.Load().matching(matches) {
				counts[subject] += count
			}
		}
		return nil
	})
}

// ListPacks brings [Bus.MayBePacked] up to date.
func (b *Bus) ListPacks(ctx context.Context) error {
	_, err := b.listPacks(ctx, 0)
	return err
}

// MayBePacked reports whether a sequence is in the range of a pack, as far as this bus has seen. It makes no request.
func (b *Bus) MayBePacked(sequence uint64) bool {
	entries, _ := b.packs.list(0)
	return slices.ContainsFunc(entries, func(entry *packEntry) bool { return entry.covers(sequence) })
}

// PackedSize returns an event's share of its pack, in bytes, or 0 if the event is not packed.
func (b *Bus) PackedSize(ctx context.Context, sequence uint64) (size int64, err error) {
	err = b.withPacks(ctx, listLifetime, func(entries []*packEntry) error {
		for _, entry := range entries {
			if !entry.covers(sequence) {
				continue
			}
			opened, err := b.openPack(ctx, entry)
			if err != nil {
				return err
			}
			if opened.Has(sequence) {
				size = int64(opened.size/opened.Len() + 1)
			}
		}
		return nil
	})
	return size, err
}
