package engine

import (
	"context"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/sluice-gitops/sluice/stages"
)

// heartbeat keeps the job, and interrupts the stage once the run has moved on without it.
// Each duty has a goroutine, since each waits for another leader during an election.
func (a *attempt) heartbeat(ctx context.Context, interrupt context.CancelCauseFunc) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var beating sync.WaitGroup
	every := func(trouble string, duty func() error) {
		beating.Go(func() {
			for beats := time.Tick(a.beat()); ; {
				select {
				case <-ctx.Done():
					return
				case <-beats:
				}
				if err := duty(); err != nil && ctx.Err() == nil {
					a.logger.Warn(trouble, zap.String("run", a.head.Run), zap.Error(err))
				}
			}
		})
	}
	if a.delivery != nil {
		every("cannot extend a lease", a.delivery.Extend)
	}
	if a.hold.marked {
		every("cannot renew a hold", func() error { return a.hold.renew(ctx, a.delivery == nil) })
	}
	every("cannot look at a run", func() error {
		moved, err := a.moved(ctx)
		if moved {
			interrupt(stages.ErrSuperseded)
		}
		return err
	})
	return func() { cancel(); beating.Wait() }
}
