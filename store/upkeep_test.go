package store_test

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/store"
)

func collect(t *testing.T, payloads *store.Payloads, held []store.Held) int {
	t.Helper()
	dropped, err := payloads.Collect(t.Context(), held, func(context.Context) (func(string) bool, error) {
		return func(string) bool { return false }, nil
	})
	require.NoError(t, err)
	return dropped
}

type header struct {
	Format int               `json:"format"`
	Keys   map[string][]byte `json:"keys"`
	Large  string            `json:"large,omitempty"`
}

func envelopeOf(t *testing.T, b *bus.Bus, digest string) (parsed header, body []byte) {
	t.Helper()
	entry, err := b.Payloads.Get(t.Context(), entryName(digest))
	require.NoError(t, err)
	line, body, _ := bytes.Cut(entry.Value(), []byte("\n"))
	require.NoError(t, json.Unmarshal(line, &parsed))
	return parsed, body
}

func TestRewrap(t *testing.T) {
	b, large := inMemory(t), noise(1<<20)
	old, oldKey, newKey := open(t, b), keyOf(t, "k"), keyOf(t, "n")
	first, second := put(t, old, large), put(t, old, []byte("small"))
	require.NoError(t, old.SetCheckpoint(t.Context(), store.Checkpoint{Object: named("app"), Sequence: 7}))
	shared, body := envelopeOf(t, b, second)
	shared.Keys["another-reader"] = []byte("wrapped")
	line, err := json.Marshal(shared)
	require.NoError(t, err)
	_, err = b.Payloads.Put(t.Context(), entryName(second), append(append(line, '\n'), body...))
	require.NoError(t, err)
	largeBefore, _ := envelopeOf(t, b, first)
	both, err := store.OpenPayloads(t.Context(), b, newKey.AlsoReading(oldKey))
	require.NoError(t, err)

	mend := failAt(b, second)
	_, err = both.Rewrap(t.Context())
	require.ErrorIs(t, err, io.ErrClosedPipe)
	mend()
	requireStored(t, both, first, large)
	requireStored(t, both, second, []byte("small"))
	_, err = store.OpenPayloads(t.Context(), b, newKey)
	require.ErrorIs(t, err, store.ErrWrongKey, "the new key alone is not enough yet")

	for _, want := range []int{2, 0} {
		rotation, err := both.Rewrap(t.Context())
		require.NoError(t, err)
		require.Equal(t, store.Rotation{Rewrapped: want}, rotation)
	}
	renewed, err := store.OpenPayloads(t.Context(), b, newKey)
	require.NoError(t, err)
	requireStored(t, renewed, first, large)
	require.Equal(t, second, put(t, renewed, []byte("small")))
	checkpoint, err := renewed.Checkpoint(t.Context(), named("app"))
	require.NoError(t, err)
	require.EqualValues(t, 7, checkpoint.Sequence)
	_, err = old.Put(t.Context(), large)
	require.ErrorIs(t, err, store.ErrWrongKey, "a process with the old key does not take it for damage")

	largeAfter, _ := envelopeOf(t, b, first)
	after, bodyAfter := envelopeOf(t, b, second)
	require.Equal(t, largeBefore.Large, largeAfter.Large)
	require.Equal(t, body, bodyAfter)
	require.Equal(t, map[string][]byte{"another-reader": []byte("wrapped"), newKey.ID: after.Keys[newKey.ID]}, after.Keys)
}

func TestFolderKeyIsRenewedOncePerRotation(t *testing.T) {
	b, dir := inMemory(t), t.TempDir()
	old, err := store.MakeFolderKey(dir)
	require.NoError(t, err)
	_, err = store.OpenPayloads(t.Context(), b, old)
	require.NoError(t, err)
	require.NoError(t, os.Rename(filepath.Join(dir, "key"), filepath.Join(dir, "key.old")))
	interrupted, err := store.FolderKey(dir)
	require.NoError(t, err)
	require.Equal(t, old.ID, interrupted.ID)
	renewed, err := store.RenewFolderKey(dir)
	require.NoError(t, err)
	resumed, err := store.RenewFolderKey(dir)
	require.NoError(t, err)
	require.NotEqual(t, old.ID, renewed.ID)
	require.Equal(t, renewed.ID, resumed.ID)
	_, err = store.OpenPayloads(t.Context(), b, resumed)
	require.NoError(t, err, "it still reads with the old one")
}

func TestCheckpointOpensForItsObjectAlone(t *testing.T) {
	b := inMemory(t)
	payloads := open(t, b)
	for _, name := range []string{"one", "two"} {
		require.NoError(t, payloads.SetCheckpoint(t.Context(), store.Checkpoint{Object: named(name)}))
	}
	var records []bus.Record
	for record, err := range b.AllPayloads(t.Context()) {
		require.NoError(t, err)
		records = append(records, record)
	}
	_, err := b.Payloads.Put(t.Context(), records[2].Name, records[1].Data)
	require.NoError(t, err)
	_, err = payloads.Checkpoint(t.Context(), named("two"))
	require.ErrorIs(t, err, store.ErrCorrupt)
}

