package store

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/sluice-gitops/sluice/bus"
)

// ErrNoRun means that the log has no run with some id.
var ErrNoRun = errors.New("the log has no such run")

// eventsPerRun estimates the events of a run. It is a little more than a full route.
const eventsPerRun = 10

// Run is the events of one run, oldest first. It is never empty.
type Run []Entry

// First returns the event that started the run.
func (r Run) First() Entry { return r[0] }

// Last returns the run's newest event.
func (r Run) Last() Entry { return r[len(r)-1] }

// Requests returns what people have asked of the run.
func (r Run) Requests() (requests []Request) {
	for _, entry := range r {
		requests = append(requests, entry.Requests...)
	}
	return requests
}

// SequenceOf returns the sequence of a run's first event, which its id begins with.
func SequenceOf(id string) uint64 {
	number, _, _ := strings.Cut(id, "-")
	sequence, _ := strconv.ParseUint(number, 10, 64)
	return sequence
}

// Stage returns the outcome of one stage, if the run has got that far.
func (r Run) Stage(name string) (Entry, bool) {
	for _, entry := range r {
		if entry.Stage == name {
			return entry, true
		}
	}
	return Entry{}, false
}

// Run returns the run with the given id. The number before the id's dash is enough.
func (l *Log) Run(ctx context.Context, id string) (Run, error) {
	first, err := l.start(ctx, id)
	if err != nil {
		return nil, fmt.Errorf("run %q: %w", id, err)
	}
	run := Run{first}
	for !run.Last().Ended() {
		entry, err := l.following(ctx, run.Last())
		if err != nil {
			return nil, err
		}
		if entry.Run != first.Run {
			break
		}
		run = append(run, entry)
	}
	return run, nil
}

// following returns the object's next event after entry, or the zero Entry. It first tries the exact
// subject of a success, which NATS can look up. A wildcard makes NATS scan all events in between.
// Among packs it is the other way round: a wrong guess would search all later packs.
func (l *Log) following(ctx context.Context, entry Entry) (Entry, error) {
	if !l.bus.MayBePacked(entry.Sequence) {
		likely := bus.Subject(entry.Object, entry.Next, entry.After(entry.Next))
		if next, err := l.next(ctx, likely, entry.Sequence+1); err == nil && next.Previous == entry.Digest {
			return next, nil
		}
	}
	return l.next(ctx, bus.Subject(entry.Object, "", ""), entry.Sequence+1)
}

func (l *Log) start(ctx context.Context, id string) (Entry, error) {
	number, _, _ := strings.Cut(id, "-")
	sequence, err := strconv.ParseUint(number, 10, 64)
	if err != nil {
		return Entry{}, ErrNoRun
	}
	for entry, err := range l.Events(ctx, bus.Key{}, sequence) {
		isStartOfRun := entry.Stage == Start && entry.Sequence == sequence && strings.HasPrefix(entry.Run, id)
		if err != nil || isStartOfRun {
			return entry, err
		}
		break
	}
	return Entry{}, ErrNoRun
}

// Runs returns the newest limit runs of the objects that match filter, oldest first.
func (l *Log) Runs(ctx context.Context, filter bus.Key, limit int) ([]Run, error) {
	newest, err := l.Head(ctx, filter)
	if err != nil || limit <= 0 {
		return nil, err
	}
	// A stream reads only forwards, so try ever longer tails of it.
	for tail := min(uint64(limit), newest.Sequence) * eventsPerRun; ; tail *= 4 {
		from := newest.Sequence - min(tail, newest.Sequence)
		runs, err := l.runsFrom(ctx, filter, from, limit)
		if err != nil || len(runs) == limit || from == 0 {
			return runs, err
		}
	}
}

func (l *Log) runsFrom(ctx context.Context, filter bus.Key, from uint64, limit int) ([]Run, error) {
	var ids []string
	kept := map[string]Run{}
	for entry, err := range l.Events(ctx, filter, from) {
		if err != nil {
			return nil, err
		}
		if entry.Stage == Start {
			ids = append(ids, entry.Run)
			kept[entry.Run] = Run{entry}
		} else if run, ok := kept[entry.Run]; ok {
			kept[entry.Run] = append(run, entry)
		}
		if len(ids) > limit {
			delete(kept, ids[0])
			ids = ids[1:]
		}
	}
	runs := make([]Run, len(ids))
	for i, id := range ids {
		runs[i] = kept[id]
	}
	return runs, nil
}
