package git

import (
	"bytes"
	"compress/zlib"
	"crypto/sha1"
	"encoding/binary"
	"testing"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/stages/fetch/internal/session"
)

// packEntry encodes an object whose header claims size. A delta names its base.
func packEntry(t *testing.T, kind plumbing.ObjectType, size uint64, base, content []byte) []byte {
	entry := bytes.NewBuffer(append(binary.AppendUvarint([]byte{0x80 | byte(kind)<<4 | byte(size&15)}, size>>4), base...))
	zipped := zlib.NewWriter(entry)
	_, err := zipped.Write(content)
	require.NoError(t, err)
	require.NoError(t, zipped.Close())
	return entry.Bytes()
}

func TestPacks(t *testing.T) {
	base := plumbing.ComputeHash(plumbing.BlobObject, []byte("base"))
	blob := packEntry(t, plumbing.BlobObject, 4, nil, []byte("base"))
	delta := func(resultSize uint64) []byte {
		script := append(binary.AppendUvarint([]byte{4}, resultSize), 0x90, 4, 1, '!') // copy 4 bytes, and add 1
		return packEntry(t, plumbing.REFDeltaObject, uint64(len(script)), base[:], script)
	}
	unpack := func(count uint32, entries ...[]byte) (*mirror, error) {
		m, err := new(mirrorPool).acquire(session.Scope{})
		require.NoError(t, err)
		t.Cleanup(m.spool.Close)
		pack := append(binary.BigEndian.AppendUint32([]byte("PACK\x00\x00\x00\x02"), count), bytes.Join(entries, nil)...)
		checksum := sha1.Sum(pack)
		return m, m.unpack(t.Context(), bytes.NewReader(append(pack, checksum[:]...)))
	}

	t.Run("a delta may come before its base", func(t *testing.T) {
		m, err := unpack(2, delta(5), blob)
		require.NoError(t, err)
		require.Contains(t, m.index, plumbing.ComputeHash(plumbing.BlobObject, []byte("base!")))
	})
	for message, test := range map[string]struct {
		count   uint32
		entries [][]byte
	}{
		"a delta without its base":          {1, [][]byte{delta(5)}},
		"a Git object is over the limit":    {2, [][]byte{blob, delta(1 << 40)}},
		"unpacks to over":                   {1, [][]byte{packEntry(t, plumbing.BlobObject, 1<<40, nil, nil)}},
		"Git objects, and the limit is 200": {1 << 30, nil},
	} {
		t.Run("fails with "+message, func(t *testing.T) {
			_, err := unpack(test.count, test.entries...)
			require.ErrorContains(t, err, message)
		})
	}
}
