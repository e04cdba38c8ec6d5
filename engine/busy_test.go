package engine_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/stages"
)

func TestABusyWorkerServesItsStageAndAStoppedOneDoesNot(t *testing.T) {
	const lease = time.Second
	r := newRig(t)
	isServed := func() bool {
		served, err := r.Bus.IsServed(t.Context(), "my.stage", lease)
		return served && err == nil
	}
	require.False(t, isServed(), "it has never had a worker")

	entered := make(chan time.Time, 1)
	busy := worker("my.stage", func(ctx context.Context, _ *stages.Job) error {
		entered <- time.Now()
		<-ctx.Done()
		return ctx.Err()
	})
	busy.Lease = lease
	stop := r.work(busy)
	r.start("app", "my.stage")
	taken := receive(t, entered)
	// NATS offers no watch of a consumer.
	require.Eventually(t, func() bool { return time.Since(taken) > 2*lease && isServed() }, time.Minute, lease/10, "its one slot is taken")

	stop()
	require.Eventually(t, func() bool { return !isServed() }, time.Minute, lease/10)
}
