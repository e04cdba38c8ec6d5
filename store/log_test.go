package store_test

import (
	"crypto/sha256"
	"fmt"
	"math"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/store"
)

func named(name string) bus.Key {
	return bus.Key{Cluster: store.LocalCluster, Kind: "Kustomization", Namespace: "team", Name: name}
}

func inMemory(t *testing.T) *bus.Bus {
	t.Helper()
	b, err := bus.InMemory(t.Context())
	require.NoError(t, err)
	t.Cleanup(b.Close)
	return b
}

// record appends an event to the object's run, or starts one.
func record(t *testing.T, log *store.Log, name, stage, next string) store.Entry {
	t.Helper()
	head, err := log.Head(t.Context(), named(name))
	require.NoError(t, err)
	event := store.Event{Object: named(name), Stage: stage, Next: next, Outcome: store.Succeeded}
	if stage != store.Start {
		event.Run = head.Run
	}
	entry, err := log.Append(t.Context(), head, event)
	require.NoError(t, err)
	return entry
}

func TestEventsOfAnObjectFormAHashChain(t *testing.T) {
	b := inMemory(t)
	log := store.NewLog(b)
	first := record(t, log, "app", store.Start, "fetch")
	record(t, log, "other", store.Start, "fetch")
	record(t, log, "app", "fetch", store.End)
	record(t, log, "app", store.Start, "fetch")

	previous, links := "", 0
	for entry, err := range log.Events(t.Context(), named("app"), 0) {
		require.NoError(t, err)
		require.Equal(t, previous, entry.Previous)
		stored, err := b.Next(t.Context(), bus.Subject(bus.Key{}, "", ""), entry.Sequence)
		require.NoError(t, err)
		previous = fmt.Sprintf("sha256:%x", sha256.Sum256(stored.Data))
		links++
	}
	require.Equal(t, 3, links)

	_, err := log.Append(t.Context(), first, store.Event{Object: named("app"), Stage: "fetch", Next: "build"})
	require.ErrorIs(t, err, bus.ErrConflict, "the chain does not fork")
}

func TestRun(t *testing.T) {
	log := store.NewLog(inMemory(t))
	first := record(t, log, "app", store.Start, "fetch")
	record(t, log, "other", store.Start, "fetch")
	last := record(t, log, "app", "fetch", store.End)
	record(t, log, "app", store.Start, "fetch")

	for _, id := range []string{first.Run, "1"} {
		run, err := log.Run(t.Context(), id)
		require.NoError(t, err)
		require.Equal(t, store.Run{first, last}, run)
	}
	for _, id := range []string{"", "0", "3", "99", "1-zz", "app"} {
		_, err := log.Run(t.Context(), id)
		require.ErrorIs(t, err, store.ErrNoRun, id)
	}
}

func TestRuns(t *testing.T) {
	b := inMemory(t)
	log := store.NewLog(b)
	runs := func(filter bus.Key, limit int) []store.Run {
		found, err := log.Runs(t.Context(), filter, limit)
		require.NoError(t, err)
		return found
	}
	require.Empty(t, runs(bus.Key{}, 5))

	rare := store.Run{record(t, log, "rare", store.Start, "fetch")}
	var busy []store.Run
	for range 40 {
		busy = append(busy, store.Run{record(t, log, "busy", store.Start, "fetch"), record(t, log, "busy", "fetch", store.End)})
	}
	rare = append(rare, record(t, log, "rare", "fetch", store.End))

	require.Equal(t, busy[38:], runs(bus.Key{}, 2))
	require.Equal(t, []store.Run{rare}, runs(named("rare"), 1), "a run that began long ago")
	require.Len(t, runs(bus.Key{}, math.MaxInt), 41)
	require.Empty(t, runs(bus.Key{}, 0))
}

func TestUnreadableEventsAreErrors(t *testing.T) {
	for data, message := range map[string]string{
		`{"format":2,"route":{"a":"new shape"}}`: "event 1 has format 2, and this sluice reads up to 1",
		`{"format":1,"rou`:                       "event 1 is damaged",
	} {
		b := inMemory(t)
		_, err := b.Append(t.Context(), named("app"), store.Start, "fetch", 0, []byte(data))
		require.NoError(t, err)
		_, err = store.NewLog(b).Head(t.Context(), named("app"))
		require.ErrorContains(t, err, message)
	}
}
