package decision_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/internal/controller/decision"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/store"
)

func TestSchedule(t *testing.T) {
	const retryInterval = time.Minute
	for name, test := range map[string]struct {
		outcome       store.Outcome
		ago, interval time.Duration
		trigger       decision.Trigger
		wait          time.Duration
	}{
		"counts the interval from the run's end": {store.Succeeded, 20 * time.Minute, time.Hour, "", 40 * time.Minute},
		"is due once, however long ago that was": {store.Succeeded, 100 * time.Hour, time.Hour, decision.Interval, 0},
		"makes a failure wait":                   {store.Failed, time.Second, time.Hour, "", 59 * time.Second},
		"retries before the interval":            {store.Failed, retryInterval, time.Hour, decision.Retry, 0},
		"resumes a superseded run at once":       {store.Superseded, 0, time.Hour, decision.Resumed, 0},
		"never repeats with no interval":         {store.Succeeded, time.Hour, 0, "", 0},
		"does not spin on a tiny interval":       {store.Succeeded, 0, time.Millisecond, "", time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			now := time.Now()
			last := store.Event{Next: store.End, Outcome: test.outcome, Time: now.Add(-test.ago)}
			schedule := decision.Schedule{Interval: test.interval, RetryInterval: retryInterval}
			require.Equal(t, decision.Followup{Trigger: test.trigger, After: test.wait}, schedule.Next(last, now))
		})
	}
}

func TestARunThatFoundTheStoreFullIsSoonRetried(t *testing.T) {
	now := time.Now()
	last := store.Event{Next: store.End, Outcome: store.Failed, Reason: stages.StoreFullReason, Time: now}
	require.Equal(t, decision.Followup{After: 20 * time.Second}, decision.Schedule{RetryInterval: time.Hour}.Next(last, now))
}
