package history

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/sluice-gitops/sluice/api/fleet"
	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/store"
)

const (
	cursorSubject = "cursor"
	// layout changes whenever an existing index must be rebuilt.
	layout = 2
	// quietEvents is how many events that add no row may follow the cursor. Each query rereads them.
	quietEvents = 64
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
	// ahead has the next event of each subject, or the zero Entry.
	subjects := [2]string{starts(bus.Key{}), ends(bus.Key{})}
	var ahead [2]store.Entry
	for i, subject := range subjects {
		ahead[i], err = h.event(ctx, subject, from)
		if err != nil {
			return err
		}
	}
	for {
		i := oldestOf(ahead)
		if ahead[i].Sequence == 0 || ahead[i].Sequence > last {
			return h.saveProgress(ctx)
		}
		if err := h.indexEvent(ctx, ahead[i]); err != nil {
			return err
		}
		h.progress.last = ahead[i]
		h.progress.events++
		ahead[i], err = h.event(ctx, subjects[i], ahead[i].Sequence+1)
		if err != nil {
			return err
		}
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

// claim records entry in the cursor before any of its rows is written. A log that
// lacks the entry is then noticed, even after a crash.
func (h *History) claim(ctx context.Context, entry store.Entry) error {
	if h.cursor.Value.Newest >= entry.Sequence {
		return nil
	}
	return h.moveCursor(ctx, entry, entry.Sequence-1)
}

func (h *History) moveCursor(ctx context.Context, newest store.Entry, done uint64) error {
	moved := h.cursor.Value
	moved.Done = done
	if newest.Sequence > moved.Newest {
		moved.Newest = newest.Sequence
		moved.Digest = newest.Digest
	}
	return h.cursor.Replace(ctx, h.index, moved)
}

// head is what the index knows of an owner, as of one event.
type head struct {
	Owner    bus.Key `json:"owner"`
	Event    uint64  `json:"event"`
	Revision string  `json:"revision,omitempty"`
	// Commits has the terms of the earlier commits that arrived with the revision.
	Commits []string `json:"commits,omitempty"`
	// Spec is, for a HelmRelease, what gave it its spec.
	Spec specCommits `json:"spec,omitzero"`
	// Rendered and Reached are from the last [outcome] that changed the index.
	Rendered string `json:"rendered,omitempty"`
	Reached  string `json:"reached,omitempty"`
}

// indexEvent indexes one event. The head is written last, so a crash leaves the event to be read again.
func (h *History) indexEvent(ctx context.Context, entry store.Entry) error {
	row, err := store.LastRow[head](ctx, h.index, h.subject(heads, none, entry.Object, none))
	if err != nil || row.Value.Event >= entry.Sequence {
		return err
	}
	known := row.Value
	changed := false
	if entry.Revision != "" && (entry.Revision != known.Revision || hasNewSpec(entry, known)) {
		if err := h.claim(ctx, entry); err != nil {
			return err
		}
		if err := h.indexRevision(ctx, entry, &known); err != nil {
			return err
		}
		changed = true
	}
	if entry.Ended() && entry.Object.Kind != fleet.Kind { // a Fleet's trial renders change nothing
		wrote, err := h.indexObjects(ctx, entry, &known)
		if err != nil && !store.Lost(err) { // one damaged run must not hide all later ones
			return err
		}
		changed = changed || wrote
	}
	if !changed {
		return nil
	}
	if err := h.claim(ctx, entry); err != nil {
		return err
	}
	known.Owner = entry.Object
	known.Event = entry.Sequence
	return row.Replace(ctx, h.index, known)
}
