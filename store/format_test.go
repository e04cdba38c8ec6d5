package store_test

import (
	"bytes"
	"encoding/json"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/store"
)

// Users keep logs for years. The files in testdata/format1 are never written
// again: a change that fails these tests needs a new format.

func TestEventBytesOfFormat1(t *testing.T) {
	golden, err := os.ReadFile("testdata/format1/events.jsonl")
	require.NoError(t, err)
	b := inMemory(t)
	log := store.NewLog(b)
	event := store.Event{
		Object: named("app.v2"), Route: []string{"fetch", "build"}, Stage: store.Start, Next: "fetch", Outcome: store.Succeeded,
		Time:   time.Date(2026, 1, 2, 3, 4, 5, 6, time.UTC),
		Writer: store.Writer{Host: "worker-0", Sluice: "v0.1.0", Kustomize: "v0.21.1"},
		Reason: "Interval", Payloads: map[string]string{"spec": "hmac-sha256:02", "source": "hmac-sha256:01"},
	}
	first, err := log.Append(t.Context(), store.Entry{}, event)
	require.NoError(t, err)
	event.Run, event.Stage, event.Next, event.Outcome = first.Run, "fetch", store.End, store.Failed
	event.Took, event.Attempt, event.Revision = 1500*time.Millisecond, 2, "main@sha1:abc"
	event.Reason, event.Message = "GitOperationFailed", `no branch "é"`
	_, err = log.Append(t.Context(), first, event)
	require.NoError(t, err)

	lines := bytes.Split(bytes.TrimSpace(golden), []byte("\n"))
	require.Len(t, lines, 2)
	for i, line := range lines {
		stored, err := b.Next(t.Context(), bus.Subject(bus.Key{}, "", ""), uint64(i)+1)
		require.NoError(t, err)
		require.Equal(t, string(line), string(stored.Data))
	}
}

func TestUnknownFieldsAreSkipped(t *testing.T) {
	entry, err := store.Decode(bus.Message{Data: []byte(`{"format":1,"stage":"fetch","added":{"later":true}}`)})
	require.NoError(t, err)
	require.Equal(t, "fetch", entry.Stage)
}

func TestEnvelopesOfFormat1Open(t *testing.T) {
	golden, err := os.ReadFile("testdata/format1/payloads.json")
	require.NoError(t, err)
	var bucket map[string][]byte
	require.NoError(t, json.Unmarshal(golden, &bucket))
	b := inMemory(t)
	for name, stored := range bucket {
		_, err := b.Payloads.Create(t.Context(), name, stored)
		require.NoError(t, err)
	}

	const digest = "hmac-sha256:ea8884de5617ec3441c5128610045eb90577af66d05ce84471e7bdeff4dc0301"
	value := bytes.Repeat([]byte("kind: ConfigMap\n"), 8)
	payloads := open(t, b)
	requireStored(t, payloads, digest, value)
	require.Equal(t, digest, put(t, payloads, value))

	// Nonces are random, so of a new envelope only the shape can be pinned.
	fresh, err := b.Payloads.Get(t.Context(), entryName(put(t, payloads, []byte("new"))))
	require.NoError(t, err)
	header, body, _ := bytes.Cut(fresh.Value(), []byte("\n"))
	require.Regexp(t, `^\{"format":1,"keys":\{"d4ff0810a32cd900":"[A-Za-z0-9+/]{80}"\}\}$`, string(header))
	require.Len(t, body, 12+5+16, "nonce, S2 block and tag")
}
