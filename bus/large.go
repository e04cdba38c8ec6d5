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

// slowestUpload is the bytes a second below which a put counts as stuck.
const slowestUpload = 1 << 20

// AddLarge stores body in Large, under a new name that starts with prefix and a dot.
// Each try has its own: a second put of one name purges chunks under a reader.
func (b *Bus) AddLarge(ctx context.Context, prefix string, body []byte) (string, error) {
	timeout := 2*firstTry + time.Duration(len(body)/slowestUpload)*time.Second
	name, err := persistFor(ctx, b, timeout, func(ctx context.Context) (string, error) {
		name := prefix + "." + rand.Text()
		_, err := b.Large.PutBytes(ctx, name, body)
		return name, err
	})
	return name, ExplainWrite(err)
}

// ReadLarge returns an object of Large. One that lacks a chunk is
// [jetstream.ErrObjectNotFound], where the client's own read would wait for it.
func (b *Bus) ReadLarge(ctx context.Context, name string) ([]byte, error) {
	info, err := b.largeInfo(ctx, name)
	if err != nil {
		return nil, err
	}
	if info.Deleted {
		return nil, jetstream.ErrObjectNotFound
	}
	body, next := make([]byte, 0, info.Size), uint64(1)
	for range info.Chunks {
		chunk, err := b.large.next(ctx, chunkSubject+info.NUID, next)
		if errors.Is(err, jetstream.ErrMsgNotFound) {
			return nil, jetstream.ErrObjectNotFound
		}
		if err != nil {
			return nil, err
		}
		body, next = append(body, chunk.Data...), chunk.Sequence+1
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

// largeInfo reads through the stream, since the object store's own reads go to any replica.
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
	if json.Unmarshal(msg.Data, &info) != nil {
		return nil, jetstream.ErrBadObjectMeta
	}
	info.ModTime = msg.Time
	return &info, nil
}
