package store

import (
	"context"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/sluice-gitops/sluice/bus"
)

// ErrBadIndex means that an entry of the index is damaged, or belongs to another store.
var ErrBadIndex = errors.New("the index is damaged")

// Index stores sealed values under opaque subjects. Its keys are derived from the digest key, so it
// stays readable after a rotation of the sealing key.
type Index struct {
	*bus.Index
	aead     cipher.AEAD
	tokenKey []byte
}

// Index opens the index that goes with the payloads.
func (p *Payloads) Index(ctx context.Context, b *bus.Bus) (*Index, error) {
	keys, err := hkdf.Key(sha256.New, p.digestKey, nil, "sluice index v1", 2*keySize)
	if err != nil {
		return nil, err
	}
	index := &Index{tokenKey: keys[keySize:]}
	index.aead, err = newAEAD(keys[:keySize])
	if err != nil {
		return nil, err
	}
	index.Index, err = b.Index(ctx)
	return index, err
}

// Token returns the opaque subject token for text.
func (i *Index) Token(text string) string {
	mac := hmac.New(sha256.New, i.tokenKey)
	mac.Write([]byte(text))
	return hex.EncodeToString(mac.Sum(nil)[:10])
}

// Row is a value of the index with its position. Sequence is 0 for a row that does not exist.
type Row[T any] struct {
	Subject  string
	Sequence uint64
	Value    T
}

// LastRow returns the newest row of subject. If there is none, it returns an empty row that can be appended to.
func LastRow[T any](ctx context.Context, index *Index, subject string) (Row[T], error) {
	message, err := index.Last(ctx, subject)
	if errors.Is(err, bus.ErrNotFound) {
		return Row[T]{Subject: subject}, nil
	}
	return openRow[T](index, message, err)
}

// NextRow returns the first row at or after the sequence from that matches filter.
func NextRow[T any](ctx context.Context, index *Index, filter string, from uint64) (Row[T], error) {
	message, err := index.Next(ctx, filter, from)
	if errors.Is(err, bus.ErrNotFound) {
		return Row[T]{}, nil
	}
	return openRow[T](index, message, err)
}

func openRow[T any](index *Index, message bus.IndexMessage, err error) (Row[T], error) {
	row := Row[T]{Subject: message.Subject, Sequence: message.Sequence}
	if err != nil {
		return row, err
	}
	encoded, err := index.aead.Open(nil, nil, message.Data, []byte(message.Subject))
	if err == nil {
		err = json.Unmarshal(encoded, &row.Value)
	}
	if err != nil {
		return row, fmt.Errorf("%w at entry %d", ErrBadIndex, message.Sequence)
	}
	return row, nil
}

// Append writes value after r. It returns [bus.ErrConflict] if r is no longer its subject's newest.
func (r *Row[T]) Append(ctx context.Context, index *Index, value T) error {
	return r.write(ctx, index, value, false)
}

// Replace is Append for a subject that keeps only its newest row.
func (r *Row[T]) Replace(ctx context.Context, index *Index, value T) error {
	return r.write(ctx, index, value, true)
}

func (r *Row[T]) write(ctx context.Context, index *Index, value T, replace bool) error {
	encoded, err := json.Marshal(value)
	if err != nil {
		return err
	}
	sequence, err := index.Append(ctx, r.Subject, r.Sequence, index.aead.Seal(nil, nil, encoded, []byte(r.Subject)), replace)
	if err == nil {
		r.Sequence = sequence
		r.Value = value
	}
	return err
}
