package retention_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/internal/history/retention"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/store"
)

func TestWhichRunsStay(t *testing.T) {
	one, month := retention.Policy{Runs: 1}, retention.Policy{Age: 30 * day}
	for name, test := range map[string]struct {
		policy     retention.Policy
		later      time.Duration
		runs, want string
	}{
		"all, with no limits":                      {retention.Policy{}, 9999 * day, "a1 a2 a3", "a1 a2 a3"},
		"all that are young":                       {month, 29 * day, "a1 a2 a3", "a1 a2 a3"},
		"the newest, however old":                  {month, 31 * day, "a1 a2 a3", "a3"},
		"the newest by count":                      {retention.Policy{Runs: 2}, 0, "a1 a2 a3 a4", "a3 a4"},
		"one under way, and what is applied":       {one, 0, "a1 a2 u3", "a2 u3"},
		"what is applied, behind many failures":    {one, 0, "a1 a2 b3 b4 b5 b6", "a2 b6"},
		"the last good fetch":                      {one, 0, "b1 b2 f3 f4 f5", "b2 f5"},
		"the last failed apply to write an object": {one, 0, "w1z a2 w3x w4y w5x w6x b7", "a2 w4y w6x b7"},
		"no failed apply before a good one":        {one, 0, "w1x w2y a3", "a3"},
		"three quiet ones":                         {month, 0, "a1 ~a2 ~a3 a4 ~a5 ~a6 ~a7 ~a8 a9", "a1 a4 ~a6 ~a7 ~a8 a9"},
		"as many again for quiet ones":             {retention.Policy{Runs: 2}, 0, "a1 a2 ~a3 ~a4 a5", "a2 ~a3 ~a4 a5"},
		"the applied run and the one it repeats":   {one, 0, "a1 ~a2 ~a3 b4 ~b5 ~b6 ~b7 ~b8 b9", "a1 ~a3 ~b6 ~b7 ~b8 b9"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.play(test.runs)
			for range 2 { // the second has only the store to go by
				keeper := r.keeper(test.policy)
				r.trim(keeper, test.later)
				r.collect(keeper)
				r.wantRuns(test.want)
			}
		})
	}
}

func TestWhatWasAppliedOnTheOldestDayStays(t *testing.T) {
	r := newRig(t)
	r.play("a1 a2 b3")
	horizon := time.Now()
	r.play("a4 a5")
	_, err := r.keeper(retention.Policy{Age: day}).Trim(t.Context(), horizon.Add(day))
	require.NoError(t, err)
	r.wantRuns("a2 a4 a5")
}

func TestRunBehindTheCheckpointGoesOnceItIsReplaced(t *testing.T) {
	r := newRig(t)
	keeper := r.keeper(retention.Policy{Runs: 2})
	r.play("a1 b2 b3 b4")
	r.trim(keeper, 0)
	r.wantRuns("a1 b3 b4")
	r.play("a5")
	r.trim(keeper, 0)
	r.wantRuns("b4 a5")
}

func TestDryRunCountsWhatATrimDrops(t *testing.T) {
	const all = "a1 a2 ~a3 ~a4 ~a5 ~a6 a7"
	r := newRig(t)
	r.play(all)
	dry, wet := r.keeper(retention.Policy{Runs: 2}), r.keeper(retention.Policy{Runs: 2})
	dry.DryRun = true
	want := []retention.Trimmed{{Object: named("app"), Old: 1, Quiet: 1}}
	require.Equal(t, want, r.trim(dry, 0))
	require.Equal(t, 4, r.collect(dry), "two trees and two files")
	r.wantRuns(all)
	require.Equal(t, want, r.trim(wet, 0))
	require.Equal(t, 4, r.collect(wet))
}

func TestObjectThatIsLongGoneLeavesNothing(t *testing.T) {
	r := newRig(t)
	r.play("a1 a2")
	gone, keeper := false, r.keeper(retention.Policy{Age: day})
	keeper.Gone = func(context.Context, bus.Key) (bool, error) { return gone, nil }
	r.trim(keeper, 2*day)
	r.wantRuns("a2")
	gone = true
	r.trim(keeper, 0)
	r.wantRuns("a2")
	r.trim(keeper, 2*day)
	r.collect(keeper)
	extent, err := r.Bus.Extent(t.Context())
	require.NoError(t, err)
	require.Equal(t, bus.Extent{Payloads: 2, Last: 10}, extent, "the digest key and the sweep's notice")
	r.play("a3")
	r.trim(keeper, 0)
	r.wantRuns("a3")
}

func TestInterruptedTrimIsFinished(t *testing.T) {
	r := newRig(t)
	r.play("a1 a2 a3 ~a4 ~a5 ~a6 a7")
	runs := r.runs()
	last := runs[1].Last()
	require.NoError(t, r.Content.SetCheckpoint(t.Context(), store.Checkpoint{Object: named("app"), Digest: last.Digest, Sequence: last.Sequence}))
	for _, entry := range []store.Entry{runs[0][0], runs[0][1], runs[3][0]} {
		require.NoError(t, r.Bus.DropEvent(t.Context(), entry.Sequence))
	}
	r.trim(r.keeper(retention.Policy{}), 0)
	r.wantRuns("a3 ~a5 ~a6 a7")
	extent, err := r.Bus.Extent(t.Context())
	require.NoError(t, err)
	require.EqualValues(t, 4*5, extent.Events)
	require.ErrorIs(t, r.Content.SetCheckpoint(t.Context(), store.Checkpoint{Object: named("app"), Sequence: 1}), bus.ErrConflict)
}

func TestTwoKeepersKeepTheChainWholeAndBounded(t *testing.T) {
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			r, random := newRig(t), rand.New(rand.NewPCG(seed, 0))
			keepers := []*retention.Keeper{r.keeper(retention.Policy{Runs: 2}), r.keeper(retention.Policy{Runs: 5})}
			applied := "a0"
			r.play(applied)
			for i := range 80 {
				word := fmt.Sprintf("%s%c%d%c", strings.Repeat("~", random.IntN(2)), "abbfw"[random.IntN(5)], i, "xy"[random.IntN(2)])
				if r.play(word); strings.Contains(word, "a") {
					applied = word
				}
				if random.IntN(3) > 0 {
					continue
				}
				r.trim(keepers[random.IntN(2)], 0)
				var names []string
				for _, run := range r.runs() {
					names = append(names, run.First().Message)
				}
				r.wantRuns(strings.Join(names, " "))
				require.Subset(t, names, []string{applied, word})
				require.Less(t, len(names), 18)
			}
		})
	}
}

func TestAQuietRunStaysWhileARollbackGoesBackToIt(t *testing.T) {
	r := newRig(t)
	r.play("a1 ~a2 ~a3 ~a4 ~a5 ~a6 a7")
	rollback := r.plan("app", []byte("a8"), stages.Apply)
	rollback.Message = "a8"
	rollback.Reuses = r.runs()[1].First().Run
	require.NoError(t, stages.RollbackSlot.Put(t.Context(), rollback.Inputs, rollback.Reuses))
	first, err := r.Start(t.Context(), rollback)
	require.NoError(t, err)
	_, err = r.Conclude(t.Context(), first, "", nil)
	require.NoError(t, err)
	keeper := r.keeper(retention.Policy{})
	r.trim(keeper, 0)
	r.wantRuns("a1 ~a2 ~a4 ~a5 ~a6 a7 a8")

	r.play("a9")
	r.trim(keeper, 0)
	r.wantRuns("a1 ~a4 ~a5 ~a6 a7 a8 a9")
}
