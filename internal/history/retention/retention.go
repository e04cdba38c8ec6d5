// Package retention drops old runs from the log, and the payloads that no kept run needs.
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

// The defaults answer for the same month of last year, at fifty commits a day.
const (
	DefaultAge  = 400 * 24 * time.Hour
	DefaultRuns = 20_000
)

// Policy says which runs of an object go. A limit of 0 is none.
type Policy struct {
	// Age is how long a run is kept after its end.
	Age time.Duration
	// Runs is how many are kept, quiet ones not counted.
	Runs int
}

// Keeper applies a policy to one log. It remembers what it has read, so only
// its first trim reads the whole log. It is not safe for concurrent use.
type Keeper struct {
	Engine *engine.Engine
	Policy Policy
	// Gone reports whether an object has left the cluster. Without it, every object keeps its last runs.
	Gone func(ctx context.Context, object bus.Key) (bool, error)
	// DryRun only counts. Collect then counts what the trim before it would have freed.
	DryRun bool
	// Settle is how long a sweep waits for appends that missed its notice. The
	// default outlasts [engine.AppendWindow], and less is safe only if no append takes longer.
	Settle time.Duration

	chains map[bus.Key]*chain
	read   uint64
	// skipped says that reading began at what was then the log's end.
	skipped bool
	// collected is when Run last tried a collection, which may have failed.
	collected time.Time
	// pretended holds the ids of the runs that a dry run would have dropped.
	pretended map[string]bool
}

// Trimmed counts the runs that one object lost.
type Trimmed struct {
	Object     bus.Key
	Old, Quiet int
}

// Run trims every trimEvery until ctx ends. If no process has done so for
// collectEvery, a trim reads the whole log, and payloads are collected after it.
func (k *Keeper) Run(ctx context.Context, trimEvery, collectEvery time.Duration, logger *zap.Logger) {
	for err, ticks := k.SkipPast(ctx), time.Tick(trimEvery); ; err = k.keepUp(ctx, collectEvery, logger) {
		if err != nil && ctx.Err() == nil {
			logger.Error("retention failed", zap.Error(err))
		}
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
	}
}

func (k *Keeper) keepUp(ctx context.Context, collectEvery time.Duration, logger *zap.Logger) error {
	last, err := k.Engine.Content.LastRetention(ctx)
	if err != nil || time.Since(last) < collectEvery || time.Since(k.collected) < collectEvery {
		return errors.Join(err, k.logTrim(ctx, logger))
	}
	k.readPast()
	k.collected = time.Now()
	if err := errors.Join(k.logTrim(ctx, logger), k.logCollect(ctx, logger)); err != nil {
		return err
	}
	return k.Engine.Content.RecordRetention(ctx)
}

func (k *Keeper) logTrim(ctx context.Context, logger *zap.Logger) error {
	trimmed, err := k.Trim(ctx, time.Now())
	for _, one := range trimmed {
		level := zap.DebugLevel
		if one.Old > 0 {
			level = zap.InfoLevel
		}
		logger.Log(level, "dropped runs", zap.Stringer("object", one.Object), zap.Int("old", one.Old), zap.Int("quiet", one.Quiet))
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
