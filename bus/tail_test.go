package bus

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func numbered(sequence uint64, size int) Record {
	key := Key{Cluster: "local", Kind: "Kustomization", Namespace: "team", Name: fmt.Sprint("app-", sequence%3)}
	return Record{Name: Subject(key, "start", "end"), Message: Message{Sequence: sequence, Data: make([]byte, size)}}
}

// The log has holes, this process's appends are acknowledged in any order, and reads race them.
func TestATailGivesEachEventOnceAndInOrder(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		var log []Record
		var unacknowledged []Record
		for sequence := uint64(5); len(log) < 40; sequence += 1 + uint64(random.IntN(8)/7) {
			log = append(log, numbered(sequence, 1))
			if isOwn := random.IntN(3) > 0; isOwn {
				unacknowledged = append(unacknowledged, numbered(sequence, 1))
			}
		}
		random.Shuffle(len(unacknowledged), func(i, j int) { unacknowledged[i], unacknowledged[j] = unacknowledged[j], unacknowledged[i] })
		recent := newTail(5)
		for _, event := range log {
			if len(unacknowledged) > 0 && random.IntN(2) == 0 {
				recent.addAppended(unacknowledged[0])
				unacknowledged = unacknowledged[1:]
			}
			if end, _ := recent.state(); event.Sequence >= end || random.IntN(4) == 0 {
				recent.addRead(event)
			}
		}
		for _, late := range unacknowledged {
			require.False(t, recent.addAppended(late), "seed %d", seed)
		}
		var got []Record
		for from := uint64(5); ; {
			match := recent.search(Subject(Key{}, "", ""), from).match
			if match.Sequence == 0 {
				break
			}
			got = append(got, match)
			from = match.Sequence + 1
		}
		require.Equal(t, log, got, "seed %d", seed)
		_, hasGap := recent.state()
		require.False(t, hasGap, "seed %d", seed)
	}
}

func TestATailSaysWhatItHasForgotten(t *testing.T) {
	all := Subject(Key{}, "", "")
	recent := newTail(1)
	for sequence := range uint64(3) {
		recent.addRead(numbered(sequence+1, maxTailBytes/2))
	}
	require.True(t, recent.search(all, 1).forgotten, "the tail is too large")
	require.EqualValues(t, 2, recent.search(all, 2).match.Sequence)

	recent.trim(time.Now().Add(2 * maxTailAge))
	require.True(t, recent.search(all, 3).forgotten, "the event is too old")
	require.False(t, recent.search(all, 4).forgotten)
}

func TestSubjectMatches(t *testing.T) {
	app := Key{Cluster: "local", Kind: "Kustomization", Namespace: "team", Name: "app"}
	event := Subject(app, "build", "patch")
	require.True(t, subjectMatches(event, event))
	require.True(t, subjectMatches(Subject(Key{Name: "app"}, "", "patch"), event))
	require.False(t, subjectMatches(Subject(Key{Name: "ap"}, "", ""), event))
	require.False(t, subjectMatches(Subject(app, "", "build"), event))
	require.False(t, subjectMatches(Subject(Key{}, "", ""), "sluice.run.pack.1.9.name"))
}
