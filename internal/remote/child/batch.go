package child

// A call to the parent costs more than it takes to decode a small payload. So the payloads that a job is
// likely to read come with its request, and the small ones that it puts go back with its response.

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"

	"github.com/sluice-gitops/sluice/stages"
)

// maxBatched is the size of the largest payload that a child holds until its job ends.
const maxBatched = 256 << 10

// batch is the [stages.Content] of a child's current job.
type batch struct {
	parent Parent
	// prefix begins each placeholder. Only the parent can work out a digest, so a placeholder stands in for it.
	prefix string

	mutex    sync.Mutex
	received map[string][]byte
	unstored map[string][]byte
}

func newBatch(parent Parent) *batch { return &batch{parent: parent, prefix: rand.Text()} }

func (b *batch) begin(received map[string][]byte) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	b.received = received
	b.unstored = map[string][]byte{}
}

func (b *batch) end() (unstored map[string][]byte) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	unstored = b.unstored
	b.received = nil
	b.unstored = nil
	return unstored
}

func (b *batch) Get(ctx context.Context, digest string) ([]byte, error) {
	if value, found := b.find(digest); found {
		return value, nil
	}
	return b.parent.Get(ctx, digest)
}

func (b *batch) find(digest string) (value []byte, found bool) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	value, found = b.received[digest]
	if !found {
		value, found = b.unstored[digest]
	}
	if len(value) > maxBatched {
		delete(b.received, digest)
		return value, true
	}
	return slices.Clone(value), found
}

func (b *batch) Put(ctx context.Context, value []byte) (digest string, err error) {
	if bytes.Contains(value, []byte(b.prefix)) {
		return "", errors.New("a payload that is put in a child must not name another of the same job")
	}
	if len(value) > maxBatched {
		return b.parent.Put(ctx, value)
	}
	b.mutex.Lock()
	defer b.mutex.Unlock()
	placeholder := b.prefix + strconv.Itoa(len(b.unstored))
	b.unstored[placeholder] = slices.Clone(value)
	return placeholder, nil
}

// readAhead returns the values of slots, by digest. It leaves out a value that it cannot read, so the stage gets the error if it asks.
func readAhead(ctx context.Context, payloads *stages.Payloads, slots []string) map[string][]byte {
	values := map[string][]byte{}
	for _, slot := range slots {
		digest := payloads.Digests[slot]
		if digest == "" {
			continue
		}
		if value, err := payloads.Content.Get(ctx, digest); err == nil {
			values[digest] = value
		}
	}
	return values
}

// store gives payloads the slots as the child has left them. After an error, it changes no slot.
func (r *Response) store(ctx context.Context, payloads *stages.Payloads) (err error) {
	for _, slot := range slices.Sorted(maps.Keys(r.Digests)) {
		value, isPlaceholder := r.Unstored[r.Digests[slot]]
		if !isPlaceholder {
			continue
		}
		r.Digests[slot], err = payloads.Content.Put(ctx, value)
		if err != nil {
			return fmt.Errorf("storing the run's %s: %w", slot, err)
		}
	}
	clear(payloads.Digests)
	maps.Copy(payloads.Digests, r.Digests)
	return nil
}
