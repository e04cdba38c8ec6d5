package retention_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/internal/history/retention"
	"github.com/sluice-gitops/sluice/store"
)

// numbered returns the words for [rig.play] of the applied runs from first to last.
func numbered(first, last int) string {
	var words []string
	for i := first; i <= last; i++ {
		words = append(words, fmt.Sprint("a", i))
	}
	return strings.Join(words, " ")
}

func (r *rig) names() string {
	var names []string
	for _, run := range r.runs() {
		names = append(names, run.First().Message)
	}
	return strings.Join(names, " ")
}

func TestAKeepersMemoryDoesNotGrowWithTheRuns(t *testing.T) {
	const objects, commits, batch = 2, 300, 20
	a := newApps(newRig(t), objects)
	for range commits {
		require.NoError(t, a.commit(16))
	}
	keeper := a.keeper(retention.Policy{})
	keeper.Batch = batch
	mostHeld := 0
	keeper.Needed = func(context.Context, bus.Key) ([]string, error) {
		mostHeld = max(mostHeld, keeper.HeldRuns())
		return nil, nil
	}
	reclaimed, err := keeper.Shrink(t.Context(), time.Now(), a.usage().Used/2)
	require.NoError(t, err)
	require.InDelta(t, objects*commits/2, reclaimed.Runs(), batch)
	require.Less(t, mostHeld, objects*20+batch)
	a.verify()
}

func TestTheSizeOfABatchChangesNoResult(t *testing.T) {
	for seed, policy := range []retention.Policy{{Runs: 1}, {Runs: 30}, {Age: day}, {Age: day, Runs: 50}} {
		t.Run(fmt.Sprintf("%+v", policy), func(t *testing.T) {
			random := rand.New(rand.NewPCG(uint64(seed), 0))
			var words []string
			for i := range 120 {
				words = append(words, fmt.Sprintf("%s%c%d%c", strings.Repeat("~", min(i, random.IntN(4)/3)), "aabbfw"[random.IntN(6)], i, "xy"[random.IntN(2)]))
			}
			var results []string
			for _, batch := range []int{3, 1000} {
				r := newRig(t)
				r.play(strings.Join(words[:80], " "))
				now := time.Now().Add(day)
				r.play(strings.Join(words[80:], " "))
				needed := r.runs()[0].First().Run
				var counts []retention.Reclaimed
				for _, isDry := range []bool{true, false} {
					keeper := r.keeper(policy)
					keeper.Batch = batch
					keeper.DryRun = isDry
					keeper.Needed = func(context.Context, bus.Key) ([]string, error) { return []string{needed}, nil }
					reclaimed, err := keeper.Reclaim(t.Context(), now)
					require.NoError(t, err)
					counts = append(counts, reclaimed)
				}
				require.Equal(t, counts[1], counts[0], "a dry run counts the same")
				require.Greater(t, counts[1].Runs(), 60)
				require.True(t, r.has(needed))
				r.wantRuns(r.names())
				r.verify()
				results = append(results, r.names())
				require.Equal(t, results[0], r.names())
			}
		})
	}
}

func TestALongChainIsCutAsItGrows(t *testing.T) {
	r := newRig(t)
	keeper := r.keeper(retention.Policy{Runs: 40})
	keeper.Batch = 4
	r.play(numbered(1, 40))
	for last := 40; last < 150; last += 11 {
		r.play(numbered(last+1, last+11))
		r.trim(keeper, 0)
		r.wantRuns(numbered(last+11-39, last+11))
	}
	keeper.Policy.Age = day
	keeper.Gone = func(context.Context, bus.Key) (bool, error) { return true, nil }
	r.trim(keeper, 2*day)
	require.Zero(t, r.messages())
}

func TestRunsThatAnotherProcessHasDroppedDoNotCount(t *testing.T) {
	r := newRig(t)
	keeper := r.keeper(retention.Policy{Runs: 60})
	r.play(numbered(1, 60))
	r.trim(keeper, 0)
	r.trim(r.another().keeper(retention.Policy{Runs: 40}), 0)
	r.play(numbered(61, 85))
	r.trim(keeper, 0)
	r.wantRuns(numbered(26, 85))
}

func TestAnObjectThatCannotBeTrimmedStopsNoOther(t *testing.T) {
	a := newApps(newRig(t), 2)
	a.commits(40, 16)
	keeper := a.keeper(retention.Policy{Runs: 2})
	keeper.Batch = 6
	refusal := errors.New("no answer")
	keeper.Needed = func(_ context.Context, object bus.Key) ([]string, error) {
		return nil, map[bus.Key]error{appKey(0): refusal}[object]
	}
	wantCounts := func(first, second uint64) {
		counts, err := a.Bus.Count(t.Context(), bus.Key{}, store.Start)
		require.NoError(t, err)
		require.Equal(t, map[bus.Key]uint64{appKey(0): first, appKey(1): second}, counts)
	}
	_, err := keeper.Trim(t.Context(), time.Now())
	require.ErrorIs(t, err, refusal)
	wantCounts(40, 2)
	keeper.Needed = nil
	a.trim(keeper, 0)
	wantCounts(2, 2)
	a.verify()
}
