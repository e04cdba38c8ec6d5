package bus_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/bus"
)

func TestDepth(t *testing.T) {
	b := inMemory(t)
	want := func(stage string, depth bus.Depth, when string) {
		t.Helper()
		got, err := b.Depth(t.Context(), stage)
		require.NoError(t, err)
		require.Equal(t, depth, got, when)
	}
	appendFirst(t, b, named("a"), "{}")
	appendFirst(t, b, named("b"), "{}")
	want("build", bus.Depth{}, "for a stage that nothing calls for")
	want("fetch", bus.Depth{Waiting: 2}, "before the stage has ever had a worker")

	queue, err := b.Queue(t.Context(), "fetch", time.Hour)
	require.NoError(t, err)
	want("fetch", bus.Depth{Waiting: 2}, "with a worker that has taken nothing")
	_, err = queue.Take(t.Context())
	require.NoError(t, err)
	want("fetch", bus.Depth{Waiting: 1, InFlight: 1}, "while a job is held")
}
