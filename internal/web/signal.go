package web

import (
	"context"
	"sync"
)

// signal tells any number of waiters of the next change.
type signal struct {
	mutex sync.Mutex
	next  chan struct{}
}

// Changed implements [Records].
func (s *signal) Changed() <-chan struct{} {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.next == nil {
		s.next = make(chan struct{})
	}
	return s.next
}

func (s *signal) notify() {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.next != nil {
		close(s.next)
		s.next = nil
	}
}

// semaphore lets as many requests read at once as it has capacity.
type semaphore chan struct{}

// Borrow implements [Records].
func (t semaphore) Borrow(ctx context.Context) (done func(), err error) {
	select {
	case t <- struct{}{}:
		return func() { <-t }, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
