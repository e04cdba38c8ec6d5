package decision

import (
	"time"

	"github.com/fluxcd/pkg/apis/meta"
)

// silentClusterPause is the time between looks at a member's cluster while a repair waits for it.
const silentClusterPause = 30 * time.Second

// Repair says when the last applied render is applied again, while no newer one can be.
type Repair struct {
	// Drift is for the objects that the watch has reported.
	Drift Followup
	// Retry follows a repair that has failed, and Interval any other. Both are for all objects.
	Retry    Followup
	Interval Followup
}

// withRepair adds to the decision about an object's own run what follows from its repairs, which are runs beside it.
func withRepair(o Observation, next Decision) Decision {
	if next.Action == Admit {
		return admitAfterRepair(o)
	}
	if !isHeldBack(o, next) {
		return next
	}
	if o.Repair == nil {
		return observe(RepairFact)
	}
	due := o.Repair.Retry.Or(o.Repair.Drift)
	// The interval would run a Job again that has cleaned up after itself, and dependsOn must keep that back.
	awaitsDependency := next.NotReady != nil && next.NotReady.Reason == meta.DependencyNotReadyReason
	if !awaitsDependency {
		due = o.Repair.Interval.Or(due)
	}
	if due.Trigger != "" && o.Remote {
		if o.Cluster == nil {
			return observe(ClusterFact)
		}
		if !o.Cluster.Answers {
			due = Followup{After: silentClusterPause}
		}
	}
	next.Repair = due.Trigger
	next.RequeueAfter = Sooner(next.RequeueAfter, due.After)
	return next
}

// admitAfterRepair keeps a repair from creating an object that the new render has just found gone, and dropped from the inventory.
func admitAfterRepair(o Observation) Decision {
	switch {
	case o.Repairing == nil:
		return observe(RepairingFact)
	case *o.Repairing:
		return Decision{Action: Wait}
	}
	return Decision{Action: Admit}
}

// isHeldBack reports whether no new render will reach the cluster for now, so that only a repair can undo drift.
func isHeldBack(o Observation, next Decision) bool {
	switch {
	case o.Deleting || o.Inputs == nil:
		return false
	case o.Inputs.Rollback || o.Inputs.ForbidsRepair: // a rollback that is not applied yet has rejected the last applied render
		return false
	case next.Action == Idle:
		return o.Run.Failed && !o.Run.PassedGate
	case next.Action == AwaitCluster:
		return o.Cluster.MissedTurn
	}
	return next.Action == Block || next.Action == AwaitApproval || next.Action == AwaitPolicy
}
