package workers

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/engine"
	"github.com/sluice-gitops/sluice/stages"
)

func TestConcurrentBoundsEachKindButNotHealth(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var running atomic.Int32
		release := make(chan struct{})
		waiting := stages.Func(func(context.Context, *stages.Job) (stages.Result, error) {
			running.Add(1)
			<-release
			return stages.Result{}, nil
		})
		bounded := Bounded([]engine.Worker{{Name: stages.Apply, Stage: waiting}, {Name: stages.Health, Stage: waiting}}, 2)
		startFive := func(worker engine.Worker, kind string) int32 {
			before := running.Load()
			job := &stages.Job{}
			job.Kind = kind
			for range 5 {
				go func() { _, _ = worker.Stage.Run(t.Context(), job) }()
			}
			synctest.Wait()
			return running.Load() - before
		}
		require.EqualValues(t, 2, startFive(bounded[0], "Kustomization"))
		require.EqualValues(t, 2, startFive(bounded[0], "HelmRelease"))
		require.EqualValues(t, 5, startFive(bounded[1], "Kustomization"))
		close(release)
		synctest.Wait()
		require.EqualValues(t, 15, running.Load())
	})
}
