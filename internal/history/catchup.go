package history

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/store"
)

const (
	cursorSubject = "cursor"
	// layout changes whenever an index that is there must be made again.
	layout = 1
	// quietEvents is how many events without news may follow the cursor. Each query reads those again.
	quietEvents = 64
	// maxRefusals is how often one who may not write looks whether another has.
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
	// Witness is the newest event that can have left a row, and Digest that event's.
	Witness uint64 `json:"witness"`
	Digest  string `json:"digest"`
}

// CatchUp brings the index up to the end of the log. It makes it anew if it is
// missing or damaged, or was made from a log that has since been replaced.
func (h *History) CatchUp(ctx context.Context) error { return h.update(ctx, false) }

// Rebuild makes the index anew.
func (h *History) Rebuild(ctx context.Context) error { return h.update(ctx, true) }

func (h *History) update(ctx context.Context, anew bool) error {
	var target uint64
	for rebuilt, refusals := false, 0; ; {
		last, err := h.open(ctx, anew)
		if err == nil {
			rebuilt, anew = rebuilt || anew, false
			target = cmp.Or(target, last)
			err = h.readTo(ctx, min(target, last))
		}
		switch {
		case errors.Is(err, bus.ErrConflict): // another writer is ahead: go on from where it is
		case errors.Is(err, bus.ErrForbidden) && !anew: // a refusal takes seconds, in which serve may have got there
			if refusals++; refusals == maxRefusals {
				return fmt.Errorf("the index is behind the log, and only sluice serve or a NATS user who may write can mend that: %w", err)
			}
		case errors.Is(err, store.ErrBadIndex) && !rebuilt && !anew:
			anew = true
		default:
			return err
		}
	}
}

// open loads the cursor, and returns the log's last sequence.
func (h *History) open(ctx context.Context, anew bool) (last uint64, err error) {
	if h.index, err = h.content.Index(ctx, h.bus); err != nil {
		return 0, err
	}
	if h.cursor, err = store.LastRow[cursor](ctx, h.index, cursorSubject); err != nil && !errors.Is(err, store.ErrBadIndex) {
		return 0, err
	}
	created, last, err := h.bus.Age(ctx)
	if err != nil {
		return 0, err
	}
	known := h.cursor.Value
	witness, err := h.event(ctx, bus.Subject(bus.Key{}, "", ""), known.Witness)
	if err != nil {
		return 0, err
	}
	replaced := witness.Sequence == known.Witness && witness.Digest != known.Digest // a missing one is retention's doing
	if !anew && known.Layout == layout && known.Created.Equal(created) && known.Witness <= last && !replaced {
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
	subjects := [2]string{starts(bus.Key{}), ends(bus.Key{})}
	var ahead [2]store.Entry
	for i := 0; i < len(ahead) && err == nil; i++ {
		ahead[i], err = h.event(ctx, subjects[i], from)
	}
	for err == nil {
		i := 0
		if ahead[0].Sequence == 0 || ahead[1].Sequence != 0 && ahead[1].Sequence < ahead[0].Sequence {
			i = 1
		}
		if ahead[i].Sequence == 0 || ahead[i].Sequence > last {
			break
		}
		if err = h.note(ctx, ahead[i]); err == nil {
			h.progress.last, h.progress.events = ahead[i], h.progress.events+1
			ahead[i], err = h.event(ctx, subjects[i], ahead[i].Sequence+1)
		}
	}
	if known := h.cursor.Value; err != nil || h.progress.events == 0 || h.progress.events < quietEvents && known.Witness <= known.Done {
		return err
	}
	return h.moveCursor(ctx, h.progress.last, h.progress.last.Sequence)
}

// progress is how far this process has read beyond the cursor's row.
type progress struct {
	row    uint64
	last   store.Entry
	events int
}

// resume returns the first sequence to read.
func (h *History) resume(ctx context.Context) (uint64, error) {
	if known := h.progress; known.row == h.cursor.Sequence && known.events > 0 {
		again, err := h.event(ctx, bus.Subject(bus.Key{}, "", ""), known.last.Sequence)
		if err != nil || again.Digest == known.last.Digest {
			return known.last.Sequence + 1, err
		}
	}
	h.progress = progress{row: h.cursor.Sequence}
	return h.cursor.Value.Done + 1, nil
}

// announce comes before any row of entry, so that a log which lacks it is noticed even after a crash.
func (h *History) announce(ctx context.Context, entry store.Entry) error {
	if h.cursor.Value.Witness >= entry.Sequence {
		return nil
	}
	return h.moveCursor(ctx, entry, entry.Sequence-1)
}

func (h *History) moveCursor(ctx context.Context, witness store.Entry, done uint64) error {
	moved := h.cursor.Value
	if moved.Done = done; witness.Sequence > moved.Witness {
		moved.Witness, moved.Digest = witness.Sequence, witness.Digest
	}
	return h.cursor.Replace(ctx, h.index, moved)
}

// head is what the index knows of an owner, as of one event.
type head struct {
	Owner    bus.Key `json:"owner"`
	Event    uint64  `json:"event"`
	Revision string  `json:"revision,omitempty"`
	// Rendered and Reached are those of the last [outcome] with news.
	Rendered string `json:"rendered,omitempty"`
	Reached  string `json:"reached,omitempty"`
}

// note indexes one event. The head is written last, so a crash leaves the event to be read again.
func (h *History) note(ctx context.Context, entry store.Entry) error {
	row, err := store.LastRow[head](ctx, h.index, h.subject(heads, none, entry.Object, none))
	if err != nil || row.Value.Event >= entry.Sequence {
		return err
	}
	known, news := row.Value, false
	if entry.Revision != "" && entry.Revision != known.Revision {
		if err := h.announce(ctx, entry); err != nil {
			return err
		}
		if err := h.noteRevision(ctx, entry, known.Revision); err != nil {
			return err
		}
		known.Revision, news = entry.Revision, true
	}
	if entry.Ended() {
		changed, err := h.noteObjects(ctx, entry, &known)
		if err != nil && !store.Lost(err) { // one damaged run must not hide all later ones
			return err
		}
		news = news || changed
	}
	if !news {
		return nil
	}
	if err := h.announce(ctx, entry); err != nil {
		return err
	}
	known.Owner, known.Event = entry.Object, entry.Sequence
	return row.Replace(ctx, h.index, known)
}