// damaged returns a store in which a bit of one record has flipped on disk. fill returns some bytes of that record.
func damaged(t *testing.T, fill func(*bus.Bus) []byte) *bus.Bus {
	t.Helper()
	dir := t.TempDir()
	b, err := bus.Host(t.Context(), dir, bus.DefaultSyncInterval)
	require.NoError(t, err)
	within := fill(b)
	b.Close()
	flipOnDisk(t, dir, within)
	b, err = bus.Host(t.Context(), dir, bus.DefaultSyncInterval)
	require.NoError(t, err)
	t.Cleanup(b.Close)
	return b
}

func TestPutHealsALargeBodyThatIsDamagedOnDisk(t *testing.T) {
	value, digest := noise(1<<20), ""
	payloads := open(t, damaged(t, func(b *bus.Bus) []byte {
		digest = put(t, open(t, b), value)
		sealed, _ := envelopeOf(t, b, digest)
		body, err := b.ReadLarge(t.Context(), sealed.Large)
		require.NoError(t, err)
		return body[5000:5032]
	}))
	_, err := payloads.Get(t.Context(), digest)
	require.True(t, store.Lost(err), "%v", err)
	generation, err := payloads.Generation(t.Context())
	require.NoError(t, err)
	require.NotZero(t, generation, "caches learn of the loss")
	requireStored(t, payloads, put(t, payloads, value), value)
	require.NoError(t, payloads.DropOrphans(t.Context(), time.Now().Add(2*time.Hour)))
}

func TestEnvelopeThatIsDamagedOnDiskIsLeftOutOfABackup(t *testing.T) {
	value, later := noise(1<<10), ""
	b := damaged(t, func(b *bus.Bus) []byte {
		_, body := envelopeOf(t, b, put(t, open(t, b), value))
		later = put(t, open(t, b), []byte("later"))
		return body[:32]
	})
	_, err := open(t, b).Put(t.Context(), value)
	require.ErrorIs(t, err, bus.ErrUnreadable)
	require.NoError(t, b.Broken())
	held, err := open(t, b).List(t.Context())
	require.NoError(t, err)
	require.Len(t, held, 1)

	target := inMemory(t)
	require.NoError(t, restore(t.Context(), target, backUp(t, b)))
	payloads := open(t, target)
	requireStored(t, payloads, later, []byte("later"))
	requireStored(t, payloads, put(t, payloads, value), value)
}

// Collection would otherwise drop all that the later events need.
func TestEventThatIsDamagedOnDiskIsNotTakenForTheEnd(t *testing.T) {
	b := damaged(t, func(b *bus.Bus) []byte {
		record(t, store.NewLog(b), "first", store.Start, store.End)
		within := record(t, store.NewLog(b), "second", store.Start, store.End).Stored
		record(t, store.NewLog(b), "third", store.Start, store.End)
		return within
	})
	require.Len(t, allEvents(t, b), 2)
	target := inMemory(t)
	require.NoError(t, restore(t.Context(), target, backUp(t, b)))
	require.Len(t, allEvents(t, target), 2)
}

func flipOnDisk(t *testing.T, dir string, within []byte) {
	t.Helper()
	blocks, err := filepath.Glob(filepath.Join(dir, "jetstream/*/streams/*/msgs/*.blk"))
	require.NoError(t, err)
	for _, path := range blocks {
		block, err := os.ReadFile(path)
		require.NoError(t, err)
		if at := bytes.Index(block, within); at >= 0 {
			block[at] ^= 1
			require.NoError(t, os.WriteFile(path, block, 0o600))
			return
		}
	}
	t.Fatal("no block holds the bytes")
}

func TestOrphanedBodiesGoOnceTheyAreOld(t *testing.T) {
	b, value := inMemory(t), noise(1<<20)
	payloads := open(t, b)
	digest := put(t, payloads, value)
	size := func() uint64 {
		status, err := b.Large.Status(t.Context())
		require.NoError(t, err)
		return status.Size()
	}
	needed := size()
	for _, name := range []string{entryName(digest) + ".LOSER", "hmac-sha256.00.UNNAMED"} {
		_, err := b.Large.PutBytes(t.Context(), name, value)
		require.NoError(t, err)
	}
	all := size()
	require.NoError(t, payloads.DropOrphans(t.Context(), time.Now()))
	require.Equal(t, all, size(), "their envelopes may be on the way")
	require.NoError(t, payloads.DropOrphans(t.Context(), time.Now().Add(2*time.Hour)))
	require.Equal(t, needed, size())
	requireStored(t, payloads, digest, value)
}
