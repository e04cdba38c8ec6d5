package decision

import (
	"time"
)

// Action is one step of a reconcile.
type Action string

// The actions.
const (
	// Observe asks for [Decision.Fact], and then for another decision.
	Observe Action = "observe"
	// Wait leaves a run that is under way to its workers.
	Wait Action = "wait"
	// Idle follows an ended run when no other is due.
	Idle Action = "idle"
	// Block reports [Decision.NotReady], and starts nothing.
	Block Action = "block"
	// Suspend ends the run of a suspended object.
	Suspend Action = "suspend"
	// Finalize lets the cluster remove a deleted object.
	Finalize Action = "finalize"
	// Start supersedes the newest run, and starts another for [Decision.Trigger].
	Start Action = "start"

	// KeepRollback drops the render at the gate, which is the one that a rollback replaced.
	KeepRollback Action = "keep rollback"
	// EndRollback gives way to the render at the gate, which is a new one.
	EndRollback Action = "end rollback"
	// RollBack asks for the last healthy render, in place of one that has failed its health checks.
	RollBack Action = "roll back"
	// AwaitPolicy holds a run at the gate until the ChangePolicies allow its change.
	AwaitPolicy Action = "await policy"
	// AwaitCluster holds a run at the gate until its cluster may be written to.
	AwaitCluster Action = "await cluster"
	// AwaitPeers holds a run at the gate until other owners have rendered.
	AwaitPeers Action = "await peers"
	// AwaitApproval holds the last run of a deleted object at the gate.
	AwaitApproval Action = "await approval"
	// Refuse fails a run at the gate, with [Decision.Refusal].
	Refuse Action = "refuse"
	// SkipApply takes a run past the gate and apply, since it has nothing to write.
	SkipApply Action = "skip apply"
	// Admit lets a run go on to apply.
	Admit Action = "admit"
)

// Decision is the next action, with its argument.
type Decision struct {
	Action Action

	Fact     Fact
	Trigger  Trigger
	NotReady *NotReadyError
	// Supersede says that Block also ends the run.
	Supersede bool
	Refusal   string
	// Repair, if set, also starts a repair: a run beside the object's own, which applies the last applied render again.
	Repair Trigger
	// RequeueAfter is when something falls due that no event will announce, or 0.
	RequeueAfter time.Duration
}

// Decide returns the next action for an object.
func Decide(o Observation) Decision { return withRepair(o, decideRun(o)) }

func decideRun(o Observation) Decision {
	switch {
	case o.Run.Phase == Writing: // what the worker has sent must be recorded
		return Decision{Action: Wait}
	case o.Deleting && !o.NeedsCleanup, o.DeletedWith != "":
		return Decision{Action: Finalize}
	case o.Suspended:
		return Decision{Action: Suspend}
	case o.RollsBack && !o.Deleting:
		return Decision{Action: RollBack}
	case o.Inputs == nil:
		return observe(InputsFact)
	case finishesFirst(o):
		return Decision{Action: Wait}
	case o.Inputs.NotReady != nil:
		return withoutInputs(o)
	case o.Inputs.Change != "":
		return start(o, o.Inputs.Change)
	case !o.Run.Owned:
		return start(o, LogBehind)
	case o.Run.Phase == AtGate:
		return atGate(o)
	}
	return afterGate(o)
}

// finishesFirst reports whether a run may end its health checks although its inputs have changed. The next render may
// be held for long, and nobody would learn meanwhile that the applied one is unhealthy.
func finishesFirst(o Observation) bool {
	isUrgent := o.Deleting || o.Inputs.Change == Rollback
	isOvertaken := o.Inputs.Change != "" || o.Inputs.NotReady != nil
	return o.HasPolicy && o.Run.Phase == Checking && o.Run.Unproven && isOvertaken && !isUrgent
}

func observe(fact Fact) Decision { return Decision{Action: Observe, Fact: fact} }

// dependencies returns a decision if a dependency is not ready, or if that is not known yet.
func dependencies(o Observation, supersede bool) (_ Decision, decided bool) {
	switch {
	case o.Deleting || o.Inputs.Rollback: // a rollback often mends what the dependencies fail for
		return Decision{}, false
	case o.Dependencies == nil:
		return observe(DependenciesFact), true
	case o.Dependencies.NotReady != nil:
		return Decision{Action: Block, NotReady: o.Dependencies.NotReady, Supersede: supersede}, true
	}
	return Decision{}, false
}

