package store

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/sluice-gitops/sluice/bus"
)

// Notices are entries of the payload bucket that share the store's state among processes. They hold no
// secret, and are neither sealed nor backed up.
const (
	noticePrefix  = "notices."
	sweepNotice   = noticePrefix + "sweep"
	lossNotice    = noticePrefix + "loss"
	restoreNotice = noticePrefix + "restore"
	upkeepNotice  = noticePrefix + "upkeep"
	idNotice      = noticePrefix + "id"
	serversNotice = noticePrefix + "servers"
)

// readNotice returns the zero Record for a notice that was never written.
func readNotice(ctx context.Context, b *bus.Bus, name string) (bus.Record, error) {
	entry, err := b.Payload(ctx, name)
	if errors.Is(err, bus.ErrNoEntry) {
		return bus.Record{}, nil
	}
	if err != nil {
		return bus.Record{}, fmt.Errorf("reading %s: %w", name, err)
	}
	return entry.Record, nil
}

// Generation changes whenever payloads may have been lost, to a sweep or to damage. A cache of digests
// must be checked again after a change.
func (p *Payloads) Generation(ctx context.Context) (uint64, error) {
	sweep, sweepErr := readNotice(ctx, p.bus, sweepNotice)
	loss, lossErr := readNotice(ctx, p.bus, lossNotice)
	return max(sweep.Sequence, loss.Sequence), errors.Join(sweepErr, lossErr)
}

// reportFailure adds the digest to err. If the payload is lost, it also updates the loss notice once, so that
// the next fetch stores the content again and does not trust its cache.
func (p *Payloads) reportFailure(ctx context.Context, digest string, err error) error {
	if _, known := p.reported.Load(digest); Lost(err) && !known {
		if putErr := p.bus.PutPayload(ctx, lossNotice, []byte(digest)); putErr == nil {
			p.reported.Store(digest, true)
		}
	}
	return fmt.Errorf("payload %s: %w", digest, err)
}

// LastLoss returns when any process last found a payload missing or damaged, or the zero time.
func (p *Payloads) LastLoss(ctx context.Context) (time.Time, error) {
	return p.noticeTime(ctx, lossNotice)
}

// LastRetention returns when [Payloads.RecordRetention] was last called on this store, or the zero time.
func (p *Payloads) LastRetention(ctx context.Context) (time.Time, error) {
	return p.noticeTime(ctx, upkeepNotice)
}

func (p *Payloads) noticeTime(ctx context.Context, name string) (time.Time, error) {
	entry, err := p.bus.Payload(ctx, name)
	if errors.Is(err, bus.ErrNoEntry) {
		err = nil
	}
	return entry.Written, err
}

// RecordRetention records that retention has just completed a pass over the whole store.
func (p *Payloads) RecordRetention(ctx context.Context) error {
	return p.bus.PutPayload(ctx, upkeepNotice, nil)
}

// ID tells a store from every other, also from a store that was restored from its backup. The first call makes the id.
func ID(ctx context.Context, b *bus.Bus) (string, error) {
	notice, err := readNotice(ctx, b, idNotice)
	if err != nil || notice.Sequence != 0 {
		return string(notice.Data), err
	}
	if err := b.CreatePayload(ctx, idNotice, []byte(rand.Text())); err != nil && !errors.Is(err, bus.ErrConflict) {
		return "", err
	}
	notice, err = readNotice(ctx, b, idNotice)
	return string(notice.Data), err
}
