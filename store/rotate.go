package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sluice-gitops/sluice/bus"
)

// Rotation is what [Payloads.Rewrap] did.
type Rotation struct {
	Rewrapped int
	// Damaged names the entries that no key can open.
	Damaged []string
}

// Rewrap wraps every data key with the current sealing key, in place of the read-only keys. Bodies,
// digests and other readers' wrapped keys do not change. It can be interrupted and run again, while
// other processes write.
func (p *Payloads) Rewrap(ctx context.Context) (Rotation, error) {
	var rotation Rotation
	for record, err := range p.bus.AllPayloads(ctx) {
		if err == nil && record.Name != digestKeyName && !strings.HasPrefix(record.Name, noticePrefix) {
			err = p.rewrap(ctx, record, &rotation)
		}
		if err != nil {
			return rotation, err
		}
	}
	// The digest key goes last, so that the new key alone cannot open the store before it can open every payload.
	entry, err := p.bus.Payload(ctx, digestKeyName)
	if err == nil {
		err = p.rewrap(ctx, entry.Record, &rotation)
	}
	return rotation, err
}

func (p *Payloads) rewrap(ctx context.Context, record bus.Record, rotation *Rotation) error {
	encoded, err := rewrapped(p.key, record)
	if err == nil && encoded != nil {
		_, err = p.bus.UpdatePayload(ctx, record.Name, encoded, record.Sequence)
		if err == nil {
			rotation.Rewrapped++
		}
	}
	switch {
	case errors.Is(err, ErrCorrupt):
		rotation.Damaged = append(rotation.Damaged, record.Name)
	case err != nil && !errors.Is(err, bus.ErrConflict): // after a conflict, the entry was dropped or will be yielded again
		return fmt.Errorf("rewrapping %s: %w", record.Name, err)
	}
	return nil
}

// rewrapped returns nil for an envelope that needs no change.
func rewrapped(key Key, record bus.Record) ([]byte, error) {
	sealed, err := decodeEnvelope(record.Data)
	if err != nil {
		return nil, err
	}
	dataKey, err := sealed.dataKey(key, record.Name)
	isUsedOldKey := func(old Key) bool { return old.ID != key.ID && sealed.Keys[old.ID] != nil }
	if err != nil || !slices.ContainsFunc(key.others, isUsedOldKey) {
		return nil, err
	}
	for _, old := range key.others {
		delete(sealed.Keys, old.ID)
	}
	sealed.Keys[key.ID] = key.wrap.Seal(nil, nil, dataKey, []byte(record.Name))
	return sealed.encode()
}
