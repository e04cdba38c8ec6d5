package bus

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// markerHeader is on the marker that a bucket's delete or purge leaves behind.
const markerHeader = "KV-Operation"

// ErrNoEntry means that a bucket holds nothing under a name.
var ErrNoEntry = jetstream.ErrKeyNotFound

// Entry is the newest revision of a name in a bucket. Its sequence is that revision.
type Entry struct {
	Record
	Written time.Time
}

// bucket is a key-value bucket that is read through its stream, since the bucket's own reads may go to
// a stale replica.
type bucket struct {
	*stream
	values jetstream.KeyValue
}

func (b *Bus) openBucket(ctx context.Context, config jetstream.KeyValueConfig) (*bucket, error) {
	stream, err := b.open(ctx, "KV_"+config.Bucket, func(ctx context.Context) error {
		_, err := b.js.CreateKeyValue(ctx, config)
		return err
	})
	if err != nil {
		return nil, err
	}
	values, err := retry(ctx, b, func(ctx context.Context) (jetstream.KeyValue, error) { return b.js.KeyValue(ctx, config.Bucket) })
	return &bucket{stream: stream, values: values}, err
}

func (k *bucket) subject(name string) string { return "$KV." + k.values.Bucket() + "." + name }

func (k *bucket) get(ctx context.Context, name string) (Entry, error) {
	if !isEntryName(name) {
		return Entry{}, jetstream.ErrInvalidKey
	}
	msg, err := k.last(ctx, k.subject(name))
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return Entry{}, ErrNoEntry
	}
	if err != nil {
		return Entry{}, err
	}
	if msg.Header.Get(markerHeader) != "" {
		return Entry{}, ErrNoEntry
	}
	return Entry{Record: Record{name, Message{msg.Sequence, msg.Data}}, Written: msg.Time}, nil
}

// Payload returns an entry of Payloads, or [ErrNoEntry]. It sees every write that has been acknowledged.
func (b *Bus) Payload(ctx context.Context, name string) (Entry, error) {
	return b.payloads.get(ctx, name)
}

// LastPayloadRevision returns the highest revision that an entry of Payloads has had.
func (b *Bus) LastPayloadRevision(ctx context.Context) (uint64, error) {
	info, err := b.payloads.info(ctx)
	if err != nil {
		return 0, fmt.Errorf("reading %s: %w", b.payloads.name, err)
	}
	return info.State.LastSeq, nil
}

// CreatePayload adds name to Payloads. It returns [ErrConflict] only if another
// value is stored there, which [jetstream.ErrKeyExists] does not promise.
func (b *Bus) CreatePayload(ctx context.Context, name string, value []byte) error {
	if err := b.admit(len(value)); err != nil {
		return err
	}
	_, err := b.payloads.writeOnce(ctx, payloadSubject+name, 0, value, func(ctx context.Context) (uint64, error) {
		return b.Payloads.Create(ctx, name, value)
	})
	return err
}

// UpdatePayload replaces one revision of name, or creates the entry if revision is 0. It returns the
// new revision, or [ErrConflict] if the entry has changed. It may use the last room of a data folder, since retention relies on it.
func (b *Bus) UpdatePayload(ctx context.Context, name string, value []byte, revision uint64) (uint64, error) {
	return b.payloads.writeOnce(ctx, payloadSubject+name, revision, value, func(ctx context.Context) (uint64, error) {
		return b.Payloads.Update(ctx, name, value, revision)
	})
}

// PutPayload stores value under name unconditionally.
func (b *Bus) PutPayload(ctx context.Context, name string, value []byte) error {
	if err := b.admit(len(value)); err != nil {
		return err
	}
	_, err := retry(ctx, b, func(ctx context.Context) (uint64, error) { return b.Payloads.Put(ctx, name, value) })
	return b.explainWrite(err)
}
