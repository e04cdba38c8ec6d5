package bus

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// The streams and subjects behind the buckets. A bucket's own delete leaves a permanent marker, so
// Sluice purges entries from the streams.
const (
	payloadSubject = "$KV." + payloadBucket + "."
	largeStream    = "OBJ_" + largeBucket
	largeSubject   = "$O." + largeBucket + ".M."
	chunkSubject   = "$O." + largeBucket + ".C."
)

// DropEvent removes one event, unless it is packed. It succeeds if the event is already gone.
func (b *Bus) DropEvent(ctx context.Context, sequence uint64) error {
	_, err := retry(ctx, b, func(ctx context.Context) (*jetstream.RawStreamMsg, error) {
		err := b.events.DeleteMsg(ctx, sequence)
		if err == nil {
			return nil, nil
		}
		// The client hides why a delete failed.
		msg, lookErr := b.events.GetMsg(ctx, sequence)
		return msg, cmp.Or(lookErr, err)
	})
	if err == nil || errors.Is(err, jetstream.ErrMsgNotFound) {
		return nil
	}
	return fmt.Errorf("dropping event %d: %w", sequence, err)
}

// DropChain removes, in one step, an object's unpacked events up to and including the sequence last.
func (b *Bus) DropChain(ctx context.Context, key Key, last uint64) error {
	subject := Subject(key, "", "")
	if !key.isWhole() {
		return fmt.Errorf("%s names more than one object", subject)
	}
	defer b.heads.distrust(key)
	return b.events.purge(ctx, subject, last+1)
}

// DropPayload removes one revision of name. A later revision stays.
func (b *Bus) DropPayload(ctx context.Context, name string, revision uint64) error {
	return b.payloads.purge(ctx, payloadSubject+name, revision+1)
}

// DropLarge removes an object of Large with its metadata and chunks.
func (b *Bus) DropLarge(ctx context.Context, name string) error {
	info, err := b.largeInfo(ctx, name)
	if errors.Is(err, jetstream.ErrObjectNotFound) {
		return nil
	}
	if err != nil {
		return err
	}
	if err := b.large.purge(ctx, largeInfoSubject(name), 0); err != nil {
		return err
	}
	return b.large.purge(ctx, chunkSubject+info.NUID, 0)
}

// DropStrayChunks removes the chunks of unfinished puts to Large that were last written before the given time.
func (b *Bus) DropStrayChunks(ctx context.Context, before time.Time) error {
	stray, err := b.large.subjects(ctx, chunkSubject+">")
	if err != nil {
		return err
	}
	objects, err := b.ListLarge(ctx)
	if err != nil {
		return err
	}
	for _, object := range objects {
		delete(stray, chunkSubject+object.NUID)
	}
	for subject := range stray {
		last, err := b.large.last(ctx, subject)
		if err == nil && last.Time.Before(before) {
			err = b.large.purge(ctx, subject, 0)
		}
		if err != nil && !errors.Is(err, jetstream.ErrMsgNotFound) {
			return err
		}
	}
	return nil
}
