package bus

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"
)

// Local is a log and its queues, in the memory of one process. It behaves as a [Bus] does, and costs no server and no
// request. It is safe for concurrent use. Callers must not change the data that they append or read.
type Local struct {
	created time.Time

	mutex sync.Mutex
	all   Excerpt
	// chains has each object's events again, by [chainOf].
	chains map[string]*Excerpt
	last   uint64
	queues map[string]*localQueue
	// appended is closed and replaced at each append.
	appended chan struct{}
}

// NewLocal returns an empty log.
func NewLocal() *Local {
	return &Local{created: time.Now(), chains: map[string]*Excerpt{}, queues: map[string]*localQueue{}, appended: make(chan struct{})}
}

// chainOf returns a subject without its stage and next stage.
func chainOf(subject string) string {
	subject = subject[:strings.LastIndexByte(subject, '.')]
	return subject[:strings.LastIndexByte(subject, '.')]
}

// candidates returns the events that filter may match. The mutex is held.
func (l *Local) candidates(filter string) *Excerpt {
	name := chainOf(filter)
	if strings.Contains(name, "*") {
		return &l.all
	}
	if chain, found := l.chains[name]; found {
		return chain
	}
	return &Excerpt{}
}

// Append is as [Bus.Append].
func (l *Local) Append(_ context.Context, key Key, stage, next string, after uint64, data []byte) (uint64, error) {
	subject, err := eventSubject(key, stage, next)
	if err != nil {
		return 0, err
	}
	l.mutex.Lock()
	defer l.mutex.Unlock()
	chain := l.candidates(subject)
	if chain.lastSequence() != after {
		return 0, ErrConflict
	}
	l.last++
	record := Record{Name: subject, Message: Message{Sequence: l.last, Data: data}}
	l.all.records = append(l.all.records, record)
	chain.records = append(chain.records, record)
	l.chains[chainOf(subject)] = chain
	if queue, isOpen := l.queues[next]; isOpen {
		queue.add(record)
	}
	close(l.appended)
	l.appended = make(chan struct{})
	return l.last, nil
}

// Last is as [Bus.Last].
func (l *Local) Last(ctx context.Context, filter string) (Message, error) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return l.candidates(filter).Last(ctx, filter)
}

// RecentHead is as [Bus.RecentHead].
func (l *Local) RecentHead(ctx context.Context, key Key) (Message, error) {
	return l.Last(ctx, Subject(key, "", ""))
}

// Next is as [Bus.Next].
func (l *Local) Next(ctx context.Context, filter string, from uint64) (Message, error) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return l.candidates(filter).Next(ctx, filter, from)
}

// Count is as [Bus.Count].
func (l *Local) Count(ctx context.Context, key Key, stage string) (map[Key]uint64, error) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return l.all.Count(ctx, key, stage)
}

// Age is as [Bus.Age].
func (l *Local) Age(context.Context) (created time.Time, last uint64, err error) {
	last, _ = l.end()
	return l.created, last, nil
}

// end returns the last sequence, and a channel that is closed once there is a later one.
func (l *Local) end() (last uint64, appended <-chan struct{}) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return l.last, l.appended
}

// Follow is as [Bus.Follow].
func (l *Local) Follow(ctx context.Context, filter string, handle func(Message)) (stop func(), err error) {
	following, stop := context.WithCancel(context.WithoutCancel(ctx))
	seen, _ := l.end()
	go func() {
		for following.Err() == nil {
			last, appended := l.end()
			if message, err := l.Next(following, filter, seen+1); err == nil {
				handle(message)
				seen = message.Sequence
				continue
			}
			seen = last
			select {
			case <-following.Done():
			case <-appended:
			}
		}
	}()
	return stop, nil
}

// Queue is as [Bus.Queue]. It needs no lease, since no worker dies without the log.
func (l *Local) Queue(_ context.Context, stage string, _ time.Duration) (Queue, error) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if queue, isOpen := l.queues[stage]; isOpen {
		return queue, nil
	}
	queue := newLocalQueue()
	isJob := recordMatcher(Subject(Key{}, "", stage))
	for _, record := range l.all.records {
		if isJob(record) {
			queue.add(record)
		}
	}
	l.queues[stage] = queue
	return queue, nil
}

// DropThrough removes the events up to and including the sequence last.
func (l *Local) DropThrough(last uint64) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	isDropped := func(record Record) bool { return record.Sequence <= last }
	l.all.records = slices.DeleteFunc(l.all.records, isDropped)
	for name, chain := range l.chains {
		chain.records = slices.DeleteFunc(chain.records, isDropped)
		if len(chain.records) == 0 {
			delete(l.chains, name)
		}
	}
}

// Size returns how many bytes the events take.
func (l *Local) Size() (size int64) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	for _, record := range l.all.records {
		size += int64(len(record.Data))
	}
	return size
}

// MayBePacked is always false.
func (*Local) MayBePacked(uint64) bool { return false }

// HadOutageSince is always false.
func (*Local) HadOutageSince(time.Time) bool { return false }

// Full is always nil.
func (*Local) Full() error { return nil }

// Broken is always nil.
func (*Local) Broken() error { return nil }

// WhileWritable is as [Bus.WhileWritable].
func (*Local) WhileWritable(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithCancel(ctx)
}
