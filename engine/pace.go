package engine

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	// largePayload is the size above which a paced reader waits for a turn.
	largePayload = 512 << 10
	// pacedBytes is how much the readers that have a turn may have read, by their first large payload. A render
	// that is decoded with its traces takes about ten times its size.
	pacedBytes = 6 << 20
	// longestTurn keeps a reader that waits for something else, such as a tenant's cluster, from holding up the rest.
	longestTurn = 2 * time.Second
)

// pace bounds the memory of readers that would otherwise all decode large payloads at once.
type pace struct{ turns *semaphore.Weighted }

func newPace() *pace { return &pace{semaphore.NewWeighted(pacedBytes)} }

// pacedReader is one call of [Paced].
type pacedReader struct {
	// lifetime ends when the reader is done.
	lifetime context.Context
	first    sync.Once
}

type readerKey struct{}

// Paced returns a context in which the first read of a large payload waits for a turn. Done ends that turn.
func Paced(ctx context.Context) (_ context.Context, done func()) {
	lifetime, done := context.WithCancel(ctx)
	return context.WithValue(ctx, readerKey{}, &pacedReader{lifetime: lifetime}), done
}

// await returns once the reader of ctx, if it is paced, may decode a payload of that size.
func (p *pace) await(ctx context.Context, size int) (err error) {
	reader, isPaced := ctx.Value(readerKey{}).(*pacedReader)
	if !isPaced || size <= largePayload {
		return nil
	}
	reader.first.Do(func() {
		weight := int64(min(size, pacedBytes))
		err = p.turns.Acquire(ctx, weight)
		if err != nil {
			return
		}
		go func() {
			defer p.turns.Release(weight)
			select {
			case <-reader.lifetime.Done():
			case <-time.After(longestTurn):
			}
		}()
	})
	return err
}
