package bus

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"
)

// headTTL covers the steps of one run. It also bounds how long a chain that another process has dropped goes unnoticed.
const headTTL = 5 * time.Second

// heads has the newest event of each object that has lately been read or written.
type heads struct {
	mutex sync.Mutex
	known map[Key]knownHead
	// cleaned is when the expired entries were last removed.
	cleaned time.Time
}

type knownHead struct {
	// Message is zero for an object with no events.
	Message
	at time.Time
}

// RecentHead returns the newest event of an object, or [ErrNotFound], as far as this process has followed the log. It has
// all of this process's own appends. Use it only where a later append, or a call to a follower, corrects an outdated answer.
func (b *Bus) RecentHead(ctx context.Context, key Key) (Message, error) {
	if b.tail.Load() == nil || !key.isWhole() {
		return b.Last(ctx, Subject(key, "", ""))
	}
	head, found := b.heads.get(key)
	if !found || time.Since(head.at) > headTTL || b.HadOutageSince(head.at) {
		began := time.Now()
		last, err := b.Last(ctx, Subject(key, "", ""))
		if err != nil && !errors.Is(err, ErrNotFound) {
			return Message{}, err
		}
		head = b.heads.set(key, last, began)
	}
	if head.Sequence == 0 {
		return Message{}, ErrNotFound
	}
	return head.Message, nil
}

func (h *heads) get(key Key) (head knownHead, found bool) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	head, found = h.known[key]
	return head, found
}

// note takes in an event that has been appended, by any process.
func (h *heads) note(event Record) {
	if subjectMatches(objectEvents, event.Name) { // a pack belongs to no object
		h.set(keyIn(event.Name), event.Message, time.Time{})
	}
}

// set records an object's event, unless a newer one has been recorded since the given time. It returns the one that stands.
func (h *heads) set(key Key, event Message, since time.Time) knownHead {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	if known := h.known[key]; known.Sequence > event.Sequence && known.at.After(since) {
		return known
	}
	now := time.Now()
	if now.Sub(h.cleaned) > headTTL {
		// An entry outlasts any read that began before it was made.
		maps.DeleteFunc(h.known, func(_ Key, head knownHead) bool { return now.Sub(head.at) > retryLimit })
		h.cleaned = now
	}
	if h.known == nil {
		h.known = map[Key]knownHead{}
	}
	h.known[key] = knownHead{event, now}
	return h.known[key]
}

// distrust has the next call for an object's head ask NATS.
func (h *heads) distrust(key Key) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	delete(h.known, key)
}
