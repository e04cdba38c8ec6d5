package stages

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
)

// Content keeps immutable values by digest.
type Content interface {
	Put(ctx context.Context, value []byte) (digest string, err error)
	Get(ctx context.Context, digest string) ([]byte, error)
}

// Payloads is a run's values by name. Read and write them through a [Slot].
// It is not safe for concurrent writes; its Content is.
type Payloads struct {
	Content Content
	// Digests maps a slot's name to the digest of its value.
	Digests map[string]string
}

// NewPayloads returns payloads that start as a copy of digests.
func NewPayloads(content Content, digests map[string]string) *Payloads {
	payloads := &Payloads{Content: content, Digests: map[string]string{}}
	maps.Copy(payloads.Digests, digests)
	return payloads
}

// ErrEmptySlot means that no stage of the run has filled a slot.
var ErrEmptySlot = errors.New("the run has no such payload")

// Slot names a payload and fixes its type. The table in slots.go declares each slot. Values are stored
// as JSON. They must hold no run id or time, so that equal renders are stored only once.
type Slot[T any] string

// Digest returns the digest of the slot's value, or "" if it is empty.
func (s Slot[T]) Digest(p *Payloads) string { return p.Digests[string(s)] }

// IsSet reports whether the slot has a value.
func (s Slot[T]) IsSet(p *Payloads) bool { return s.Digest(p) != "" }

// Equal reports whether the slot has the same value, or none, in both.
func (s Slot[T]) Equal(a, b *Payloads) bool { return s.Digest(a) == s.Digest(b) }

// Clear empties the slot.
func (s Slot[T]) Clear(p *Payloads) { delete(p.Digests, string(s)) }

// Refer fills the slot with a value that is already stored.
func (s Slot[T]) Refer(p *Payloads, digest string) { p.Digests[string(s)] = digest }

// Get reads the slot's value.
func (s Slot[T]) Get(ctx context.Context, p *Payloads) (T, error) {
	var value T
	digest := s.Digest(p)
	if digest == "" {
		return value, fmt.Errorf("%s: %w", string(s), ErrEmptySlot)
	}
	encoded, err := p.Content.Get(ctx, digest)
	if err != nil {
		return value, fmt.Errorf("reading the run's %s: %w", string(s), err)
	}
	decoder := json.NewDecoder(bytes.NewReader(encoded))
	decoder.UseNumber() // float64 would round large integers
	if err := decoder.Decode(&value); err != nil {
		return value, fmt.Errorf("decoding the run's %s: %w", string(s), err)
	}
	return value, nil
}

// Put stores value and fills the slot with it.
func (s Slot[T]) Put(ctx context.Context, p *Payloads, value T) error {
	encoded, err := json.Marshal(value)
	if err != nil {
		return fmt.Errorf("encoding the run's %s: %w", string(s), err)
	}
	digest, err := p.Content.Put(ctx, encoded)
	if err != nil {
		return fmt.Errorf("storing the run's %s: %w", string(s), err)
	}
	s.Refer(p, digest)
	return nil
}
