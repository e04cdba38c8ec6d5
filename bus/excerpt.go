package bus

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"
)

var errExcerpt = errors.New("an excerpt of a log cannot change")

// Excerpt is some events of a log, in memory, under their own sequences. It reads as a [Bus] does.
type Excerpt struct{ records []Record }

// NewExcerpt takes events in any order. A record's name is its subject.
func NewExcerpt(records []Record) *Excerpt {
	return &Excerpt{slices.SortedFunc(slices.Values(records), func(a, b Record) int { return cmp.Compare(a.Sequence, b.Sequence) })}
}

// Next is as [Bus.Next].
func (e *Excerpt) Next(_ context.Context, filter string, from uint64) (Message, error) {
	start, _ := slices.BinarySearchFunc(e.records, from, func(record Record, from uint64) int { return cmp.Compare(record.Sequence, from) })
	if i := slices.IndexFunc(e.records[start:], recordMatcher(filter)); i >= 0 {
		return e.records[start+i].Message, nil
	}
	return Message{}, ErrNotFound
}

// NextRecent is as [Bus.NextRecent].
func (e *Excerpt) NextRecent(ctx context.Context, filter string, from uint64) (Message, error) {
	return e.Next(ctx, filter, from)
}

// Last is as [Bus.Last].
func (e *Excerpt) Last(_ context.Context, filter string) (Message, error) {
	matches := recordMatcher(filter)
	for _, record := range slices.Backward(e.records) {
		if matches(record) {
			return record.Message, nil
		}
	}
	return Message{}, ErrNotFound
}

// RecentHead is as [Bus.RecentHead].
func (e *Excerpt) RecentHead(ctx context.Context, key Key) (Message, error) {
	return e.Last(ctx, Subject(key, "", ""))
}

// Count is as [Bus.Count].
func (e *Excerpt) Count(_ context.Context, key Key, stage string) (map[Key]uint64, error) {
	counts := map[Key]uint64{}
	matches := recordMatcher(Subject(key, stage, ""))
	for _, record := range e.records {
		if matches(record) {
			counts[keyIn(record.Name)]++
		}
	}
	return counts, nil
}

// Age is as [Bus.Age], with no time.
func (e *Excerpt) Age(context.Context) (created time.Time, last uint64, err error) {
	return created, e.lastSequence(), nil
}

func (e *Excerpt) lastSequence() uint64 {
	if len(e.records) == 0 {
		return 0
	}
	return e.records[len(e.records)-1].Sequence
}

// MayBePacked is always false.
func (e *Excerpt) MayBePacked(uint64) bool { return false }

// Append always fails.
func (e *Excerpt) Append(context.Context, Key, string, string, uint64, []byte) (uint64, error) {
	return 0, errExcerpt
}

// Follow always fails.
func (e *Excerpt) Follow(context.Context, string, func(Message)) (stop func(), err error) {
	return nil, errExcerpt
}
