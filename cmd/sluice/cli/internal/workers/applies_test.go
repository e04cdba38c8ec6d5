package workers

import (
	"context"
	"encoding/json"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
)

// sized is a store with objects of a size, and a chart of a size.
type sized struct{ objects, chart int64 }

func (s sized) Get(_ context.Context, digest string) ([]byte, error) {
	if digest == "tree" {
		return json.Marshal(filetree.Tree{Files: []filetree.File{{Path: "chart/values.yaml", Size: s.chart}}})
	}
	return make([]byte, s.objects), nil
}

func (sized) Put(context.Context, []byte) (string, error) { return "", nil }

func jobOf(kind, namespace string, size sized) *stages.Job {
	job := &stages.Job{Kind: kind, Namespace: namespace, Payloads: stages.NewPayloads(size, nil)}
	stages.ObjectsSlot.Refer(job.Payloads, "objects")
	stages.TreeSlot.Refer(job.Payloads, "tree")
	return job
}

func TestAReleaseCountsWithItsChart(t *testing.T) {
	size := sized{objects: 1000, chart: 5000}
	require.EqualValues(t, 1000*memoryPerObjectByte, memoryOf(t.Context(), jobOf(kustomizev1.KustomizationKind, "a", size)))
	require.EqualValues(t, 1000*memoryPerReleaseByte+5000*memoryPerChartByte, memoryOf(t.Context(), jobOf(helmv2.HelmReleaseKind, "a", size)))
}

func TestWhichApplyIsNext(t *testing.T) {
	const share = memoryPerNamespace
	of := func(namespace string, memory int64) *applyTicket {
		return &applyTicket{namespace: namespace, memory: memory}
	}
	type tickets = []*applyTicket
	full := tickets{of("a", share), of("b", share)}
	for name, test := range map[string]struct {
		running, waiting tickets
		room             int64
		want             int
	}{
		"any size, if nothing runs":                           {waiting: tickets{of("a", 100*share)}, want: 0},
		"none beyond its namespace's share":                   {running: tickets{of("a", share/2+1)}, waiting: tickets{of("a", share/2)}, want: -1},
		"that of the namespace with the least running":        {running: tickets{of("a", 1)}, waiting: tickets{of("a", 1), of("b", 1), of("c", 1)}, want: 1},
		"none beyond all shares":                              {running: full, waiting: tickets{of("c", 1)}, want: -1},
		"none, if the heap has too little left":               {running: full, waiting: tickets{of("c", share)}, room: share - 1, want: -1},
		"any size, if the heap has a share left":              {running: full, waiting: tickets{of("c", 100*share)}, room: share, want: 0},
		"not a namespace's second, with the last of the heap": {running: full, waiting: tickets{of("a", share)}, room: 2*share - 1, want: -1},
		"a namespace's second, if that leaves a share":        {running: full, waiting: tickets{of("a", share)}, room: 2 * share, want: 0},
	} {
		t.Run(name, func(t *testing.T) { require.Equal(t, test.want, nextApply(test.running, test.waiting, test.room)) })
	}
}

func TestAppliesThatHangLeaveOthersTheRestOfTheHeap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		var started, room atomic.Int64
		queue := &applyQueue{measureRoom: room.Load}
		apply := queue.limit(stages.Func(func(ctx context.Context, _ *stages.Job) (stages.Result, error) {
			started.Add(1)
			<-ctx.Done()
			return stages.Result{}, nil
		}))
		var jobs sync.WaitGroup
		start := func(ctx context.Context, namespace string, memory int64) {
			job := jobOf(helmv2.HelmReleaseKind, namespace, sized{chart: memory / memoryPerChartByte})
			jobs.Go(func() { _, _ = apply.Run(ctx, job) })
			synctest.Wait()
		}
		startedWithin := func(wait time.Duration) int {
			time.Sleep(wait)
			synctest.Wait()
			return int(started.Swap(0))
		}
		first, endFirst := context.WithCancel(ctx)
		start(first, "a", memoryPerNamespace)
		for _, namespace := range []string{"b", "c", "d", "e", "f"} {
			start(ctx, namespace, memoryPerNamespace)
		}
		require.Equal(t, 2, startedWithin(time.Minute), "with a full heap, there are only the fixed shares")

		start(ctx, "a", smallApply)
		require.Equal(t, 1, startedWithin(0), "a small apply never waits")

		room.Store(memoryPerNamespace)
		require.Equal(t, 1, startedWithin(settledAfter), "a new apply counts before it shows in the heap")
		room.Store(0)
		require.Equal(t, 0, startedWithin(time.Minute))
		endFirst()
		require.Equal(t, 0, startedWithin(0), "the one that came by the heap has taken the share")
		room.Store(3 * memoryPerNamespace)
		require.Equal(t, 3, startedWithin(measureInterval))

		cancel()
		jobs.Wait()
		require.Empty(t, queue.running)
	})
}
