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
	errTakenOutOfTurn = errors.New("another worker has taken the job out of turn")
	errHeld           = errors.New("another worker holds the job")
)

// jobState is the state that workers share about the attempts at one job. JetStream's delivery count
// cannot replace it, since that also grows when NATS loses a delivery or a job is deferred. A job that
// finishes on its first delivery never has its state stored. The states are:
//
//   - free: Holder is empty.
//   - held: Holder is set. If the job is delivered again, the holder counts as crashed.
//   - held out of turn: Holder is set and Ahead is above 0. A delivery is deferred, and decrements
//     Ahead.
type jobState struct {
	// Failures counts transient errors. Deaths counts attempts that began and never reported back.
	Failures int `json:"failures,omitempty"`
	Crashes  int `json:"deaths,omitempty"`
	// Holder is the id of the attempt in progress.
	Holder string `json:"holder,omitempty"`
	// Ahead is the lease of a holder that has no delivery, counted in heartbeats. The holder's heartbeat
	// refills it and each delivery decrements it, so no clocks have to agree.
	Ahead int `json:"ahead,omitempty"`
}

// jobClaim is one attempt's access to a job's state. It is not safe for concurrent use.
type jobClaim struct {
	queue    bus.Queue
	name, id string
	// recorded says that the stored state names this attempt as the holder, or counts it as crashed.
	recorded bool
}

func newJobClaim(queue bus.Queue, head store.Entry) *jobClaim {
	_, hash, _ := strings.Cut(head.Digest, ":") // not the sequence, which a new log would reuse
	return &jobClaim{queue: queue, name: hash, id: rand.Text()}
}

// take claims the job for a delivery, and returns the job's state.
func (c *jobClaim) take(ctx context.Context, redelivered bool) (jobState, error) {
	var ahead bool
	current, err := c.update(ctx, func(state *jobState, stored bool) bool {
		ahead = state.Ahead > 0
		if ahead {
			state.Ahead--
			return true
		}
		if !stored && !redelivered {
			return false
		}
		heldByOther := state.Holder != "" && state.Holder != c.id
		if !stored || heldByOther {
			state.Crashes++
		}
		state.Holder = c.id
		return true
	})
	c.recorded = current.Holder == c.id
	if err == nil && ahead {
		err = errTakenOutOfTurn
	}
	return current, err
}

// takeOutOfTurn claims a job that has not been delivered.
func (c *jobClaim) takeOutOfTurn(ctx context.Context) (jobState, error) {
	current, err := c.update(ctx, func(state *jobState, _ bool) bool {
		if state.Holder != "" {
			return false
		}
		state.Holder = c.id
		state.Ahead = heartbeatsPerLease
		return true
	})
	c.recorded = current.Holder == c.id
	if err == nil && !c.recorded {
		err = errHeld
	}
	return current, err
}

// renew shows that the attempt is alive. If another attempt has counted it as crashed, renew undoes that count.
func (c *jobClaim) renew(ctx context.Context, ahead bool) error {
	if !c.recorded {
		return nil
	}
	current, err := c.update(ctx, func(state *jobState, _ bool) bool {
		before := *state
		if state.Holder != c.id {
			state.Crashes = max(state.Crashes-1, 0)
		} else if ahead {
			state.Ahead = heartbeatsPerLease
		}
		return *state != before
	})
	c.recorded = err != nil || current.Holder == c.id
	return err
}

// release ends an attempt that recorded no outcome.
func (c *jobClaim) release(ctx context.Context, failed bool) error {
	_, err := c.update(ctx, func(state *jobState, _ bool) bool {
		if state.Holder == c.id {
			state.Holder = ""
			state.Ahead = 0
		} else if c.recorded {
			state.Crashes = max(state.Crashes-1, 0)
		}
		if failed {
			state.Failures++
		}
		return true
	})
	return err
}

// update applies edit to the job's state with compare-and-swap. It writes only if edit returns true.
func (c *jobClaim) update(ctx context.Context, edit func(state *jobState, stored bool) bool) (jobState, error) {
	for {
		var state jobState
		note, err := c.queue.Note(ctx, c.name)
		if err != nil && !errors.Is(err, bus.ErrNoEntry) {
			return jobState{}, fmt.Errorf("reading a job's state: %w", err)
		}
		stored := json.Unmarshal(note.Data, &state) == nil // a damaged note only loses the counts
		if !edit(&state, stored) {
			return state, nil
		}
		encoded, err := json.Marshal(state)
		if err == nil {
			err = c.queue.SetNote(ctx, c.name, encoded, note.Sequence)
		}
		if err == nil {
			return state, nil
		}
		if !errors.Is(err, bus.ErrConflict) {
			return jobState{}, fmt.Errorf("writing a job's state: %w", err)
		}
	}
}
