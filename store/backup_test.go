package store_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"io"
	"slices"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/store"
)

func backUp(t testing.TB, b *bus.Bus) []byte {
	t.Helper()
	var file bytes.Buffer
	_, err := store.Backup(t.Context(), b, &file)
	require.NoError(t, err)
	return file.Bytes()
}

func restore(ctx context.Context, b *bus.Bus, file []byte) error {
	backup, err := store.OpenBackup(bytes.NewReader(file))
	if err != nil {
		return err
	}
	return backup.Restore(ctx, b)
}

func allEvents(t *testing.T, b *bus.Bus) (entries []store.Entry) {
	t.Helper()
	for entry, err := range store.NewLog(b).Events(t.Context(), bus.Key{}, 0) {
		require.NoError(t, err)
		entries = append(entries, entry)
	}
	return entries
}

func TestRestoreKeepsSequencesAndPayloads(t *testing.T) {
	source, target := inMemory(t), inMemory(t)
	log, payloads, large := store.NewLog(source), open(t, source), noise(2<<20)
	for range 2100 {
		record(t, log, "app.v2", store.Start, store.End)
	}
	for _, entry := range allEvents(t, source) {
		if !slices.Contains([]uint64{3, 4, 6, 2100}, entry.Sequence) {
			require.NoError(t, source.DropEvent(t.Context(), entry.Sequence))
		}
	}
	smallDigest, largeDigest := put(t, payloads, []byte("small")), put(t, payloads, large)
	checkpoint := store.Checkpoint{Object: named("app.v2"), Digest: "sha256:02", Sequence: 2}
	require.NoError(t, payloads.SetCheckpoint(t.Context(), checkpoint))

	file := backUp(t, source)
	require.NoError(t, restore(t.Context(), target, file))
	require.Equal(t, allEvents(t, source), allEvents(t, target))
	extent, err := target.Extent(t.Context())
	require.NoError(t, err)
	require.Equal(t, bus.Extent{Events: 4, Payloads: 4, Last: 2100}, extent)
	restored := open(t, target)
	requireStored(t, restored, smallDigest, []byte("small"))
	requireStored(t, restored, largeDigest, large)
	got, err := restored.Checkpoint(t.Context(), named("app.v2"))
	require.NoError(t, err)
	require.Equal(t, checkpoint, got)

	require.ErrorContains(t, restore(t.Context(), target, file), "not empty")
}

func TestRestoredHistoryIsNotDeliveredAgain(t *testing.T) {
	source, target := inMemory(t), inMemory(t)
	log := store.NewLog(source)
	for range 20 {
		record(t, log, "app", store.Start, "fetch")
		record(t, log, "app", "fetch", store.End)
	}
	waiting := record(t, log, "app", store.Start, "fetch")
	require.NoError(t, restore(t.Context(), target, backUp(t, source)))
	queue, err := target.Queue(t.Context(), "fetch", time.Minute)
	require.NoError(t, err)
	delivery, err := queue.Take(t.Context())
	require.NoError(t, err)
	require.Equal(t, waiting.Sequence, delivery.Sequence)
}

func TestBadBackupWritesNothing(t *testing.T) {
	source, target := inMemory(t), inMemory(t)
	put(t, open(t, source), noise(4<<10))
	record(t, store.NewLog(source), "app", store.Start, store.End)
	file := backUp(t, source)
	flipped := bytes.Clone(file)
	flipped[len(file)/2] ^= 1
	var foreign bytes.Buffer
	require.NoError(t, gzip.NewWriter(&foreign).Close())

	require.ErrorContains(t, restore(t.Context(), target, flipped), "cut short or damaged")
	require.ErrorContains(t, restore(t.Context(), target, file[:len(file)/2]), "cut short or damaged")
	require.ErrorContains(t, restore(t.Context(), target, foreign.Bytes()), "not a backup")
	require.ErrorContains(t, restore(t.Context(), target, []byte("kind: ConfigMap\n")), "not a backup")
	for size := len(file) - 1; size >= 0; size -= 1 + (len(file)-size)/32 {
		_, err := store.OpenBackup(bytes.NewReader(file[:size]))
		require.Error(t, err, "cut to %d of %d bytes", size, len(file))
	}
	require.NoError(t, restore(t.Context(), target, file), "the store is still empty")
}

