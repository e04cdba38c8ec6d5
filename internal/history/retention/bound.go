package retention

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/sluice-gitops/sluice/bus"
)

const (
	// measureInterval is short, since the room between the bound and JetStream's limit must last until the next measure.
	measureInterval = 5 * time.Second
	// reminderInterval is how often a lasting alert is repeated. Kubernetes keeps an Event for an hour.
	reminderInterval = 50 * time.Minute
	// retryInterval is the pause after an attempt to make room has failed.
	retryInterval = 20 * time.Second

	// These are in percent of the bound. An attempt that leaves the store over the bound is repeated once the store has grown by regrowthPercent.
	warnPercent     = 80
	targetPercent   = 70
	regrowthPercent = 5
	// packPercent is in percent of JetStream's limit. A fuller store first loses some runs, since packing needs room.
	packPercent = 90
)

// The reasons of the alerts about the store's size.
const (
	NearlyFullReason     = "StoreNearlyFull"
	HistoryDroppedReason = "HistoryDropped"
	OverBoundReason      = "StoreOverBound"
	FullReason           = "StoreFull"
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
	switch {
	case usage.Limit == 0:
		return b.Bytes
	case b.Bytes == 0:
		return usage.Limit - usage.Limit/3
	}
	return min(b.Bytes, usage.Limit-usage.Limit/10)
}

// boundState is what [Keeper.Run] remembers between two measures.
type boundState struct {
	// After an attempt that has left the store over the bound, the next waits for retryAt, or for the size retrySize.
	retryAt   time.Time
	retrySize int64
	// alerted is the reason of the lasting alert that was sent at alertedAt.
	alerted   string
	alertedAt time.Time
}

// keepWithinBound measures the store, and makes room or stops new runs if it is at the bound.
func (k *Keeper) keepWithinBound(ctx context.Context, trimEvery time.Duration, logger *zap.Logger) error {
	usage, err := k.Engine.Bus.Usage(ctx)
	if err != nil {
		return err
	}
	bound := k.Bound.Of(usage)
	isOver := bound > 0 && usage.Used >= bound
	isDue := !time.Now().Before(k.bound.retryAt) || usage.Used >= k.bound.retrySize
	if !isOver || !isDue {
		k.judge(usage, bound, logger)
		return nil
	}
	if k.Bound.Stop {
		k.judge(usage, bound, logger)
	}
	before := usage.Used
	reclaimed, reclaimErr := k.makeRoom(ctx, usage, bound)
	logReclaimed(reclaimed, logger)
	usage, err = k.Engine.Bus.Usage(ctx)
	if err != nil {
		return cmp.Or(reclaimErr, err)
	}
	k.bound.retrySize = 0
	if usage.Used >= bound {
		k.bound.retrySize = usage.Used + bound*regrowthPercent/100
		k.bound.retryAt = time.Now().Add(trimEvery)
	}
	if reclaimErr != nil || k.Engine.Bus.Full() != nil {
		k.bound.retryAt = time.Now().Add(min(trimEvery, retryInterval))
	}
	if !k.Bound.Stop && reclaimed.Runs() > 0 {
		k.alert(logger, HistoryDroppedReason, "the store reached its bound of %s, so the oldest %d runs were dropped: it went from %s to %s",
			mebibytes(bound), reclaimed.Runs(), mebibytes(before), mebibytes(usage.Used))
	}
	k.judge(usage, bound, logger)
	return reclaimErr
}

// makeRoom takes the steps that lose the least history first.
func (k *Keeper) makeRoom(ctx context.Context, usage bus.Usage, bound int64) (all Reclaimed, err error) {
	if k.Bound.Stop {
		k.readPast()
		all, err = k.Reclaim(ctx, time.Now())
		return all, errors.Join(err, k.Pack(ctx))
	}
	if roomToPack := usage.Limit * packPercent / 100; usage.Limit > 0 && usage.Used > roomToPack {
		all, _ = k.Shrink(ctx, time.Now(), roomToPack) // after an error, the store is still over its bound
	}
	packErr := k.Pack(ctx)
	usage, err = k.Engine.Bus.Usage(ctx)
	if err != nil || usage.Used < bound*warnPercent/100 {
		return all, errors.Join(packErr, err)
	}
	more, err := k.Shrink(ctx, time.Now(), bound*targetPercent/100)
	all.add(more)
	return all, errors.Join(packErr, err)
}

// judge stops or allows new runs, and sends the alert that the store's size calls for.
func (k *Keeper) judge(usage bus.Usage, bound int64, logger *zap.Logger) {
	reason, message := k.Bound.describe(usage.Used, bound, k.Engine.Bus.Full())
	var stopped error
	if k.Bound.Stop && bound > 0 && usage.Used >= bound {
		// An object's status shows this, so it leaves out the size, which changes.
		stopped = fmt.Errorf("%w: it has reached its bound, and --when-full is stop", bus.ErrFull)
	}
	k.Engine.StopRuns(stopped)

	// A store that drops history stays near its bound, which needs no reminder.
	isRoutine := reason == NearlyFullReason && !k.Bound.Stop
	needsReminder := !isRoutine && time.Since(k.bound.alertedAt) > reminderInterval
	isDue := reason != k.bound.alerted || needsReminder
	k.bound.alerted = reason
	if reason != "" && isDue {
		k.bound.alertedAt = time.Now()
		k.alert(logger, reason, "%s", message)
	}
}

// describe returns the alert for a store of some size, or no reason. Refusal is set if JetStream refuses writes.
func (b Bound) describe(used, bound int64, refusal error) (reason, message string) {
	size := fmt.Sprintf("the store holds %s, and its bound is %s", mebibytes(used), mebibytes(bound))
	switch {
	case refusal != nil:
		return FullReason, refusal.Error()
	case bound == 0 || used < bound*warnPercent/100:
		return "", ""
	case used < bound && b.Stop:
		return NearlyFullReason, size + ": at the bound, no run starts and no drift is repaired"
	case used < bound:
		return NearlyFullReason, size + ": at the bound, the oldest runs are dropped"
	case b.Stop:
		return FullReason, size + ", so no run starts and no drift is repaired: raise --keep-bytes, give the store more room, or keep less with --keep-days"
	}
	return OverBoundReason, size + ", and retention cannot drop enough: raise --keep-bytes, or give the store more room"
}

func (k *Keeper) alert(logger *zap.Logger, reason, format string, args ...any) {
	message := fmt.Sprintf(format, args...)
	logger.Warn(message, zap.String("reason", reason))
	if k.Alert != nil {
		k.Alert(reason, message)
	}
}

func mebibytes(bytes int64) string { return fmt.Sprintf("%.1f MiB", float64(bytes)/(1<<20)) }
