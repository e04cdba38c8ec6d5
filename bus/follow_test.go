package bus_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/sluice-gitops/sluice/bus"
)

// twoProcesses returns two connections to one server.
func twoProcesses(t *testing.T) (own, other *bus.Bus) {
	t.Helper()
	dir := t.TempDir()
	own, err := bus.Host(t.Context(), dir, time.Minute)
	require.NoError(t, err)
	t.Cleanup(own.Close)
	other, err = bus.Attach(t.Context(), dir)
	require.NoError(t, err)
	t.Cleanup(other.Close)
	return own, other
}

func followAll(t *testing.T, b *bus.Bus, buffer int) <-chan bus.Message {
	t.Helper()
	seen := make(chan bus.Message, buffer)
	stop, err := b.Follow(t.Context(), bus.Subject(bus.Key{}, "", ""), func(message bus.Message) { seen <- message })
	require.NoError(t, err)
	t.Cleanup(stop)
	return seen
}

func TestFollowersGetTheEventsOfAllProcessesInOrder(t *testing.T) {
	const events = 200
	own, other := twoProcesses(t)
	followers := []<-chan bus.Message{followAll(t, own, events), followAll(t, own, events)}
	var writers errgroup.Group
	writers.SetLimit(8)
	for i := range events {
		writer := []*bus.Bus{own, own, other}[i%3]
		writers.Go(func() error {
			_, err := writer.Append(t.Context(), named(fmt.Sprint("app-", i)), "start", "end", 0, nil)
			return err
		})
	}
	require.NoError(t, writers.Wait())
	for _, seen := range followers {
		for sequence := range uint64(events) {
			require.Equal(t, sequence+1, (<-seen).Sequence)
		}
	}
}

func TestASlowFollowerMissesNothing(t *testing.T) {
	const events = 24 // of half a megabyte each, which is more than a process keeps
	own, _ := twoProcesses(t)
	seen := followAll(t, own, 0)
	for i := range events {
		appendFirst(t, own, named(fmt.Sprint("app-", i)), strings.Repeat("x", 512<<10))
	}
	for sequence := range uint64(events) {
		require.Equal(t, sequence+1, (<-seen).Sequence)
	}
}

func TestRecentHead(t *testing.T) {
	own, other := twoProcesses(t)
	seen := followAll(t, own, 8)
	app := named("app")
	wantHead := func(data string) {
		t.Helper()
		head, err := own.RecentHead(t.Context(), app)
		require.NoError(t, err)
		assert.Equal(t, data, string(head.Data))
	}
	_, err := own.RecentHead(t.Context(), app)
	require.ErrorIs(t, err, bus.ErrNotFound)

	first := appendFirst(t, own, app, "own")
	wantHead("own")
	<-seen

	second, err := other.Append(t.Context(), app, "fetch", "end", first, []byte("other"))
	require.NoError(t, err)
	<-seen
	wantHead("other") // at the latest when a follower has been called

	require.NoError(t, other.DropChain(t.Context(), app, second))
	_, err = own.Append(t.Context(), app, "start", "fetch", second, nil)
	require.ErrorIs(t, err, bus.ErrConflict)
	_, err = own.RecentHead(t.Context(), app)
	require.ErrorIs(t, err, bus.ErrNotFound, "a conflict corrects the head")
}
