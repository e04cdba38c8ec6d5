// Package retention drops old runs from the log, and the payloads that no kept run needs.
//
// Start at [Keeper.Trim], which drops runs, and [Keeper.Collect], which drops payloads. [Keeper.Run]
// calls both and [Keeper.Pack] on a schedule, and keeps the store within its [Bound]. pins.go says which runs are always kept,
// and omit.go why memory does not grow with their number.
package retention

import (
	"context"
	"errors"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/engine"
	"github.com/sluice-gitops/sluice/store"
)

// The defaults keep the same month of last year, at fifty commits a day.
const (
	DefaultAge  = 400 * 24 * time.Hour
	DefaultRuns = 20_000
)

// Policy says which runs of an object are dropped. 0 means no limit.
type Policy struct {
	// Age is how long a run is kept after its end.
	Age time.Duration
	// Runs is how many runs are kept. Quiet runs do not count.
	Runs int

	// through drops the runs that ended by that sequence, to make room.
	through uint64
}

// Keeper applies a policy to one log. It remembers what it has read, so only
// its first trim reads the whole log. It is not safe for concurrent use.
type Keeper struct {
	Engine *engine.Engine
	Policy Policy
	// Gone reports whether an object has left the cluster. If it is nil, every object keeps its last runs.
	Gone func(ctx context.Context, object bus.Key) (bool, error)
	// Needed returns the ids of the runs that a rollback or a rollout of an object relies on. If it is nil, the
	// runs that an earlier keeper has kept for that reason stay.
	Needed func(ctx context.Context, object bus.Key) ([]string, error)
	// Keep has the ids of further runs to keep, as from [RollbackTargets].
	Keep map[bus.Key][]string
	// Bound is for [Keeper.Run], which passes its warnings to Alert, if that is set.
	Bound Bound
	Alert func(reason, message string)
	// DryRun only counts. Collect then counts what the previous trim would have freed.
	DryRun bool
	// Settle is how long a sweep waits for appends that missed its notice. The default is
	// longer than [engine.AppendWindow]. A shorter wait is safe only if no append takes longer.
	Settle time.Duration
	// Batch, if it is not 0, is how many old runs a trim holds in memory at a time.
	Batch int

	chains map[bus.Key]*chain
	// lastRead is the sequence of the newest event in chains.
	lastRead uint64
	// skipped is set after [Keeper.SkipPast].
	skipped bool
	// lastCollect is when Run last tried a collection, which may have failed.
	lastCollect time.Time
	// dryRun has what a dry run would have written and dropped.
	dryRun dryRun
	// unwritten has the checkpoints that a full store has refused, and whose runs were dropped with mayDropLastRun.
	unwritten      map[bus.Key]store.Checkpoint
	mayDropLastRun bool
	// finals has the checkpoints of the chains that wait for their packs to be written again.
	finals []store.Checkpoint
	// After an attempt that has left the store over the bound, the next waits for retryAt, or for the size retrySize.
	retryAt   time.Time
	retrySize int64
	// attemptsLeftOver counts the attempts in a row that have left the store over the bound.
	attemptsLeftOver int

	// editing keeps [Keeper.Pack] and the drops of a trim apart, or a new pack could bring dropped events back.
	editing sync.Mutex
	// undropped has the events of dropped runs that wait for their packs to be written again. Only a trim changes it.
	undropped map[uint64]struct{}
	// messagesAfterPack is how many messages the last [Keeper.Pack] has left in the log.
	messagesAfterPack uint64

	alerts alertState
}

// Trimmed counts the runs that one object lost.
type Trimmed struct {
	Object     bus.Key
	Old, Quiet int
}

// Run trims every trimEvery until ctx ends. If no process has collected payloads for collectEvery,
// the trim reads the whole log, and a collection follows.
func (k *Keeper) Run(ctx context.Context, trimEvery, collectEvery time.Duration, logger *zap.Logger) {
	err := k.SkipPast(ctx)
	needsRoom := make(chan struct{}, 1)
	var watching sync.WaitGroup
	defer watching.Wait()
	watching.Go(func() { k.watch(ctx, min(trimEvery, measureInterval), needsRoom, logger) })
	for ticks := time.Tick(trimEvery); ; {
		logFailure(ctx, err, logger)
		select {
		case <-ctx.Done():
			return
		case <-ticks:
			err = k.tick(ctx, collectEvery, logger)
		case <-needsRoom:
			err = k.keepWithinBound(ctx, trimEvery, logger)
			select {
			case <-needsRoom: // from before the room was made
			default:
			}
		}
	}
}

func (k *Keeper) tick(ctx context.Context, collectEvery time.Duration, logger *zap.Logger) error {
	last, err := k.Engine.Content.LastRetention(ctx)
	if err != nil || time.Since(last) < collectEvery || time.Since(k.lastCollect) < collectEvery {
		trimmed, trimErr := k.Trim(ctx, time.Now())
		logReclaimed(Reclaimed{Trimmed: trimmed}, logger)
		return errors.Join(err, trimErr, k.Pack(ctx))
	}
	k.readPast()
	k.lastCollect = time.Now()
	reclaimed, err := k.Reclaim(ctx, time.Now())
	logReclaimed(reclaimed, logger)
	if err != nil {
		return err
	}
	return errors.Join(k.Engine.Content.RecordRetention(ctx), k.Pack(ctx))
}

func logReclaimed(reclaimed Reclaimed, logger *zap.Logger) {
	for _, counts := range reclaimed.Trimmed {
		level := zap.DebugLevel
		if counts.Old > 0 {
			level = zap.InfoLevel
		}
		logger.Log(level, "dropped runs", zap.Stringer("object", counts.Object), zap.Int("old", counts.Old), zap.Int("quiet", counts.Quiet))
	}
	if reclaimed.Payloads > 0 {
		logger.Info("dropped payloads", zap.Int("payloads", reclaimed.Payloads))
	}
	if len(reclaimed.Lost) > 0 {
		logger.Warn("kept runs name payloads that are missing or damaged", zap.Int("payloads", len(reclaimed.Lost)), zap.String("first", reclaimed.Lost[0]))
	}
}
