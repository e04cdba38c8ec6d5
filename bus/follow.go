package bus

import (
	"context"
	"errors"
)

// Follow calls handle with every event that matches filter and is appended after Follow returns, until
// stop is called. The calls are in order, from one goroutine.
//
// All followers of a process share one reader of the log, except those of one object or namespace.
func (b *Bus) Follow(ctx context.Context, filter string, handle func(Message)) (stop func(), err error) {
	isNarrow := namespaceIn(filter) != "*" || keyIn(filter).Name != "*"
	var reader *tailReader
	if isNarrow {
		reader, err = b.readTail(ctx, filter)
	} else {
		reader, err = b.sharedTail(ctx)
	}
	if err != nil {
		return nil, err
	}
	following, cancel := context.WithCancel(context.WithoutCancel(ctx))
	if isNarrow {
		context.AfterFunc(following, reader.stop)
	}
	from, _ := reader.state()
	go b.follow(following, reader.tail, filter, from, handle)
	return cancel, nil
}

// sharedTail returns the reader of all events. The first call starts it, and it runs until the bus is closed.
func (b *Bus) sharedTail(ctx context.Context) (*tailReader, error) {
	b.tailStart.Lock()
	defer b.tailStart.Unlock()
	if reader := b.tail.Load(); reader != nil {
		return reader, nil
	}
	reader, err := b.readTail(ctx, allEvents)
	if err == nil {
		b.tail.Store(reader)
	}
	return reader, err
}

func (b *Bus) follow(ctx context.Context, recent *tail, filter string, from uint64, handle func(Message)) {
	for ctx.Err() == nil && !b.js.Conn().IsClosed() {
		found := recent.search(filter, from)
		next := found.match.Message
		if found.forgotten { // handle has been slow
			var err error
			next, err = stored(b.events.next(ctx, filter, from))
			if err != nil && !errors.Is(err, ErrNotFound) {
				_ = sleep(ctx, maxPollInterval)
				continue
			}
		}
		if next.Sequence != 0 {
			handle(next)
			from = next.Sequence + 1
			continue
		}
		from = max(from, found.end)
		select {
		case <-ctx.Done():
		case <-found.grown:
		}
	}
}

// NextRecent is [Bus.Next] for a reader near the end of the log, to which an event that retention has
// just dropped does no harm. In a process that follows the log, it seldom makes a request.
func (b *Bus) NextRecent(ctx context.Context, filter string, from uint64) (Message, error) {
	if match, _ := b.searchTail(filter, from); match.Sequence != 0 {
		return match.Message, nil
	}
	return b.Next(ctx, filter, from)
}

// searchTail looks for an event in memory. A search without a match is sure only if there is no sign of a newer event.
func (b *Bus) searchTail(filter string, from uint64) (match Record, isSure bool) {
	reader := b.tail.Load()
	if reader == nil {
		return Record{}, false
	}
	isCurrent := !reader.isBehind()
	found := reader.search(filter, from)
	if found.forgotten {
		return Record{}, false
	}
	return found.match, found.match.Sequence != 0 || isCurrent
}

// noteAppended tells the followers of an event that this process has appended.
func (b *Bus) noteAppended(event Record) {
	reader := b.tail.Load()
	if reader == nil {
		return
	}
	b.heads.note(event)
	if hasGap := reader.addAppended(event); hasGap {
		reader.wakeUp()
	}
}
