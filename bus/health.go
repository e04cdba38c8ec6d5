package bus

import (
	"sync"
	"time"
)

// connHealth records the latest failures of a connection.
type connHealth struct {
	mutex       sync.Mutex
	lastOutage  time.Time
	lastRefused time.Time
	// refusal is the permission error at lastRefused.
	refusal error
}

func (h *connHealth) recordOutage() {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	h.lastOutage = time.Now()
}

func (h *connHealth) recordRefusal(err error) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	h.lastRefused = time.Now()
	h.refusal = err
}

// refusalSince returns a permission error that may explain a timeout. The server drops a forbidden
// request, and reports the error asynchronously.
func (h *connHealth) refusalSince(moment time.Time) error {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	if h.lastRefused.Before(moment) {
		return nil
	}
	return h.refusal
}

// HadOutageSince reports whether NATS has been unreachable, or has left a call unanswered, since moment.
func (b *Bus) HadOutageSince(moment time.Time) bool {
	if !b.Connected() {
		return true
	}
	b.health.mutex.Lock()
	defer b.health.mutex.Unlock()
	return b.health.lastOutage.After(moment)
}
