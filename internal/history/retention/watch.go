package retention

import (
	"cmp"
	"context"
	"time"

	"go.uber.org/zap"
)

// measureInterval is short, since the room between the bound and JetStream's limit must last until the next measure.
const measureInterval = time.Second

// watch measures the store until ctx ends, and packs it at the bound. If that leaves it nearly full, watch
// signals needsRoom. It runs beside trims and collections, which take minutes in a large store.
func (k *Keeper) watch(ctx context.Context, every time.Duration, needsRoom chan<- struct{}, logger *zap.Logger) {
	var packAt int64
	for {
		size, err := k.measure(ctx, logger)
		isOver := size.isOver()
		if !isOver {
			packAt = 0
		} else if size.hasRoomToPack() && size.Used >= packAt {
			packErr := k.Pack(ctx)
			size, err = k.measure(ctx, logger)
			err = cmp.Or(packErr, err)
			packAt = size.Used + size.share(regrowthPercent)
		}
		if isOver && size.isNearlyFull() {
			select {
			case needsRoom <- struct{}{}:
			default:
			}
		}
		logFailure(ctx, err, logger)
		select {
		case <-ctx.Done():
			return
		case <-time.After(every):
		}
	}
}

func logFailure(ctx context.Context, err error, logger *zap.Logger) {
	if err != nil && ctx.Err() == nil {
		logger.Error("retention failed", zap.Error(err))
	}
}
