package controller

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice-gitops/sluice/store"
)

// The controllers themselves are tested in test/e2e. These are their clocks.

func TestDue(t *testing.T) {
	const retryInterval = time.Minute
	for name, test := range map[string]struct {
		outcome       store.Outcome
		ago, interval time.Duration
		reason        trigger
		wait          time.Duration
	}{
		"counts the interval from the run's end": {store.Succeeded, 20 * time.Minute, time.Hour, "", 40 * time.Minute},
		"is due once, however long ago that was": {store.Succeeded, 100 * time.Hour, time.Hour, onInterval, 0},
		"makes a failure wait":                   {store.Failed, time.Second, time.Hour, "", 59 * time.Second},
		"retries before the interval":            {store.Failed, retryInterval, time.Hour, onRetry, 0},
		"resumes a superseded run at once":       {store.Superseded, 0, time.Hour, onResume, 0},
		"never repeats with no interval":         {store.Succeeded, time.Hour, 0, "", 0},
		"does not spin on a tiny interval":       {store.Succeeded, 0, time.Millisecond, "", time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ended := run{Run: store.Run{{Event: store.Event{Next: store.End, Outcome: test.outcome, Time: time.Now().Add(-test.ago)}}}}
				if reason, wait := ended.due(test.interval, retryInterval); reason != test.reason || wait != test.wait {
					t.Errorf("due = %q, %s; want %q, %s", reason, wait, test.reason, test.wait)
				}
			})
		})
	}
}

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
