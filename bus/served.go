package bus

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

func (q *consumerQueue) NoteBusy(ctx context.Context) error {
	_, err := q.notes.values.Put(ctx, noteName(q.config.Durable), nil)
	return err
}

// noteName returns the name of the note for [Queue.NoteBusy]. A consumer's name may have a character that a key may not.
func noteName(consumer string) string { return "busy-" + strings.ReplaceAll(consumer, "%", "=") }

// IsServed reports whether a worker of the stage asks for a job now, or has taken one or been busy within a time.
// All the times that it compares are those of NATS.
func (b *Bus) IsServed(ctx context.Context, stage string, within time.Duration) (bool, error) {
	consumer, err := b.js.Consumer(ctx, eventStream, consumerOf(stage))
	if errors.Is(err, jetstream.ErrConsumerNotFound) {
		return false, nil
	}
	if err != nil {
		return false, fmt.Errorf("looking for the workers of %s: %w", stage, err)
	}
	info := consumer.CachedInfo()
	since := info.TimeStamp.Add(-within)
	tookAJob := info.Delivered.Last != nil && info.Delivered.Last.After(since)
	if info.NumWaiting > 0 || tookAJob {
		return true, nil
	}
	notes, err := b.openNotes(ctx)
	if err != nil {
		return false, err
	}
	busy, err := notes.get(ctx, noteName(consumerOf(stage)))
	if errors.Is(err, ErrNoEntry) {
		return false, nil
	}
	return busy.Written.After(since), err
}

// Ping returns an error unless the log answers. A connection alone does not tell, since its server may be frozen or lack a quorum.
func (b *Bus) Ping(ctx context.Context) error {
	if !b.Connected() {
		return ErrUnavailable
	}
	_, _, err := b.Age(ctx)
	return err
}
