package bus

import (
	"cmp"
	"slices"
	"sync"
	"time"
)

// A tail forgets its oldest events past these limits. A reader that needs them asks NATS.
const (
	maxTailBytes = 8 << 20
	maxTailAge   = time.Minute
)

// tail is the end of the log in memory. It saves its readers a request each, and NATS a search by subject for each.
// It may still have an event that retention has dropped.
type tail struct {
	mutex sync.Mutex
	// events has all the events with a sequence in [first, end), in order.
	events     []tailEvent
	first, end uint64
	bytes      int
	// early has the events that this process has appended beyond end, by sequence.
	early map[uint64]Record
	// grown is closed, and replaced, when end moves.
	grown chan struct{}
}

type tailEvent struct {
	Record
	added time.Time
}

func newTail(from uint64) *tail {
	return &tail{first: from, end: from, early: map[uint64]Record{}, grown: make(chan struct{})}
}

// addAppended adds an event that this process has appended. It reports whether earlier events are missing.
func (t *tail) addAppended(event Record) (hasGap bool) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if event.Sequence > t.end {
		t.early[event.Sequence] = event
		return true
	}
	t.extend(event)
	return false
}

// addRead adds the answer to a read of the first event at or after the tail's end.
func (t *tail) addRead(event Record) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.extend(event)
}

func (t *tail) extend(event Record) {
	if event.Sequence < t.end {
		return
	}
	now := time.Now()
	for found := true; found; event, found = t.early[t.end] {
		t.events = append(t.events, tailEvent{event, now})
		t.bytes += len(event.Data)
		t.end = event.Sequence + 1
	}
	for sequence := range t.early {
		if sequence < t.end {
			delete(t.early, sequence)
		}
	}
	t.trimLocked(now)
	close(t.grown)
	t.grown = make(chan struct{})
}

func (t *tail) trim(now time.Time) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.trimLocked(now)
}

func (t *tail) trimLocked(now time.Time) {
	for len(t.events) > 0 {
		oldest := t.events[0]
		if t.bytes <= maxTailBytes && now.Sub(oldest.added) <= maxTailAge {
			return
		}
		t.bytes -= len(oldest.Data)
		t.first = oldest.Sequence + 1
		t.events[0] = tailEvent{}
		t.events = t.events[1:]
	}
}

// state returns the first sequence that the tail lacks, and whether the log is known to go on from there.
func (t *tail) state() (end uint64, hasGap bool) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	return t.end, len(t.early) > 0
}

// hasAppended reports whether an event that has just been read came from this process, as far as is known.
func (t *tail) hasAppended(sequence uint64) bool {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	_, isEarly := t.early[sequence]
	return isEarly || sequence < t.end
}

// tailSearch is the result of [tail.search].
type tailSearch struct {
	// match has the sequence 0 if there is none.
	match Record
	// forgotten says that the search began before the tail, and so did not take place.
	forgotten bool
	// end is where the tail ended, and grown is closed once it is longer.
	end   uint64
	grown <-chan struct{}
}

// search looks for the first event at or after the sequence from that matches filter.
func (t *tail) search(filter string, from uint64) tailSearch {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	result := tailSearch{forgotten: from < t.first, end: t.end, grown: t.grown}
	if result.forgotten {
		return result
	}
	start, _ := slices.BinarySearchFunc(t.events, from, func(event tailEvent, from uint64) int { return cmp.Compare(event.Sequence, from) })
	for _, event := range t.events[start:] {
		if subjectMatches(filter, event.Name) {
			result.match = event.Record
			break
		}
	}
	return result
}
