package engine

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/store"
)

var (
	errTakenAhead = errors.New("another worker has taken the job out of turn")
	errHeld       = errors.New("another worker holds the job")
)

// tally is what has become of the attempts at one job. JetStream's count of
// deliveries cannot tell: it also grows when NATS loses one, or a job is put off.
// A job that is done on its first delivery never has a tally stored.
type tally struct {
	// Failures counts passing errors, and Deaths the workers that began and were not heard of again.
	Failures int `json:"failures,omitempty"`
	Deaths   int `json:"deaths,omitempty"`
	// Holder is the attempt that is under way.
	Holder string `json:"holder,omitempty"`
	// Ahead is the lease of a holder that has no delivery, in heartbeats. Each of its own
	// fills it, and each delivery takes one off, so no two clocks have to agree.
	Ahead int `json:"ahead,omitempty"`
}

// hold is one attempt's part in a tally. It is for one goroutine at a time.
type hold struct {
	queue    *bus.Queue
	name, id string
	// marked says that the tally names this attempt, or counts it among the dead.
	marked bool
}

func newHold(queue *bus.Queue, head store.Entry) *hold {
	_, hash, _ := strings.Cut(head.Digest, ":") // a sequence could come again in a new log
	return &hold{queue: queue, name: hash, id: rand.Text()}
}

// take begins the attempt for a delivery, and returns the tally before it.
func (h *hold) take(ctx context.Context, redelivered bool) (tally, error) {
	var ahead bool
	now, err := h.change(ctx, func(t *tally, stored bool) bool {
		if ahead = t.Ahead > 0; ahead {
			t.Ahead--
			return true
		}
		if !stored && !redelivered {
			return false
		}
		if !stored || t.Holder != "" && t.Holder != h.id {
			t.Deaths++
		}
		t.Holder = h.id
		return true
	})
	if h.marked = now.Holder == h.id; err == nil && ahead {
		err = errTakenAhead
	}
	return now, err
}

// takeAhead begins an attempt at a job that has not been delivered.
func (h *hold) takeAhead(ctx context.Context) (tally, error) {
	now, err := h.change(ctx, func(t *tally, _ bool) bool {
		if t.Holder != "" {
			return false
		}
		t.Holder, t.Ahead = h.id, beatsPerLease
		return true
	})
	if h.marked = now.Holder == h.id; err == nil && !h.marked {
		err = errHeld
	}
	return now, err
}

// renew shows that the attempt lives. If another has taken it for dead, it takes that back.
func (h *hold) renew(ctx context.Context, ahead bool) error {
	if !h.marked {
		return nil
	}
	now, err := h.change(ctx, func(t *tally, _ bool) bool {
		before := *t
		if t.Holder != h.id {
			t.Deaths = max(t.Deaths-1, 0)
		} else if ahead {
			t.Ahead = beatsPerLease
		}
		return *t != before
	})
	h.marked = err != nil || now.Holder == h.id
	return err
}

// release ends an attempt that came to no outcome.
func (h *hold) release(ctx context.Context, failed bool) error {
	_, err := h.change(ctx, func(t *tally, _ bool) bool {
		if t.Holder == h.id {
			t.Holder, t.Ahead = "", 0
		} else if h.marked {
			t.Deaths = max(t.Deaths-1, 0)
		}
		if failed {
			t.Failures++
		}
		return true
	})
	return err
}

// change stores the tally as edit leaves it, if that returns true.
func (h *hold) change(ctx context.Context, edit func(t *tally, stored bool) bool) (tally, error) {
	for {
		var t tally
		note, err := h.queue.Note(ctx, h.name)
		if err != nil && !errors.Is(err, bus.ErrNoEntry) {
			return tally{}, fmt.Errorf("reading a job's tally: %w", err)
		}
		stored := json.Unmarshal(note.Data, &t) == nil // a damaged one only forgets attempts
		if !edit(&t, stored) {
			return t, nil
		}
		encoded, err := json.Marshal(t)
		if err == nil {
			err = h.queue.SetNote(ctx, h.name, encoded, note.Sequence)
		}
		if err == nil {
			return t, nil
		}
		if !errors.Is(err, bus.ErrConflict) {
			return tally{}, fmt.Errorf("writing a job's tally: %w", err)
		}
	}
}
