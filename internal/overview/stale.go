package overview

import (
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"

	"github.com/sluice-gitops/sluice/internal/view"
)

// These are how long a silence may last before statuses count as stale. The second allows for clocks that differ.
const (
	apiPatience        = 10 * time.Second
	controllerPatience = 30 * time.Second
)

// StaleAt says whether statuses are out of date. Answered is when the API server last listed the Leases of
// Sluice's controllers, or zero if it has yet to. With no Lease, nothing is known against the statuses.
func StaleAt(now, answered time.Time, leases []coordinationv1.Lease) *view.Stale {
	if !answered.IsZero() && now.Sub(answered) > apiPatience {
		return &view.Stale{Since: answered.UTC(), Why: "the API server does not answer"}
	}
	var stale *view.Stale
	for _, lease := range leases {
		if lease.Spec.RenewTime == nil {
			continue
		}
		renewed := lease.Spec.RenewTime.UTC()
		if lease.Spec.HolderIdentity != nil && now.Sub(renewed) <= controllerPatience {
			return nil
		}
		if stale == nil || renewed.After(stale.Since) {
			stale = &view.Stale{Since: renewed, Why: "no sluice serve is reconciling"}
		}
	}
	return stale
}
