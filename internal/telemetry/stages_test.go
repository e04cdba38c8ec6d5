package telemetry_test

import (
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/prometheus/common/expfmt"
	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/internal/telemetry"
	"github.com/sluice-gitops/sluice/store"
)

func TestWaitingIsToldFromWorking(t *testing.T) {
	stages := telemetry.NewStages()
	var head store.Entry
	record := func(stage string, after, took time.Duration, attempt int) {
		entry := store.Entry{Event: store.Event{Stage: stage, Outcome: store.Succeeded, Time: head.Time.Add(after), Took: took, Attempt: attempt}}
		stages.Record(head, entry)
		head = entry
	}
	record("build", 10*time.Second, 3*time.Second, 1)
	record("patch", time.Second, 2*time.Second, 1) // its worker's clock is behind
	record("gate", time.Minute, time.Minute, 0)

	page, err := testutil.CollectAndFormat(stages, expfmt.TypeTextPlain, "sluice_stage_wait_seconds", "sluice_stage_duration_seconds")
	require.NoError(t, err)
	for _, line := range []string{
		`wait_seconds_sum{stage="build"} 7`, `duration_seconds_sum{stage="build"} 3`,
		`wait_seconds_sum{stage="patch"} 0`, `wait_seconds_sum{stage="gate"} 60`,
	} {
		require.Contains(t, string(page), "\nsluice_stage_"+line+"\n")
	}
	require.NotContains(t, string(page), `duration_seconds_sum{stage="gate"}`)
}
