package store

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
)

var (
	// ErrCorrupt means that a payload's content does not match its digest.
	ErrCorrupt = errors.New("the payload is damaged")
	// ErrWrongKey means that a payload was sealed with another key.
	ErrWrongKey = errors.New("wrong sealing key")
)

// envelope is a sealed value, stored as one line of JSON and then the body. Each envelope has its own
// data key, so a sealing key can be added or replaced without rewriting the body.
type envelope struct {
	Format int `json:"format"`
	// Keys holds the data key, wrapped under each reader's key, by key id.
	Keys map[string][]byte `json:"keys"`
	// Large names the object that holds the body, if the body is not inline.
	Large string `json:"large,omitempty"`
	// Packs is set, with [packedFormat], on the digest key of a store that may have packs of events.
	Packs bool `json:"packs,omitempty"`

	body []byte
}

// seal encrypts value and binds it to name, so that it cannot be opened under another name.
func seal(key Key, name string, value []byte) (envelope, error) {
	dataKey := randomBytes()
	aead, err := newAEAD(dataKey)
	if err != nil {
		return envelope{}, err
	}
	return envelope{
		Format: Format,
		Keys:   map[string][]byte{key.ID: key.wrap.Seal(nil, nil, dataKey, []byte(name))},
		body:   aead.Seal(nil, nil, value, []byte(name)),
	}, nil
}

func (e envelope) dataKey(key Key, name string) ([]byte, error) {
	for _, reader := range key.ring() {
		if wrapped, ok := e.Keys[reader.ID]; ok {
			dataKey, err := reader.wrap.Open(nil, nil, wrapped, []byte(name))
			if err != nil {
				return nil, ErrCorrupt
			}
			return dataKey, nil
		}
	}
	if len(e.Keys) == 0 {
		return nil, ErrCorrupt
	}
	return nil, fmt.Errorf("%w: this is key %s, and the store was sealed for %v", ErrWrongKey, key.ID, slices.Sorted(maps.Keys(e.Keys)))
}

func (e envelope) open(key Key, name string) ([]byte, error) {
	dataKey, err := e.dataKey(key, name)
	if err != nil {
		return nil, err
	}
	aead, err := newAEAD(dataKey)
	if err != nil {
		return nil, ErrCorrupt
	}
	value, err := aead.Open(nil, nil, e.body, []byte(name))
	if err != nil {
		return nil, ErrCorrupt
	}
	return value, nil
}

func (e envelope) encode() ([]byte, error) {
	header, err := json.Marshal(e)
	return slices.Concat(header, []byte("\n"), e.body), err
}

func decodeEnvelope(stored []byte) (envelope, error) {
	header, body, _ := bytes.Cut(stored, []byte("\n"))
	sealed := envelope{body: body}
	err := json.Unmarshal(header, &sealed)
	isPacked := sealed.Format == packedFormat && sealed.Packs
	if sealed.Format > Format && !isPacked {
		return envelope{}, fmt.Errorf("it has format %d, and this sluice reads up to %d: upgrade it", sealed.Format, Format)
	}
	if err != nil {
		return envelope{}, ErrCorrupt
	}
	return sealed, nil
}
