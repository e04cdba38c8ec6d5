package bus

import (
	"context"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

const (
	noteBucket = "sluice-jobs"
	// noteTTL is longer than any attempt at a job. Notes are never deleted, and only expire.
	noteTTL = 24 * time.Hour
)

func (b *Bus) openNotes(ctx context.Context) (*bucket, error) {
	log := b.events.CachedInfo().Config
	notes, err := b.openBucket(ctx, jetstream.KeyValueConfig{Bucket: noteBucket, TTL: noteTTL, Storage: log.Storage, Replicas: log.Replicas})
	if err != nil {
		return nil, fmt.Errorf("opening the notes on jobs: %w", err)
	}
	return notes, nil
}

func (q *consumerQueue) Note(ctx context.Context, name string) (Entry, error) {
	return q.notes.get(ctx, name)
}

func (q *consumerQueue) SetNote(ctx context.Context, name string, value []byte, revision uint64) error {
	_, err := q.notes.writeOnce(ctx, q.notes.subject(name), revision, value, func(ctx context.Context) (uint64, error) {
		return q.notes.values.Update(ctx, name, value, revision)
	})
	return err
}
