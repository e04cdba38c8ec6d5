package faults

import (
	"slices"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/store"
)

// tally counts what the log holds.
type tally struct {
	events, redelivered int
	// outcomes are those of the Kustomizations' runs.
	outcomes map[store.Outcome]int
}

// checkLog wants each stage's outcome once and in its place, a whole chain, and every run to replay.
func (l *layout) checkLog() tally {
	t, counted := l.t, tally{outcomes: map[store.Outcome]int{}}
	events, err := bus.Connect(t.Context(), l.nats.URL())
	require.NoError(t, err)
	defer events.Close()
	heads, recorded := map[bus.Key]store.Entry{}, map[string][]string{}
	for entry, err := range store.NewLog(events).Events(t.Context(), bus.Key{}, 0) {
		require.NoError(t, err)
		if head, found := heads[entry.Object]; found && head.Ended() {
			assert.Equal(t, store.Start, entry.Stage, "event %d follows the end of a run", entry.Sequence)
		} else if found {
			assert.Equal(t, []string{head.Run, head.Next}, []string{entry.Run, entry.Stage}, "event %d", entry.Sequence)
		}
		assert.NotContains(t, recorded[entry.Run], entry.Stage, "run %s", entry.Run)
		heads[entry.Object], recorded[entry.Run] = entry, append(recorded[entry.Run], entry.Stage)
		if counted.events++; entry.Attempt > 1 {
			counted.redelivered++
		}
		if entry.Ended() && entry.Object.Kind == "Kustomization" {
			counted.outcomes[entry.Outcome]++
		}
	}
	require.NotZero(t, counted.outcomes[store.Succeeded])
	for _, args := range [][]string{{"verify"}, {"replay", "--all"}} {
		output, err := l.sluice.Run(t.Context(), slices.Concat(args, l.store)...)
		assert.NoError(t, err, "sluice %v: %s", args, output)
		t.Logf("sluice %v: … %s", args, output[max(len(output)-120, 0):])
	}
	return counted
}
