package bus

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"
)

// localQueue is the [Queue] of a [Local].
type localQueue struct {
	mutex sync.Mutex
	// undelivered is in the order of the log. The jobs of retries go first.
	undelivered []Job
	retries     []localDelivery
	reached     uint64
	notes       map[string]Entry
	// added is closed and replaced whenever there is more to take.
	added chan struct{}
}

func newLocalQueue() *localQueue {
	return &localQueue{notes: map[string]Entry{}, added: make(chan struct{})}
}

func (q *localQueue) add(record Record) {
	q.offer(func() { q.undelivered = append(q.undelivered, Job{record.Message, namespaceIn(record.Name)}) })
}

// offer makes a change that adds a job, and wakes the workers.
func (q *localQueue) offer(change func()) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	change()
	close(q.added)
	q.added = make(chan struct{})
}

func (q *localQueue) Take(ctx context.Context) (*Delivery, error) {
	for ctx.Err() == nil {
		delivery, added := q.takeFirst()
		if delivery != nil {
			return delivery, nil
		}
		select {
		case <-ctx.Done():
		case <-added:
		}
	}
	return nil, ctx.Err()
}

// takeFirst returns a delivery, or else a channel that is closed once there may be one.
func (q *localQueue) takeFirst() (*Delivery, <-chan struct{}) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	var next localDelivery
	switch {
	case len(q.retries) > 0:
		next = q.retries[0]
		q.retries = q.retries[1:]
	case len(q.undelivered) > 0:
		next = localDelivery{queue: q, job: q.undelivered[0]}
		q.undelivered = q.undelivered[1:]
		q.reached = next.job.Sequence
	default:
		return nil, q.added
	}
	next.attempt++
	return &Delivery{Job: next.job, Attempt: next.attempt, Behind: uint64(len(q.undelivered)), msg: next}, nil
}

// Peek finds only the jobs that have not been delivered.
func (q *localQueue) Peek(_ context.Context, from uint64) (Job, error) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	i, _ := slices.BinarySearchFunc(q.undelivered, from, func(job Job, from uint64) int { return cmp.Compare(job.Sequence, from) })
	if i == len(q.undelivered) {
		return Job{}, ErrNotFound
	}
	return q.undelivered[i], nil
}

func (q *localQueue) Reached(context.Context) (uint64, error) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	return q.reached, nil
}

func (q *localQueue) Note(_ context.Context, name string) (Entry, error) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	note, found := q.notes[name]
	if !found {
		return Entry{}, ErrNoEntry
	}
	return note, nil
}

func (q *localQueue) SetNote(_ context.Context, name string, value []byte, revision uint64) error {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	if q.notes[name].Sequence != revision {
		return ErrConflict
	}
	if revision == 0 {
		time.AfterFunc(localNoteTTL, func() { q.dropNote(name) })
	}
	q.notes[name] = Entry{Record: Record{name, Message{revision + 1, value}}, Written: time.Now()}
	return nil
}

// localNoteTTL is longer than any render. Notes expire, so that a command that keeps rendering does not grow.
const localNoteTTL = time.Hour

func (q *localQueue) dropNote(name string) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	delete(q.notes, name)
}

// NoteBusy has nobody to tell.
func (*localQueue) NoteBusy(context.Context) error { return nil }

// localDelivery is the [acknowledger] of a job that has left its queue.
type localDelivery struct {
	queue   *localQueue
	job     Job
	attempt int
}

func (localDelivery) InProgress() error { return nil }

func (localDelivery) Ack() error { return nil }

func (d localDelivery) NakWithDelay(delay time.Duration) error {
	q := d.queue
	time.AfterFunc(delay, func() { q.offer(func() { q.retries = append(q.retries, d) }) })
	return nil
}
