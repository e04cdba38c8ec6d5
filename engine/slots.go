package engine

import "time"

// stalledAfter is how long all slots must stay taken before a spare one is used.
const stalledAfter = 500 * time.Millisecond

// slots bounds the jobs of a worker. The spare ones keep a tenant whose jobs hang, as on a
// cluster or a key service that never answers, from stopping the others.
type slots struct {
	regular chan struct{}
	spare   chan struct{}
	// spareFreed lets a tenant's next job follow the last one at once.
	spareFreed chan struct{}
}

func newSlots(regular, spare int) slots {
	return slots{regular: make(chan struct{}, regular), spare: make(chan struct{}, spare), spareFreed: make(chan struct{}, 1)}
}

// acquire waits for a slot. Free counts the regular slots that were free, so it is 0 for a spare one.
// Only one goroutine may call it.
func (s slots) acquire(isNeeded func() bool) (free int, release func()) {
	for {
		select {
		case s.regular <- struct{}{}:
			return cap(s.regular) - len(s.regular) + 1, func() { <-s.regular }
		case <-s.spareFreed:
		case <-time.After(stalledAfter):
		}
		if len(s.spare) < cap(s.spare) && isNeeded() {
			s.spare <- struct{}{}
			return 0, s.releaseSpare
		}
	}
}

func (s slots) releaseSpare() {
	<-s.spare
	select {
	case s.spareFreed <- struct{}{}:
	default:
	}
}
