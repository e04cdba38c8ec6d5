package history

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/store"
)

const (
	cursorSubject = "cursor"
	// layout changes whenever an existing index must be rebuilt.
	layout = 2
	// quietEvents is how many events that add no row may follow the cursor. Each query rereads them.
	quietEvents = 64
	// batchSize is how many events one write of the cursor claims.
	batchSize = 64
	// maxRefusals is how often a reader without write access checks whether a writer has caught up.
	maxRefusals = 3
)

// cursor says how far the index has got, and in which log.
type cursor struct {
	Layout int `json:"layout"`
	// Epoch is part of every subject, so a writer that has yet to notice a rebuild cannot spoil it.
	Epoch   string    `json:"epoch"`
	Created time.Time `json:"created"`
	// Done is the sequence up to which all events are in the index.
	Done uint64 `json:"done"`
	// Newest is the sequence of the newest event that can have a row, and Digest is that event's
	// digest. They reveal a log that was replaced, as by a restore.
	Newest uint64 `json:"witness"`
	Digest string `json:"digest"`
}

// CatchUp brings the index up to the end of the log. It rebuilds an index that is
// missing or damaged, or was made from a log that has since been replaced.
func (h *History) CatchUp(ctx context.Context) error { return h.update(ctx, false) }

// Rebuild discards the index, and builds it again from the log.
func (h *History) Rebuild(ctx context.Context) error { return h.update(ctx, true) }

func (h *History) update(ctx context.Context, rebuild bool) error {
	var target uint64
	var rebuilt bool
	var refusals int
	for {
		last, err := h.open(ctx, rebuild)
		if err == nil {
			rebuilt = rebuilt || rebuild
			rebuild = false
			target = cmp.Or(target, last)
			err = h.readTo(ctx, min(target, last))
		}
		switch {
		case errors.Is(err, bus.ErrConflict): // another writer is ahead: go on from where it is
		case errors.Is(err, bus.ErrForbidden) && !rebuild: // a refusal takes seconds, in which serve may have caught up
			refusals++
			if refusals == maxRefusals {
				return fmt.Errorf("the index is behind the log, and only sluice serve or a NATS user with write access can update it: %w", err)
			}
		case errors.Is(err, store.ErrBadIndex) && !rebuilt && !rebuild:
			rebuild = true
		default:
			return err
		}
	}
}

// open loads the cursor, and returns the log's last sequence.
func (h *History) open(ctx context.Context, rebuild bool) (last uint64, err error) {
	h.index, err = h.content.Index(ctx, h.bus)
	if err != nil {
		return 0, err
	}
	h.cursor, err = store.LastRow[cursor](ctx, h.index, cursorSubject)
	if err != nil && !errors.Is(err, store.ErrBadIndex) {
		return 0, err
	}
	created, last, err := h.stream.Age(ctx)
	if err != nil {
		return 0, err
	}
	known := h.cursor.Value
	newest, err := h.event(ctx, bus.Subject(bus.Key{}, "", ""), known.Newest)
	if err != nil {
		return 0, err
	}
	replaced := newest.Sequence == known.Newest && newest.Digest != known.Digest // retention may have dropped the event
	if !rebuild && known.Layout == layout && known.Created.Equal(created) && known.Newest <= last && !replaced {
		return last, nil
	}
	if err := h.cursor.Replace(ctx, h.index, cursor{Layout: layout, Epoch: rand.Text(), Created: created}); err != nil {
		return 0, err
	}
	return last, h.index.Drop(ctx, ">", h.cursor.Sequence)
}

// readTo indexes the first and the last event of each run, in the log's order.
func (h *History) readTo(ctx context.Context, last uint64) error {
	from, err := h.resume(ctx)
	if err != nil {
		return err
	}
	var batch []store.Entry
	for entry, err := range h.startsAndEnds(ctx, from, last) {
		if err != nil {
			return err
		}
		batch = append(batch, entry)
		if len(batch) == batchSize {
			if err := h.indexBatch(ctx, batch); err != nil {
				return err
			}
			batch = nil
		}
	}
	if err := h.indexBatch(ctx, batch); err != nil {
		return err
	}
	return h.saveProgress(ctx)
}

