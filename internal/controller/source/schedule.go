package source

import (
	"cmp"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/decision"
	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
	"github.com/sluice-gitops/sluice/store"
)

// A source has no retryInterval. A failed fetch backs off between these.
const (
	firstFetchRetry = 2 * time.Second
	lastFetchRetry  = 15 * time.Minute
)

// nextFetch says whether a fetch is due, given how the inputs have changed and the newest run's last event.
func nextFetch(change decision.Trigger, last store.Event, logBehind bool, schedule decision.Schedule, now time.Time) decision.Followup {
	switch {
	case change == decision.Requested && !last.Ended():
		return decision.Followup{} // or a stream of pushes would let no fetch finish
	case change != "":
		return decision.Followup{Trigger: change}
	case logBehind:
		return decision.Followup{Trigger: decision.LogBehind}
	case last.Ended():
		return schedule.Next(last, now)
	}
	return decision.Followup{}
}

// fetchRetry waits as long as the source had been failing, which doubles the wait
// each time with no count to keep. It never exceeds the interval.
func fetchRetry(object sourcespec.Object, failedAt time.Time) time.Duration {
	wait := firstFetchRetry
	if ready := controller.Ready(object); ready.Status == metav1.ConditionFalse {
		wait = max(wait, failedAt.Sub(ready.LastTransitionTime.Time))
	}
	return min(wait, lastFetchRetry, cmp.Or(object.GetRequeueAfter(), lastFetchRetry))
}
