package store_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/store"
)

func keyOf(t testing.TB, letter string) store.Key {
	t.Helper()
	key, err := store.NewKey([]byte(strings.Repeat(letter, 32)))
	require.NoError(t, err)
	return key
}

func open(t testing.TB, b *bus.Bus) *store.Payloads {
	t.Helper()
	payloads, err := store.OpenPayloads(t.Context(), b, keyOf(t, "k"))
	require.NoError(t, err)
	return payloads
}

func put(t *testing.T, payloads *store.Payloads, value []byte) string {
	t.Helper()
	digest, err := payloads.Put(t.Context(), value)
	require.NoError(t, err)
	return digest
}

func requireStored(t *testing.T, payloads *store.Payloads, digest string, want []byte) {
	t.Helper()
	got, err := payloads.Get(t.Context(), digest)
	require.NoError(t, err)
	require.True(t, bytes.Equal(want, got), "%d bytes came back as %d others", len(want), len(got))
}

// noise does not compress.
func noise(size int) []byte {
	value := make([]byte, size)
	rand.Read(value)
	return value
}

func entryName(digest string) string { return strings.Replace(digest, ":", ".", 1) }

func TestPayloadsAreSealedOnDiskAndOutliveTheProcess(t *testing.T) {
	dir, canary := t.TempDir(), []byte(rand.Text())
	b, err := bus.Host(t.Context(), dir, bus.DefaultSyncInterval)
	require.NoError(t, err)
	values := map[string][]byte{}
	for _, value := range [][]byte{nil, canary, append(noise(511<<10), canary...), append(noise(5<<20), canary...)} {
		values[put(t, open(t, b), value)] = value
	}
	b.Close()

	var disk []byte
	require.NoError(t, fs.WalkDir(os.DirFS(dir), ".", func(path string, item fs.DirEntry, err error) error {
		if err != nil || item.IsDir() {
			return err
		}
		content, err := os.ReadFile(filepath.Join(dir, path))
		disk = append(disk, content...)
		return err
	}))
	require.False(t, bytes.Contains(disk, canary), "the canary is on disk in the clear")

	b, err = bus.Visit(t.Context(), dir)
	require.NoError(t, err)
	defer b.Close()
	for digest, value := range values {
		require.True(t, bytes.Contains(disk, []byte(entryName(digest))), "the search saw the payloads' files")
		requireStored(t, open(t, b), digest, value)
	}
}

func TestDigestsTellNothingWithoutTheStore(t *testing.T) {
	guess := []byte("hunter2")
	require.NotEqual(t, put(t, open(t, inMemory(t)), guess), put(t, open(t, inMemory(t)), guess))
}

// putTogether has writers put one value at once, and each read it back at once.
func putTogether(t *testing.T, writers []*store.Payloads, value []byte) {
	t.Helper()
	var racers sync.WaitGroup
	for _, payloads := range writers {
		racers.Go(func() {
			digest, err := payloads.Put(t.Context(), value)
			assert.NoError(t, err)
			got, err := payloads.Get(t.Context(), digest)
			assert.NoError(t, err)
			assert.True(t, bytes.Equal(value, got))
		})
	}
	racers.Wait()
}

func TestRacingPutsStoreOneCopy(t *testing.T) {
	b := inMemory(t)
	writers := []*store.Payloads{open(t, b), open(t, b), open(t, b), open(t, b)}
	putTogether(t, writers, noise(100))
	putTogether(t, writers, noise(2<<20))
	names, err := b.Payloads.Keys(t.Context())
	require.NoError(t, err)
	require.Len(t, names, 3, "two payloads and the digest key")
	bodies, err := b.Large.List(t.Context())
	require.NoError(t, err)
	require.Len(t, bodies, 1)
}

// unluckyBucket answers once as a replicated bucket may: a write meets another
// that is in flight and then fails.
type unluckyBucket struct {
	jetstream.KeyValue
	refused bool
}

func (u *unluckyBucket) Create(ctx context.Context, name string, value []byte, options ...jetstream.KVCreateOpt) (uint64, error) {
	if !u.refused {
		u.refused = true
		return 0, fmt.Errorf("%w: %w", &jetstream.APIError{ErrorCode: 10164}, jetstream.ErrKeyExists)
	}
	return u.KeyValue.Create(ctx, name, value, options...)
}

func TestPutOutlastsAWriteInFlight(t *testing.T) {
	b := inMemory(t)
	payloads := open(t, b)
	b.Payloads = &unluckyBucket{KeyValue: b.Payloads}
	requireStored(t, payloads, put(t, payloads, []byte("value")), []byte("value"))
}

func TestWrongKeyOpensNothing(t *testing.T) {
	b := inMemory(t)
	payloads := open(t, b)
	digest := put(t, payloads, []byte("value"))
	_, err := store.OpenPayloads(t.Context(), b, keyOf(t, "x"))
	require.ErrorIs(t, err, store.ErrWrongKey)
	require.ErrorContains(t, err, keyOf(t, "k").ID)
	requireStored(t, open(t, b), digest, []byte("value"))
}

func TestDamagedPayloadIsAnError(t *testing.T) {
	b := inMemory(t)
	payloads := open(t, b)
	stored := func(digest string) []byte {
		entry, err := b.Payloads.Get(t.Context(), entryName(digest))
		require.NoError(t, err)
		return entry.Value()
	}
	digest := put(t, payloads, []byte("value"))
	flipped := stored(digest)
	flipped[len(flipped)-1] ^= 1
	for name, test := range map[string]struct {
		stored  []byte
		message string
	}{
		"a flipped bit":   {flipped, "damaged"},
		"a cut header":    {stored(digest)[:20], "damaged"},
		"another payload": {stored(put(t, payloads, []byte("other"))), "damaged"},
		"a newer format":  {[]byte(`{"format":2,"keys":["a new shape"]}` + "\n"), "format 2"},
		"a lost body":     {[]byte(`{"format":1,"large":"gone"}` + "\n"), "no such payload"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := b.Payloads.Put(t.Context(), entryName(digest), test.stored)
			require.NoError(t, err)
			_, err = payloads.Get(t.Context(), digest)
			require.ErrorContains(t, err, test.message)
			require.ErrorContains(t, err, digest)
		})
	}
}

func TestFolderKey(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "key")
	_, err := store.FolderKey(dir)
	require.ErrorIs(t, err, store.ErrNoKey)
	made, err := store.MakeFolderKey(dir)
	require.NoError(t, err)
	again, err := store.MakeFolderKey(dir)
	require.NoError(t, err)
	require.Equal(t, made.ID, again.ID)
	info, err := os.Stat(path)
	require.NoError(t, err)
	require.EqualValues(t, 0o600, info.Mode().Perm())

	require.NoError(t, os.Truncate(path, 5))
	_, err = store.MakeFolderKey(dir)
	require.ErrorContains(t, err, "32 or more", "a damaged key is not replaced")
}
