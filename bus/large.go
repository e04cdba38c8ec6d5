package bus

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"errors"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// minUploadRate is the rate, in bytes per second, below which a put times out.
const minUploadRate = 1 << 20

// AddLarge stores body in Large under a new name that starts with prefix and a dot. Each attempt uses
// another name, since a second put of a name purges chunks that a reader may need.
func (b *Bus) AddLarge(ctx context.Context, prefix string, body []byte) (string, error) {
	if err := b.admit(len(body)); err != nil {
		return "", err
	}
	timeout := 2*firstAttemptTimeout + time.Duration(len(body)/minUploadRate)*time.Second
	name, err := retryWithTimeout(ctx, b, timeout, func(ctx context.Context) (string, error) {
		name := prefix + "." + rand.Text()
		_, err := b.Large.PutBytes(ctx, name, body)
		return name, err
	})
	return name, b.explainWrite(err)
}

// PutLarge stores body in Large under a name that nobody reads yet.
func (b *Bus) PutLarge(ctx context.Context, name string, body []byte) error {
	if err := b.admit(len(body)); err != nil {
		return err
	}
	_, err := b.Large.PutBytes(ctx, name, body)
	return b.explainWrite(err)
}

// ReadLarge returns an object of Large. If a chunk is missing, it returns
// [jetstream.ErrObjectNotFound], where the NATS client would wait for the chunk.
func (b *Bus) ReadLarge(ctx context.Context, name string) ([]byte, error) {
	info, err := b.largeInfo(ctx, name)
	if err != nil {
		return nil, err
	}
	if info.Deleted {
		return nil, jetstream.ErrObjectNotFound
	}
	body := make([]byte, 0, info.Size)
	next := uint64(1)
	for range info.Chunks {
		chunk, err := b.large.next(ctx, chunkSubject+info.NUID, next)
		if errors.Is(err, jetstream.ErrMsgNotFound) {
			return nil, jetstream.ErrObjectNotFound
		}
		if err != nil {
			return nil, err
		}
		body = append(body, chunk.Data...)
		next = chunk.Sequence + 1
	}
	return body, nil
}

// ListLarge returns the objects of Large, deleted ones too.
func (b *Bus) ListLarge(ctx context.Context) (objects []*jetstream.ObjectInfo, err error) {
	for msg, err := range b.large.all(ctx, largeSubject+">") {
		if err != nil {
			return nil, err
		}
		info, err := decodeLargeInfo(msg)
		if err != nil {
			return nil, err
		}
		objects = append(objects, info)
	}
	return objects, nil
}

func largeInfoSubject(name string) string {
	return largeSubject + base64.URLEncoding.EncodeToString([]byte(name))
}

// largeInfo reads through the stream, since the object store's own reads may go to a stale replica.
func (b *Bus) largeInfo(ctx context.Context, name string) (*jetstream.ObjectInfo, error) {
	msg, err := b.large.last(ctx, largeInfoSubject(name))
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return nil, jetstream.ErrObjectNotFound
	}
	if err != nil {
		return nil, err
	}
	return decodeLargeInfo(msg)
}

func decodeLargeInfo(msg *jetstream.RawStreamMsg) (*jetstream.ObjectInfo, error) {
	var info jetstream.ObjectInfo
	if err := json.Unmarshal(msg.Data, &info); err != nil {
		return nil, jetstream.ErrBadObjectMeta
	}
	info.ModTime = msg.Time
	return &info, nil
}