func (h *History) indexBatch(ctx context.Context, batch []store.Entry) error {
	for _, entry := range batch {
		h.batchEnd = batch[len(batch)-1]
		if err := h.indexEvent(ctx, entry); err != nil {
			return err
		}
		h.progress.last = entry
		h.progress.events++
	}
	return nil
}

// startsAndEnds yields the first and the last events of runs, with a sequence in [from, last]. It stops after an error.
func (h *History) startsAndEnds(ctx context.Context, from, last uint64) iter.Seq2[store.Entry, error] {
	return func(yield func(store.Entry, error) bool) {
		// ahead has the next event of each subject, or the zero Entry.
		subjects := [2]string{starts(bus.Key{}), ends(bus.Key{})}
		var ahead [2]store.Entry
		var err error
		for i := 0; i < len(subjects) && err == nil; i++ {
			ahead[i], err = decodeOrZero(h.stream.NextRecent(ctx, subjects[i], from))
		}
		for err == nil {
			i := oldestOf(ahead)
			if ahead[i].Sequence == 0 || ahead[i].Sequence > last || !yield(ahead[i], nil) {
				return
			}
			ahead[i], err = decodeOrZero(h.stream.NextRecent(ctx, subjects[i], ahead[i].Sequence+1))
		}
		yield(store.Entry{}, err)
	}
}

// oldestOf returns the index of the older entry. A zero Entry counts as the newer.
func oldestOf(entries [2]store.Entry) int {
	secondIsOlder := entries[1].Sequence != 0 && entries[1].Sequence < entries[0].Sequence
	if entries[0].Sequence == 0 || secondIsOlder {
		return 1
	}
	return 0
}

// saveProgress moves the cursor, unless only a few events were read and none added a row.
func (h *History) saveProgress(ctx context.Context) error {
	known := h.cursor.Value
	quiet := h.progress.events < quietEvents && known.Newest <= known.Done
	if h.progress.events == 0 || quiet {
		return nil
	}
	return h.moveCursor(ctx, h.progress.last, h.progress.last.Sequence)
}

// progress is how far this process has read, for as long as no other has moved the cursor.
type progress struct {
	// row is the sequence of the cursor's row.
	row  uint64
	last store.Entry
	// events counts those since that row was written.
	events int
	// owners is what the index has of each owner, as of last.
	owners map[bus.Key]ownerState
}

// resume returns the first sequence to read.
func (h *History) resume(ctx context.Context) (uint64, error) {
	if known := h.progress; known.row == h.cursor.Sequence && known.last.Sequence != 0 {
		again, err := h.event(ctx, bus.Subject(bus.Key{}, "", ""), known.last.Sequence)
		if err != nil || again.Digest == known.last.Digest {
			return known.last.Sequence + 1, err
		}
	}
	h.progress = progress{row: h.cursor.Sequence, owners: map[bus.Key]ownerState{}}
	return h.cursor.Value.Done + 1, nil
}

// claim records in the cursor that entry may have rows, before any is written. A log that
// lacks the entry is then noticed, even after a crash.
func (h *History) claim(ctx context.Context, entry store.Entry) error {
	if h.cursor.Value.Newest >= entry.Sequence {
		return nil
	}
	return h.moveCursor(ctx, h.batchEnd, entry.Sequence-1)
}

func (h *History) moveCursor(ctx context.Context, newest store.Entry, done uint64) error {
	moved := h.cursor.Value
	moved.Done = done
	if newest.Sequence > moved.Newest {
		moved.Newest = newest.Sequence
		moved.Digest = newest.Digest
	}
	if err := h.cursor.Replace(ctx, h.index, moved); err != nil {
		return err
	}
	h.progress.row = h.cursor.Sequence
	h.progress.events = 0
	return nil
}
