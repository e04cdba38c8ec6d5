package bundle

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"

	"filippo.io/age"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/store"
)

// ErrSealed means that a payload needs the bundle's key.
var ErrSealed = errors.New("it is sealed, and needs the bundle's key")

// omittedError is a bundle's form of [store.ErrNoPayload].
type omittedError struct{}

func (omittedError) Error() string {
	return "the bundle leaves it out, and has only what its runs read"
}

func (omittedError) Unwrap() error { return store.ErrNoPayload }

// EventMismatchError means that an event's entry does not have the digest that the manifest lists.
type EventMismatchError struct {
	Event
	// Found is the digest of the entry's actual bytes.
	Found string
}

func (e EventMismatchError) Error() string {
	return fmt.Sprintf("%s is not what was signed", e.entry())
}

// ReadEvent returns an event that the manifest lists.
func (r *Reader) ReadEvent(event Event) (store.Entry, error) {
	stored, err := r.read(event.entry(), maxEvent)
	if err != nil {
		return store.Entry{}, err
	}
	if found := digestOf(stored); found != event.Digest {
		return store.Entry{}, EventMismatchError{event, found}
	}
	return store.Decode(bus.Message{Sequence: event.Sequence, Data: stored})
}

// ReadRuns returns the runs whose payloads are in the bundle, in the manifest's order.
func (r *Reader) ReadRuns() ([]store.Run, error) {
	byID := map[string]store.Run{}
	for _, chain := range r.Chains {
		for _, event := range chain.Events {
			entry, err := r.ReadEvent(event)
			if err != nil {
				return nil, err
			}
			if entry.Stage == store.Start || byID[entry.Run] != nil {
				byID[entry.Run] = append(byID[entry.Run], entry)
			}
		}
	}
	var runs []store.Run
	for _, run := range r.Runs {
		if byID[run.ID] == nil {
			return nil, fmt.Errorf("%s lists the run %s, and not its events", manifestName, run.ID)
		}
		runs = append(runs, byID[run.ID])
	}
	return runs, nil
}

// Has reports whether the manifest lists the payload that events name by digest.
func (r *Reader) Has(digest string) bool {
	_, listed := r.payloads[digest]
	return listed
}

// Check compares a payload's entry with the manifest. It needs no key.
func (r *Reader) Check(payload Payload) error {
	_, err := r.readPayload(payload)
	return err
}

func (r *Reader) readPayload(payload Payload) ([]byte, error) {
	stored, err := r.read(payload.entry(), maxPayload)
	if err == nil && digestOf(stored) != payload.Stored {
		err = fmt.Errorf("%s is not what was signed", payload.entry())
	}
	return stored, err
}

// Get returns the payload that events name by digest.
func (r *Reader) Get(_ context.Context, digest string) ([]byte, error) {
	payload, listed := r.payloads[digest]
	if !listed {
		return nil, fmt.Errorf("payload %s: %w", digest, omittedError{})
	}
	value, err := r.readPayload(payload)
	if err == nil && payload.Sealed {
		value, err = r.unseal(value)
	}
	if err != nil {
		return nil, fmt.Errorf("payload %s: %w", digest, err)
	}
	return value, nil
}

func (r *Reader) unseal(sealed []byte) ([]byte, error) {
	if len(r.options.Identities) == 0 {
		return nil, fmt.Errorf("%w: pass --bundle-key", ErrSealed)
	}
	compressed, err := age.Decrypt(bytes.NewReader(sealed), r.options.Identities...)
	if _, wrongKey := errors.AsType[*age.NoIdentityMatchError](err); wrongKey {
		return nil, fmt.Errorf("%w, which the given key is not", ErrSealed)
	}
	if err != nil {
		return nil, err
	}
	decompressing, err := gzip.NewReader(compressed)
	if err != nil {
		return nil, err
	}
	value, err := io.ReadAll(io.LimitReader(decompressing, maxPayload+1))
	if len(value) > maxPayload {
		return nil, overLimit("the content", maxPayload)
	}
	return value, err
}