// meddling calls before ahead of each write to a bucket.
type meddling struct {
	jetstream.KeyValue
	before func(name string) error
}

func (m meddling) Put(ctx context.Context, name string, value []byte) (uint64, error) {
	if err := m.before(name); err != nil {
		return 0, err
	}
	return m.KeyValue.Put(ctx, name, value)
}

func (m meddling) Update(ctx context.Context, name string, value []byte, revision uint64) (uint64, error) {
	if err := m.before(name); err != nil {
		return 0, err
	}
	return m.KeyValue.Update(ctx, name, value, revision)
}

// failAt makes writes of a payload fail, until mend is called.
func failAt(b *bus.Bus, digest string) (mend func()) {
	bucket := b.Payloads
	b.Payloads = meddling{bucket, func(name string) error {
		if name == entryName(digest) {
			return io.ErrClosedPipe
		}
		return nil
	}}
	return func() { b.Payloads = bucket }
}

func TestInterruptedRestoreShutsTheStoreAndResumes(t *testing.T) {
	source, target := inMemory(t), inMemory(t)
	digest := put(t, open(t, source), []byte("value"))
	older := backUp(t, source)
	record(t, store.NewLog(source), "app", store.Start, store.End)
	file := backUp(t, source)

	mend := failAt(target, digest)
	require.ErrorIs(t, restore(t.Context(), target, file), io.ErrClosedPipe)
	mend()
	_, err := store.OpenPayloads(t.Context(), target, keyOf(t, "k"))
	require.ErrorContains(t, err, "a restore has not finished")
	require.ErrorContains(t, restore(t.Context(), target, older), "not empty")
	require.NoError(t, restore(t.Context(), target, file))
	require.Equal(t, allEvents(t, source), allEvents(t, target))
	requireStored(t, open(t, target), digest, []byte("value"))
}

// afterBytes calls do once, when more than skip bytes have been written.
type afterBytes struct {
	skip int
	do   func()
}

func (a *afterBytes) Write(data []byte) (int, error) {
	if a.skip -= len(data); a.skip < 0 && a.do != nil {
		a.do()
		a.do = nil
	}
	return len(data), nil
}

func TestBackupNoticesRetention(t *testing.T) {
	b := inMemory(t)
	payloads := open(t, b)
	put(t, payloads, []byte("value"))
	_, err := b.Append(t.Context(), named("app"), store.Start, store.End, 0, noise(500<<10))
	require.NoError(t, err)
	held, err := payloads.List(t.Context())
	require.NoError(t, err)
	for _, retain := range []func(){
		func() { require.Equal(t, 1, collect(t, payloads, held)) },
		func() { require.NoError(t, b.DropEvent(t.Context(), 1)) },
	} {
		_, err := store.Backup(t.Context(), b, &afterBytes{1 << 10, retain})
		require.ErrorIs(t, err, store.ErrTrimmed)
	}
}

// BenchmarkRestoreGap measures what a restore pays for each event that retention had dropped.
func BenchmarkRestoreGap(b *testing.B) {
	hosted, err := bus.Host(b.Context(), b.TempDir(), bus.DefaultSyncInterval)
	require.NoError(b, err)
	defer hosted.Close()
	events, err := hosted.Refill(b.Context())
	require.NoError(b, err)
	b.ResetTimer()
	require.NoError(b, events.Add(b.Context(), bus.Record{Name: bus.Subject(named("app"), store.Start, store.End), Message: bus.Message{Sequence: uint64(b.N)}}))
	require.NoError(b, events.Flush(b.Context()))
}
