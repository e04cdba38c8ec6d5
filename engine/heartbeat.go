package engine

import (
	"context"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/sluice-gitops/sluice/stages"
)

// heartbeat renews the lease, and interrupts the stage once the run has moved on. Each task has its
// own goroutine, since each may wait for a different stream's leader election.
func (a *attempt) heartbeat(ctx context.Context, interrupt context.CancelCauseFunc) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var tasks sync.WaitGroup
	every := func(warning string, task func() error) {
		tasks.Go(func() {
			for ticks := time.Tick(a.heartbeatInterval()); ; {
				select {
				case <-ctx.Done():
					return
				case <-ticks:
				}
				if err := task(); err != nil && ctx.Err() == nil {
					a.logger.Warn(warning, zap.String("run", a.head.Run), zap.Error(err))
				}
			}
		})
	}
	if a.delivery != nil {
		every("cannot extend a lease", a.delivery.Extend)
	}
	if a.jobClaim.recorded {
		every("cannot renew the claim on a job", func() error { return a.jobClaim.renew(ctx, a.delivery == nil) })
	}
	every("cannot read the run's newest event", func() error {
		hasMoved, err := a.hasMoved(ctx)
		if hasMoved {
			interrupt(stages.ErrSuperseded)
		}
		return err
	})
	return func() {
		cancel()
		tasks.Wait()
	}
}
