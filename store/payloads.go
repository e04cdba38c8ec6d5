package store

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/klauspost/compress/s2"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice-gitops/sluice/bus"
)

const (
	// inlineLimit keeps an envelope well within a NATS message's 1 MiB.
	inlineLimit  = 512 << 10
	digestPrefix = "hmac-sha256:"
	// digestKeyName is the entry that holds the digest key, which is sealed like any payload.
	digestKeyName = "keys.digest"
	// replicaLag is about how long a read is retried before a payload counts as missing.
	replicaLag = 500 * time.Millisecond
)

// ErrNoPayload means that the store holds nothing under a digest.
var ErrNoPayload = errors.New("the store has no such payload")

// Payloads keeps compressed, sealed values by digest. It is safe for concurrent use.
type Payloads struct {
	bus *bus.Bus
	key Key
	// digestKey makes digests HMACs. Events show digests unencrypted, and a plain hash would let a reader
	// test guesses at a secret. This key is never rotated.
	digestKey []byte
	// reported has the digests whose loss this process has reported.
	reported sync.Map
}

// OpenPayloads opens the payloads on b. It returns [ErrWrongKey] if they were
// sealed with another key.
func OpenPayloads(ctx context.Context, b *bus.Bus, key Key) (*Payloads, error) {
	payloads := &Payloads{bus: b, key: key}
	if err := payloads.loadDigestKey(ctx); err != nil {
		return nil, fmt.Errorf("opening the store: %w", err)
	}
	return payloads, nil
}

// loadDigestKey writes only to a new store, so that a full store can still be opened.
func (p *Payloads) loadDigestKey(ctx context.Context) (err error) {
	if err := refuseHalfRestored(ctx, p.bus); err != nil {
		return err
	}
	p.digestKey, err = p.readOnce(ctx, digestKeyName)
	if !errors.Is(err, bus.ErrNoEntry) {
		return err
	}
	if err := p.write(ctx, digestKeyName, randomBytes(), p.bus.CreatePayload); err != nil && !errors.Is(err, bus.ErrConflict) {
		return err
	}
	p.digestKey, err = p.read(ctx, digestKeyName)
	return err
}

// Put stores value, unless it is already stored, and returns its digest. It replaces a damaged copy.
func (p *Payloads) Put(ctx context.Context, value []byte) (string, error) {
	digest := p.Digest(value)
	name := entryName(digest)
	_, err := p.readOnce(ctx, name)
	if errors.Is(err, bus.ErrNoEntry) {
		err = p.write(ctx, name, value, p.bus.CreatePayload)
		if errors.Is(err, bus.ErrConflict) {
			_, err = p.read(ctx, name)
			if errors.Is(err, ErrNoPayload) {
				// The entry exists, but cannot be read. Overwriting it would stop the whole stream.
				return digest, fmt.Errorf("payload %s: %w", digest, bus.ErrUnreadable)
			}
		}
	}
	if Lost(err) || errors.Is(err, jetstream.ErrObjectNotFound) {
		err = p.write(ctx, name, value, p.bus.PutPayload)
	}
	return digest, err
}

// PutNew is [Payloads.Put] for a value that the store is unlikely to have. It saves a request if that is so, and costs one otherwise.
func (p *Payloads) PutNew(ctx context.Context, value []byte) (string, error) {
	digest := p.Digest(value)
	err := p.write(ctx, entryName(digest), value, p.bus.CreatePayload)
	if errors.Is(err, bus.ErrConflict) || errors.Is(err, bus.ErrFull) {
		return p.Put(ctx, value)
	}
	return digest, err
}

// Get returns the value that digest names.
func (p *Payloads) Get(ctx context.Context, digest string) ([]byte, error) {
	value, err := p.read(ctx, entryName(digest))
	if err == nil && p.Digest(value) != digest {
		err = ErrCorrupt
	}
	if err != nil {
		return nil, p.reportFailure(ctx, digest, err)
	}
	p.reported.Delete(digest)
	return value, nil
}

// WasLost reports whether this process's last read of a payload found it missing or damaged.
func (p *Payloads) WasLost(digest string) bool {
	_, found := p.reported.Load(digest)
	return found
}

// Lost reports whether err says that a payload is missing or damaged.
func Lost(err error) bool { return errors.Is(err, ErrNoPayload) || errors.Is(err, ErrCorrupt) }

// Digest returns the digest of value in this store.
func (p *Payloads) Digest(value []byte) string { return digestWith(p.digestKey, value) }

func digestWith(digestKey, value []byte) string {
	mac := hmac.New(sha256.New, digestKey)
	mac.Write(value)
	return digestPrefix + hex.EncodeToString(mac.Sum(nil))
}

// entryName turns a digest into a key of the bucket, which allows no colon.
func entryName(digest string) string { return strings.Replace(digest, ":", ".", 1) }

// write seals value, and calls commit to store the envelope.
func (p *Payloads) write(ctx context.Context, name string, value []byte, commit func(context.Context, string, []byte) error) error {
	sealed, err := seal(p.key, name, s2.EncodeBetter(nil, value))
	if err != nil {
		return err
	}
	if len(sealed.body) > inlineLimit {
		sealed.Large, err = p.bus.AddLarge(ctx, name, sealed.body)
		if err != nil {
			return err
		}
		sealed.body = nil
	}
	encoded, err := sealed.encode()
	if err != nil {
		return err
	}
	err = commit(ctx, name, encoded)
	if errors.Is(err, bus.ErrConflict) && sealed.Large != "" {
		return cmp.Or(p.bus.DropLarge(ctx, sealed.Large), err)
	}
	return err
}

// read retries a miss, since a leader that was frozen gives stale answers until it learns of its successor.
func (p *Payloads) read(ctx context.Context, name string) ([]byte, error) {
	for wait := time.Millisecond; wait <= replicaLag; wait *= 2 {
		value, err := p.readOnce(ctx, name)
		if !errors.Is(err, bus.ErrNoEntry) && !errors.Is(err, jetstream.ErrObjectNotFound) {
			return value, err
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(wait):
		}
	}
	return nil, ErrNoPayload
}

func (p *Payloads) readOnce(ctx context.Context, name string) ([]byte, error) {
	entry, err := p.bus.Payload(ctx, name)
	if err != nil {
		return nil, err
	}
	return p.unseal(ctx, name, entry.Data)
}

func (p *Payloads) unseal(ctx context.Context, name string, stored []byte) ([]byte, error) {
	sealed, err := decodeEnvelope(stored)
	if err != nil {
		return nil, err
	}
	if sealed.Large != "" {
		sealed.body, err = p.bus.ReadLarge(ctx, sealed.Large)
		if err != nil {
			return nil, err
		}
	}
	compressed, err := sealed.open(p.key, name)
	if err != nil {
		return nil, err
	}
	return s2.Decode(nil, compressed)
}
