// Package retention drops old runs from the log, and the payloads that no kept run needs.
//
// Start at [Keeper.Trim], which drops runs, and [Keeper.Collect], which drops payloads. [Keeper.Run]
// calls both on a schedule. pins.go says which runs are always kept.
package retention

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/engine"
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
}

// Keeper applies a policy to one log. It remembers what it has read, so only
// its first trim reads the whole log. It is not safe for concurrent use.
type Keeper struct {
	Engine *engine.Engine
	Policy Policy
	// Gone reports whether an object has left the cluster. If it is nil, every object keeps its last runs.
	Gone func(ctx context.Context, object bus.Key) (bool, error)
	// DryRun only counts. Collect then counts what the previous trim would have freed.
	DryRun bool
	// Settle is how long a sweep waits for appends that missed its notice. The default is
	// longer than [engine.AppendWindow]. A shorter wait is safe only if no append takes longer.
	Settle time.Duration

	chains map[bus.Key]*chain
	// lastRead is the sequence of the newest event in chains.
	lastRead uint64
	// skipped is set after [Keeper.SkipPast].
	skipped bool
	// lastCollect is when Run last tried a collection, which may have failed.
	lastCollect time.Time
	// dryRunDropped holds the ids of the runs that a dry run would have dropped.
	dryRunDropped map[string]bool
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
	ticks := time.Tick(trimEvery)
	for {
		if err != nil && ctx.Err() == nil {
			logger.Error("retention failed", zap.Error(err))
		}
		select {
		case <-ctx.Done():
			return
		case <-ticks:
			err = k.tick(ctx, collectEvery, logger)
		}
	}
}

func (k *Keeper) tick(ctx context.Context, collectEvery time.Duration, logger *zap.Logger) error {
	last, err := k.Engine.Content.LastRetention(ctx)
	if err != nil || time.Since(last) < collectEvery || time.Since(k.lastCollect) < collectEvery {
		return errors.Join(err, k.logTrim(ctx, logger))
	}
	k.readPast()
	k.lastCollect = time.Now()
	if err := errors.Join(k.logTrim(ctx, logger), k.logCollect(ctx, logger)); err != nil {
		return err
	}
	return k.Engine.Content.RecordRetention(ctx)
}

func (k *Keeper) logTrim(ctx context.Context, logger *zap.Logger) error {
	trimmed, err := k.Trim(ctx, time.Now())
	for _, counts := range trimmed {
		level := zap.DebugLevel
		if counts.Old > 0 {
			level = zap.InfoLevel
		}
		logger.Log(level, "dropped runs", zap.Stringer("object", counts.Object), zap.Int("old", counts.Old), zap.Int("quiet", counts.Quiet))
	}
	return err
}

func (k *Keeper) logCollect(ctx context.Context, logger *zap.Logger) error {
	collected, err := k.Collect(ctx)
	if collected.Payloads > 0 {
		logger.Info("dropped payloads", zap.Int("payloads", collected.Payloads))
	}
	if len(collected.Lost) > 0 {
		logger.Warn("kept runs name payloads that are missing or damaged", zap.Int("payloads", len(collected.Lost)), zap.String("first", collected.Lost[0]))
	}
	if err != nil {
		return fmt.Errorf("collecting payloads: %w", err)
	}
	return nil
}
