package decision

import (
	"cmp"
	"math"
	"time"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/store"
)

// ShortestInterval keeps a tiny interval from becoming a tight loop.
const ShortestInterval = time.Second

// fullStoreRetry is about as long as retention takes to make room.
const fullStoreRetry = 20 * time.Second

// Schedule says how long after its end a run is repeated. 0 stands for never.
type Schedule struct {
	Interval      time.Duration
	RetryInterval time.Duration
}

// Next says when the run that ended with the event is due again. It counts from the run's end, which a restart keeps.
func (s Schedule) Next(last store.Event, now time.Time) Followup {
	switch last.Outcome {
	case store.Superseded:
		return Followup{Trigger: Resumed}
	case store.Failed:
		if !IsRetried(last) {
			return Followup{}
		}
		if last.Reason == stages.StoreFullReason {
			return After(Retry, last.Time, Sooner(s.RetryInterval, fullStoreRetry), now)
		}
		return After(Retry, last.Time, s.RetryInterval, now)
	}
	return After(Interval, last.Time, s.Interval, now)
}

// IsRetried reports whether a run that failed with the event is tried again with the same inputs.
func IsRetried(last store.Event) bool { return last.Reason != stages.LimitReason }

// MaxRetries is the count of failures at which [Backoff] stops growing.
const MaxRetries = 11

// Backoff returns the pause after a failure that may pass at any moment, and that retries came before.
// It grows by half each time, from a second to a minute.
func Backoff(retries int) time.Duration {
	const growth = 1.5
	return min(time.Duration(float64(time.Second)*math.Pow(growth, float64(min(retries, MaxRetries)))), time.Minute)
}

// After returns a run for trigger that is due once pause has passed since a time. With no pause it is never due.
func After(trigger Trigger, since time.Time, pause time.Duration, now time.Time) Followup {
	if pause <= 0 {
		return Followup{}
	}
	if left := since.Add(max(pause, ShortestInterval)).Sub(now); left > 0 {
		return Followup{After: left}
	}
	return Followup{Trigger: trigger}
}

// Or returns whichever is due first, and f if both are due.
func (f Followup) Or(other Followup) Followup {
	if trigger := cmp.Or(f.Trigger, other.Trigger); trigger != "" {
		return Followup{Trigger: trigger}
	}
	return Followup{After: Sooner(f.After, other.After)}
}

// Sooner returns the shorter of two waits, of which 0 stands for never.
func Sooner(a, b time.Duration) time.Duration {
	if a == 0 || b == 0 {
		return max(a, b)
	}
	return min(a, b)
}