func withoutInputs(o Observation) Decision {
	missing := o.Inputs.NotReady
	dependencyFirst := missing.FromDependency || o.RendersAfterDependencies
	if dependencyFirst && !missing.Stalled {
		if next, decided := dependencies(o, true); decided {
			return next
		}
	}
	return Decision{Action: Block, NotReady: missing, Supersede: true}
}

func start(o Observation, trigger Trigger) Decision {
	if o.RendersAfterDependencies {
		if next, decided := dependencies(o, true); decided {
			return next
		}
	}
	return Decision{Action: Start, Trigger: trigger}
}

func atGate(o Observation) Decision {
	if recheck := o.Inputs.Recheck; recheck != nil {
		if recheck.Rejected {
			return Decision{Action: KeepRollback}
		}
		return Decision{Action: EndRollback}
	}
	// The policies come before the dependencies, so that a change can be approved together with those that it waits for.
	switch {
	case !o.HasPolicy || o.Inputs.Rollback:
		o.Policy = &Policy{}
	case o.Policy == nil:
		return observe(PolicyFact)
	case o.Policy.IsRestored:
		return Decision{Action: Finalize}
	case o.Policy.Holds:
		return Decision{Action: AwaitPolicy}
	}
	if o.AwaitsCarriers && !o.Inputs.Rollback {
		return Decision{Action: Wait}
	}
	if next, decided := dependencies(o, o.RendersAfterDependencies); decided {
		return next
	}
	if o.Remote {
		if o.Cluster == nil {
			return observe(ClusterFact)
		}
		if o.Cluster.MissedTurn || !o.Cluster.Answers {
			return Decision{Action: AwaitCluster}
		}
	}
	switch {
	case o.Refusal != "":
		return Decision{Action: Refuse, Refusal: o.Refusal}
	case o.Admission == nil:
		return observe(AdmissionFact)
	case o.Admission.Refusal != "":
		return Decision{Action: Refuse, Refusal: o.Admission.Refusal}
	case o.Admission.Deletes > 0 && o.Policy.HoldsDeletions:
		return Decision{Action: AwaitPolicy}
	case o.Admission.PeersRendering:
		return Decision{Action: AwaitPeers}
	case o.Admission.Held:
		return Decision{Action: AwaitApproval}
	case o.Admission.Unchanged:
		return Decision{Action: SkipApply}
	}
	return Decision{Action: Admit}
}

// afterGate is for a run whose inputs still hold, and that needs nothing from the controller.
func afterGate(o Observation) Decision {
	var after time.Duration
	if o.Run.Applied {
		switch {
		case o.Pruning == nil:
			return observe(PruningFact)
		case o.Pruning.Trigger != "":
			return start(o, o.Pruning.Trigger)
		case o.Drift == nil:
			return observe(DriftFact)
		case o.Drift.Trigger != "":
			return start(o, o.Drift.Trigger)
		}
		after = Sooner(o.Pruning.After, o.Drift.After)
	}
	if o.Run.Phase != Ended {
		return Decision{Action: Wait, RequeueAfter: after}
	}
	next := afterEnd(o)
	if next.Action == Idle || next.Action == Block {
		next.RequeueAfter = Sooner(after, o.Schedule.After)
	}
	return next
}

func afterEnd(o Observation) Decision {
	switch {
	case o.Schedule == nil:
		return observe(ScheduleFact)
	case o.Schedule.Trigger != "":
		return start(o, o.Schedule.Trigger)
	case !o.Run.Failed:
		return Decision{Action: Idle}
	}
	if o.Unreachable {
		if o.Cluster == nil {
			return observe(ClusterFact)
		}
		if o.Cluster.Answers {
			return start(o, Retry)
		}
	}
	if !o.Run.PassedGate && !o.RendersAfterDependencies {
		// A dependency may yet bring what the render lacked. The inputs then
		// change and start a new run. If they do not, the failure stands.
		if next, decided := dependencies(o, false); decided {
			return next
		}
	}
	return Decision{Action: Idle}
}
