package bus_test

import (
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/bus"
)

func named(name string) bus.Key {
	return bus.Key{Cluster: "local", Kind: "Kustomization", Namespace: "team", Name: name}
}

func inMemory(t *testing.T) *bus.Bus {
	t.Helper()
	b, err := bus.InMemory(t.Context())
	require.NoError(t, err)
	t.Cleanup(b.Close)
	return b
}

func appendFirst(t *testing.T, b *bus.Bus, key bus.Key, data string) uint64 {
	t.Helper()
	sequence, err := b.Append(t.Context(), key, "start", "fetch", 0, []byte(data))
	require.NoError(t, err)
	return sequence
}

func TestNamesStayApart(t *testing.T) {
	b := inMemory(t)
	keys := []bus.Key{
		named("a"), named("a.b"), named("a%2Eb"), named("*"), named(">"), named("a b\r\n"), named("é"),
		{Cluster: "local", Kind: "Kustomization", Namespace: "team.a", Name: "b"},
		{Cluster: "local", Kind: "HelmRelease", Namespace: "team", Name: "a"},
	}
	for _, key := range keys {
		appendFirst(t, b, key, key.String())
	}
	for _, key := range keys {
		last, err := b.Last(t.Context(), bus.Subject(key, "", ""))
		require.NoError(t, err)
		require.Equal(t, key.String(), string(last.Data))
	}
	require.Equal(t, "sluice.run.local.Kustomization.team.a%2Eb.build.patch", bus.Subject(named("a.b"), "build", "patch"))
}

func TestAppendNeedsAWholeKey(t *testing.T) {
	_, err := inMemory(t).Append(t.Context(), named(""), "start", "fetch", 0, nil)
	require.ErrorContains(t, err, "lacks one")
}

func TestOneOfRacingAppendsWins(t *testing.T) {
	b := inMemory(t)
	head := appendFirst(t, b, named("app"), "first")
	appendFirst(t, b, named("other"), "another object's event is no conflict")
	var wins atomic.Int32
	var racers sync.WaitGroup
	for i := range 16 {
		racers.Go(func() {
			// Outcomes differ in their subject, and must conflict all the same.
			_, err := b.Append(t.Context(), named("app"), "fetch", []string{"build", "end"}[i%2], head, nil)
			if !errors.Is(err, bus.ErrConflict) && assert.NoError(t, err) {
				wins.Add(1)
			}
		})
	}
	racers.Wait()
	require.EqualValues(t, 1, wins.Load())
}

func TestFollowGivesLaterMatchingEvents(t *testing.T) {
	b := inMemory(t)
	head := appendFirst(t, b, named("app"), "before")
	seen := make(chan string, 3)
	stop, err := b.Follow(t.Context(), bus.Subject(named("app"), "", ""), func(message bus.Message) { seen <- string(message.Data) })
	require.NoError(t, err)
	defer stop()
	appendFirst(t, b, named("other"), "other")
	_, err = b.Append(t.Context(), named("app"), "fetch", "end", head, []byte("after"))
	require.NoError(t, err)
	require.Equal(t, "after", <-seen)
}

func TestQueueHoldsAnEventUntilItIsDone(t *testing.T) {
	b := inMemory(t)
	appendFirst(t, b, named("a"), "a")
	queue, err := b.Queue(t.Context(), "fetch", time.Hour)
	require.NoError(t, err)
	take := func(data string, attempt int) *bus.Delivery {
		delivery, err := queue.Take(t.Context())
		require.NoError(t, err)
		require.Equal(t, data, string(delivery.Data))
		require.Equal(t, attempt, delivery.Attempt)
		return delivery
	}
	require.NoError(t, take("a", 1).Retry(0))
	require.NoError(t, take("a", 2).Done())
	_, err = b.Append(t.Context(), named("b"), "start", "build", 0, []byte("for another stage"))
	require.NoError(t, err)
	appendFirst(t, b, named("c"), "c")
	take("c", 1)
}
