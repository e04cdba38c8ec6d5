package engine

import (
	"context"
	"time"

	"go.uber.org/zap"
)

// showBusy tells the controllers that the stage has a worker, for as long as all its slots are taken. NATS
// cannot tell that from a worker that has died with its jobs. It returns when ctx ends.
func (w *workLoop) showBusy(ctx context.Context) {
	const notesPerLease = 2
	for ticks := time.Tick(w.Lease / notesPerLease); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		if !w.full.Load() {
			continue
		}
		if err := w.queue.NoteBusy(ctx); err != nil && ctx.Err() == nil {
			w.logger.Warn("cannot show that the worker is busy", zap.Error(err))
		}
	}
}
