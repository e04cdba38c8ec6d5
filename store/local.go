package store

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/klauspost/compress/s2"
)

// LocalPayloads keeps compressed values by digest, in the memory of one process. They never leave
// it, so they are not sealed. It is safe for concurrent use.
type LocalPayloads struct {
	digestKey []byte

	mutex  sync.RWMutex
	values map[string][]byte
	size   int64
	// generation counts the calls of DropExcept.
	generation uint64
}

// NewLocalPayloads returns an empty store.
func NewLocalPayloads() *LocalPayloads {
	return &LocalPayloads{digestKey: randomBytes(), values: map[string][]byte{}}
}

// Digest is as [Payloads.Digest].
func (p *LocalPayloads) Digest(value []byte) string { return digestWith(p.digestKey, value) }

// Put is as [Payloads.Put].
func (p *LocalPayloads) Put(_ context.Context, value []byte) (string, error) {
	digest := p.Digest(value)
	if _, found := p.compressed(digest); found {
		return digest, nil
	}
	compressed := slices.Clone(s2.Encode(nil, value)) // the encoder leaves room for the worst case
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.size += int64(len(compressed) - len(p.values[digest]))
	p.values[digest] = compressed
	return digest, nil
}

// PutNew is as [Payloads.PutNew].
func (p *LocalPayloads) PutNew(ctx context.Context, value []byte) (string, error) {
	return p.Put(ctx, value)
}

// WasLost is always false.
func (p *LocalPayloads) WasLost(string) bool { return false }

// Get is as [Payloads.Get].
func (p *LocalPayloads) Get(_ context.Context, digest string) ([]byte, error) {
	compressed, found := p.compressed(digest)
	if !found {
		return nil, fmt.Errorf("payload %s: %w", digest, ErrNoPayload)
	}
	return s2.Decode(nil, compressed)
}

func (p *LocalPayloads) compressed(digest string) (value []byte, found bool) {
	p.mutex.RLock()
	defer p.mutex.RUnlock()
	value, found = p.values[digest]
	return value, found
}

// Size returns how many bytes the values take.
func (p *LocalPayloads) Size() int64 {
	p.mutex.RLock()
	defer p.mutex.RUnlock()
	return p.size
}

// DropExcept deletes the payloads that are not needed. No run may be under way.
func (p *LocalPayloads) DropExcept(needed func(digest string) bool) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.generation++
	for digest, value := range p.values {
		if !needed(digest) {
			p.size -= int64(len(value))
			delete(p.values, digest)
		}
	}
}

// Generation is as [Payloads.Generation].
func (p *LocalPayloads) Generation(context.Context) (uint64, error) {
	p.mutex.RLock()
	defer p.mutex.RUnlock()
	return p.generation, nil
}

// Sweep is as [Payloads.Sweep]. None is ever in progress.
func (p *LocalPayloads) Sweep(ctx context.Context) (Sweep, error) {
	generation, err := p.Generation(ctx)
	return Sweep{Revision: generation}, err
}

// Keep checks that a payload exists.
func (p *LocalPayloads) Keep(_ context.Context, _ Sweep, digest string) error {
	if _, found := p.compressed(digest); !found {
		return fmt.Errorf("payload %s: %w", digest, ErrNoPayload)
	}
	return nil
}
