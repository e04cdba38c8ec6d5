package store

import (
	"context"
	"fmt"
)

// packedFormat is the format of the digest key's envelope in a store that has packs of events. A release that knows
// no packs cannot open such a store, so it cannot take the payloads of packed runs for unused ones.
const packedFormat = 2

// AllowPacks must be called before events are packed.
func (p *Payloads) AllowPacks(ctx context.Context) error {
	entry, err := p.bus.Payload(ctx, digestKeyName)
	if err != nil {
		return fmt.Errorf("reading %s: %w", digestKeyName, err)
	}
	sealed, err := decodeEnvelope(entry.Data)
	if err != nil || sealed.Packs {
		return err
	}
	sealed.Format = packedFormat
	sealed.Packs = true
	encoded, err := sealed.encode()
	if err == nil {
		_, err = p.bus.UpdatePayload(ctx, digestKeyName, encoded, entry.Sequence)
	}
	return err
}
