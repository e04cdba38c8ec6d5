package pack_test

import (
	"bytes"
	"fmt"
	"math"
	"os"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/bus/internal/pack"
)

func events(lines []byte) (all []pack.Event) {
	for i, line := range bytes.Split(lines, []byte("\n")) {
		subject := fmt.Sprintf("sluice.run.local.Kind.team.app-%d.%s.end", len(line)%2, []string{"start", "apply"}[i%2])
		all = append(all, pack.Event{Sequence: uint64(3*i + 1), Subject: subject, Data: append([]byte{}, line...)})
	}
	return all
}

const sample = `{"a":"b"}` + "\n" + `{"a":"c","d":"\""}` + "\n\n" + `"` + "\n\xff\n" + `{"a":"b"}`

func FuzzAnyEventsComeBack(f *testing.F) {
	f.Add([]byte(sample))
	f.Fuzz(func(t *testing.T, lines []byte) {
		want := events(lines)
		encoded, err := pack.Encode(want)
		require.NoError(t, err)
		opened, err := pack.Open(encoded)
		require.NoError(t, err)
		for _, event := range want {
			got, err := opened.Next(event.Sequence-1, math.MaxUint64, func(subject string) bool { return subject == event.Subject })
			require.NoError(t, err)
			require.Equal(t, event, got)
		}
	})
}

func TestADamagedPackIsRefusedOrReadToItsEnd(t *testing.T) {
	encoded, err := pack.Encode(events([]byte(sample)))
	require.NoError(t, err)
	_, err = pack.Open(encoded[:len(encoded)-1])
	require.ErrorIs(t, err, pack.ErrDamaged)
	_, err = pack.Open(append([]byte{2}, encoded[1:]...))
	require.ErrorContains(t, err, "upgrade it")

	plain, err := zstd.DecodeTo(nil, encoded[1:])
	require.NoError(t, err)
	for i := range plain {
		for _, value := range []byte{0, 1, 0x7f, 0xff} {
			altered := bytes.Clone(plain)
			altered[i] = value
			opened, err := pack.Open(zstd.EncodeTo([]byte{encoded[0]}, altered))
			if err == nil {
				_, err = opened.Events()
			}
			if err != nil {
				require.ErrorIs(t, err, pack.ErrDamaged)
			}
		}
	}
}

// Users keep logs for years, so this file is never written again.
func TestAPackOfVersion1Opens(t *testing.T) {
	stored, err := os.ReadFile("testdata/version1.pack")
	require.NoError(t, err)
	lines, err := os.ReadFile("testdata/version1.txt")
	require.NoError(t, err)
	opened, err := pack.Open(stored)
	require.NoError(t, err)
	all, err := opened.Events()
	require.NoError(t, err)
	var got []byte
	for _, event := range all {
		got = fmt.Appendf(got, "%d %s %s\n", event.Sequence, event.Subject, event.Data)
	}
	require.Equal(t, string(lines), string(got))
}
