package retention

import (
	"cmp"
	"context"
	"errors"
	"time"

	"go.uber.org/zap"

	"github.com/sluice-gitops/sluice/bus"
)

const (
	// retryInterval is the pause after an attempt to make room has failed.
	retryInterval = 20 * time.Second
	// maxAttempts is how many attempts in a row may leave the store over the bound before that is an alert.
	maxAttempts = 3

	// These are in percent of the bound. An attempt that cannot bring the store under the bound is repeated once the store has grown by regrowthPercent.
	warnPercent     = 80
	targetPercent   = 70
	regrowthPercent = 5
	// packPercent is in percent of JetStream's limit. A fuller store first loses some runs, since packing needs room.
	packPercent = 90
)

// Bound limits the size of the store.
type Bound struct {
	// Bytes, if it is not 0, takes the place of the bound that follows from JetStream's limit.
	Bytes int64
	// Stop keeps the history at the bound, and starts no more runs.
	Stop bool
}

// Of returns the bound for a store, or 0 if there is none.
//
// The default is two thirds of JetStream's limit, which for a data folder is half of the volume: JetStream
// frees a block only when half of it is unused. No bound is closer to the limit than a tenth of it, since retention needs time.
func (b Bound) Of(usage bus.Usage) int64 {
	limit := usage.Limit - usage.Spare
	switch {
	case limit == 0:
		return b.Bytes
	case b.Bytes == 0:
		return limit - limit/3
	}
	return min(b.Bytes, limit-limit/10)
}

// size is one measure of the store, and the bound at that moment.
type size struct {
	bus.Usage
	bound int64
}

func (s size) share(percent int64) int64 { return s.bound * percent / 100 }

func (s size) isOver() bool { return s.bound > 0 && s.Used >= s.bound }

func (s size) isNearlyFull() bool { return s.bound > 0 && s.Used >= s.share(warnPercent) }

func (s size) mostToPack() int64 { return s.Limit * packPercent / 100 }

func (s size) hasRoomToPack() bool { return s.Limit == 0 || s.Used <= s.mostToPack() }

func (k *Keeper) size(ctx context.Context) (size, error) {
	usage, err := k.Engine.Bus.Usage(ctx)
	return size{Usage: usage, bound: k.Bound.Of(usage)}, err
}

// keepWithinBound makes room in a store that has reached its bound, and that packing has left nearly full.
func (k *Keeper) keepWithinBound(ctx context.Context, trimEvery time.Duration, logger *zap.Logger) error {
	before, err := k.size(ctx)
	isDue := !time.Now().Before(k.retryAt) || before.Used >= k.retrySize
	if err != nil || !before.isNearlyFull() || !isDue {
		return err
	}
	reclaimed, reclaimErr := k.makeRoom(ctx, before)
	logReclaimed(reclaimed, logger)
	after, err := k.size(ctx)
	if err != nil {
		return cmp.Or(reclaimErr, err)
	}
	k.retrySize = 0
	k.attemptsLeftOver++
	if !after.isOver() {
		k.attemptsLeftOver = 0
	}
	isHopeless := !reclaimed.mayDropMore() || k.attemptsLeftOver >= maxAttempts
	staysOver := after.isOver() && isHopeless
	if staysOver {
		k.retrySize = after.Used + after.share(regrowthPercent)
		k.retryAt = time.Now().Add(trimEvery)
	}
	if reclaimErr != nil || k.Engine.Bus.Full() != nil {
		k.retryAt = time.Now().Add(min(trimEvery, retryInterval))
	}
	k.alerts.staysOver.Store(staysOver)
	_, err = k.measure(ctx, logger)
	if !k.Bound.Stop && reclaimed.Runs() > 0 {
		k.alert(logger, HistoryDroppedReason, "the store reached its bound of %s, so the oldest %d runs were dropped: with the runs since, it holds %s",
			mebibytes(before.bound), reclaimed.Runs(), mebibytes(after.Used))
	}
	return cmp.Or(reclaimErr, err)
}

// makeRoom takes the steps that lose the least history first. It ends by packing what was written meanwhile.
func (k *Keeper) makeRoom(ctx context.Context, before size) (all Reclaimed, err error) {
	if k.Bound.Stop {
		k.readPast()
		all, err = k.Reclaim(ctx, time.Now())
		return all, errors.Join(err, k.Pack(ctx))
	}
	if !before.hasRoomToPack() {
		all, _ = k.Shrink(ctx, time.Now(), before.mostToPack()) // after an error, the store is still over its bound
	}
	packErr := k.Pack(ctx)
	packed, err := k.size(ctx)
	if err != nil || !packed.isNearlyFull() {
		return all, errors.Join(packErr, err)
	}
	more, err := k.Shrink(ctx, time.Now(), packed.share(targetPercent))
	all.add(more)
	return all, errors.Join(err, k.Pack(ctx))
}
