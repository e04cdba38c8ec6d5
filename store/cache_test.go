package store_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/store"
)

func TestRunOfIsTheRunInTheLog(t *testing.T) {
	b := inMemory(t)
	writer, other := store.NewLog(b), store.NewLog(b)
	record(t, writer, "app", store.Start, "build")
	record(t, writer, "app", "build", store.End)
	record(t, writer, "app", store.Start, "build")
	record(t, other, "app", "build", "apply")
	record(t, other, "app", "apply", "health")
	head := record(t, writer, "app", "health", store.End)
	want, err := writer.Run(t.Context(), head.Run)
	require.NoError(t, err)
	require.Len(t, want, 4)

	for name, log := range map[string]*store.Log{"with gaps": writer, "never seen": store.NewLog(b)} {
		got, err := log.RunOf(t.Context(), head)
		require.NoError(t, err, name)
		require.Equal(t, want, got, name)
	}
	b.Close()
	got, err := writer.RunOf(t.Context(), head)
	require.NoError(t, err, "the second time, the log is not read")
	require.Equal(t, want, got)
}

func TestARememberedEventCannotBeChanged(t *testing.T) {
	log := store.NewLog(inMemory(t))
	entry, err := log.Append(t.Context(), store.Entry{}, store.Event{Object: named("app"), Stage: store.Start, Next: store.End, Payloads: map[string]string{"spec": "stored"}})
	for range 3 {
		require.NoError(t, err)
		require.Equal(t, "stored", entry.Payloads["spec"])
		entry.Payloads["spec"] = "edited"
		entry, err = log.Head(t.Context(), named("app"))
	}
}
