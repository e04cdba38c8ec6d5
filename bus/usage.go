package bus

import (
	"context"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"
)

// JetStream counts each message's record, and the headers of the compare-and-swap that wrote it. An event's headers also have a subject.
const (
	payloadOverhead = 90
	eventOverhead   = 140
)

// Usage is the size of a store in bytes. It counts as JetStream's limits do: one replica, before
// compression, and without the unused parts of blocks.
type Usage struct {
	Used int64
	// Index is the part of Used that the index takes.
	Index int64
	// Limit is the size at which writes are refused, or 0 if that is not known. For a data folder it follows the volume's free space.
	Limit int64
	// Spare is the part of Limit that a bound should leave alone, since the same volume also holds the unused parts of blocks.
	Spare int64
	// VolumeIsNearlyFull is set if a data folder's volume has too little free space to take a reserve.
	VolumeIsNearlyFull bool
}

// Usage measures the store. An external server does not tell its own limit, so if the account has
// none, the limit is unknown until the server refuses a write.
func (b *Bus) Usage(ctx context.Context) (Usage, error) {
	var usage Usage
	for _, name := range []string{eventStream, b.payloads.name, largeStream, indexStream, "KV_" + noteBucket} {
		info, err := (&stream{bus: b, name: name}).info(ctx)
		if errors.Is(err, jetstream.ErrStreamNotFound) {
			continue
		}
		if err != nil {
			return Usage{}, fmt.Errorf("measuring %s: %w", name, err)
		}
		usage.Used += int64(info.State.Bytes)
		if name == indexStream {
			usage.Index = int64(info.State.Bytes)
		}
	}
	if b.volume != nil {
		return b.addVolume(usage)
	}
	if b.Embedded() {
		return usage, nil
	}
	usage.Limit = b.serverLimit(usage.Used)
	account, err := retry(ctx, b, b.js.AccountInfo)
	if err != nil {
		return Usage{}, fmt.Errorf("reading the limits of the NATS account: %w", err)
	}
	if room, isLimited := roomIn(account, b.events.CachedInfo().Config); isLimited {
		// Other streams may take all of the account, and 0 would mean no limit.
		limit := max(usage.Used+room, 1)
		if usage.Limit == 0 || limit < usage.Limit {
			usage.Limit = limit
		}
	}
	return usage, nil
}

func (b *Bus) addVolume(usage Usage) (Usage, error) {
	measured, err := b.volume.measure()
	usage.Limit = max(usage.Used+measured.room(), 1) // 0 would mean no limit
	usage.Spare = usage.Limit / 4
	usage.VolumeIsNearlyFull = !measured.canSpareReserve()
	return usage, err
}

// serverLimit returns the size at which an external server first refused a write, or 0.
func (b *Bus) serverLimit(used int64) int64 {
	if b.room.serverFull.Load() {
		b.room.limit.CompareAndSwap(0, used)
	}
	return b.room.limit.Load()
}

// roomIn returns how many more bytes the account lets a stream take. It is negative for an account that is over its limit.
func roomIn(account *jetstream.AccountInfo, config jetstream.StreamConfig) (room int64, isLimited bool) {
	replicas := int64(max(config.Replicas, 1))
	tier, isTiered := account.Tiers[fmt.Sprintf("R%d", replicas)]
	if !isTiered {
		tier = account.Tier
	}
	used := int64(tier.Store)
	limit := tier.Limits.MaxStore
	if config.Storage == jetstream.MemoryStorage {
		used = int64(tier.Memory)
		limit = tier.Limits.MaxMemory
	}
	if isTiered { // a tier's limit is for one replica, and an account's for all
		limit *= replicas
	}
	return (limit - used) / replicas, limit > 0
}

// PayloadSize is about what an entry of Payloads adds to [Usage], without a large body.
func PayloadSize(entry Record) int64 {
	return int64(payloadOverhead + len(payloadSubject) + len(entry.Name) + len(entry.Data))
}

// EventSize is about what an event of key adds to [Usage].
func EventSize(key Key, stage, next string, data []byte) int64 {
	return int64(eventOverhead + 2*len(Subject(key, stage, next)) + len(data))
}
