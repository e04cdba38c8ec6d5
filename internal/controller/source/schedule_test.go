package source

import (
	"testing"
	"time"

	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice-gitops/sluice/internal/controller/decision"
	"github.com/sluice-gitops/sluice/store"
)

func TestFetchRetry(t *testing.T) {
	for name, test := range map[string]struct{ failingFor, interval, want time.Duration }{
		"starts short":               {0, time.Hour, 2 * time.Second},
		"grows with the outage":      {time.Minute, time.Hour, time.Minute},
		"stops growing":              {24 * time.Hour, time.Hour, 15 * time.Minute},
		"never exceeds the interval": {time.Hour, time.Minute, time.Minute},
		"goes on with no interval":   {time.Minute, 0, time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			since := metav1.Now()
			repository := &sourcev1.GitRepository{}
			repository.Spec.Interval.Duration = test.interval
			repository.Status.Conditions = []metav1.Condition{{Type: meta.ReadyCondition, Status: metav1.ConditionFalse, LastTransitionTime: since}}
			if got := fetchRetry(repository, since.Add(test.failingFor)); got != test.want {
				t.Errorf("fetchRetry = %s, want %s", got, test.want)
			}
		})
	}
}

func TestNextFetch(t *testing.T) {
	now := time.Now()
	fetching := store.Event{Next: "fetch", Outcome: store.Succeeded}
	ended := store.Event{Next: store.End, Outcome: store.Succeeded, Time: now}
	for name, test := range map[string]struct {
		change decision.Trigger
		last   store.Event
		behind bool
		want   decision.Followup
	}{
		"a request lets a fetch finish": {change: decision.Requested, last: fetching},
		"a request follows a fetch":     {change: decision.Requested, last: ended, want: decision.Followup{Trigger: decision.Requested}},
		"a new spec does not wait":      {change: decision.SpecChanged, last: fetching, want: decision.Followup{Trigger: decision.SpecChanged}},
		"an old log is caught up":       {last: ended, behind: true, want: decision.Followup{Trigger: decision.LogBehind}},
		"a poll waits for the interval": {last: ended, want: decision.Followup{After: time.Minute}},
	} {
		t.Run(name, func(t *testing.T) {
			require.Equal(t, test.want, nextFetch(test.change, test.last, test.behind, decision.Schedule{Interval: time.Minute}, now))
		})
	}
}
