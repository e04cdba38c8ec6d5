package decision

import (
	"time"
)

// Phase is how far a run has got.
type Phase int

// The phases. The package comment describes them.
const (
	Ended Phase = iota
	Rendering
	AtGate
	Writing
	Checking
)

// Observation is all that is known of an object in one step of a reconcile.
// A pointer is nil until its fact has been observed.
type Observation struct {
	State

	Inputs       *Inputs
	Policy       *Policy
	Dependencies *Dependencies
	Cluster      *Cluster
	Admission    *Admission
	// Pruning says whether deletions or handovers that had to wait can go ahead.
	Pruning *Followup
	// Drift says whether an applied object needs repair.
	Drift *Followup
	// Schedule says whether the interval or the retry interval has passed.
	Schedule *Followup
	Repair   *Repair
	// Repairing says whether a repair is under way.
	Repairing *bool
}

// Fact names one of the optional parts of an [Observation].
type Fact string

// The facts.
const (
	InputsFact       Fact = "inputs"
	PolicyFact       Fact = "policy"
	DependenciesFact Fact = "dependencies"
	ClusterFact      Fact = "cluster"
	AdmissionFact    Fact = "admission"
	PruningFact      Fact = "pruning"
	DriftFact        Fact = "drift"
	ScheduleFact     Fact = "schedule"
	RepairFact       Fact = "repair"
	RepairingFact    Fact = "repairing"
)

// State is what the object and its newest run show at no further cost.
type State struct {
	Deleting bool
	// NeedsCleanup says that a deleted object needs a last run before it may go.
	NeedsCleanup bool
	// DeletedWith names the CRD or namespace whose deletion took the object along. It then deletes nothing.
	DeletedWith string
	Suspended   bool
	// RendersAfterDependencies is true of a HelmRelease, whose templates ask the
	// cluster for what the dependencies bring. A Kustomization waits at the gate.
	RendersAfterDependencies bool
	// Remote marks a Fleet's member, whose cluster must answer before a run is admitted.
	Remote bool
	// Unreachable says that the status blames that cluster.
	Unreachable bool
	// HasPolicy says that a ChangePolicy selects the object.
	HasPolicy bool
	// AwaitsCarriers says that other owners are about to show whether the commit of the run at the gate brings a policy for it.
	AwaitsCarriers bool
	// Refusal says why the render at the gate may not take another owner's objects, or is empty.
	Refusal string
	// RollsBack says that the run is unhealthy, that a policy has rollbackOnFailure, and that no rollback is asked for yet.
	RollsBack bool

	Run Run
}

// Run is an object's newest run.
type Run struct {
	Phase Phase
	// Owned is false for a run of an earlier object of the same name, or one that the status has gone past.
	Owned      bool
	Failed     bool
	PassedGate bool
	// Applied says that the cluster has all that the run rendered.
	Applied bool
	// Unproven says that the run is the first to try a render which differs from the last healthy one.
	Unproven bool
	// Unhealthy says that such a render has failed its health checks, at any try.
	Unhealthy bool
}

// Inputs is what a run would start with now.
type Inputs struct {
	// NotReady is set if the inputs cannot be gathered.
	NotReady *NotReadyError
	// Change says how they differ from those of the newest run, if they do.
	Change Trigger
	// Rollback says that a recorded render stands in for the source.
	Rollback bool
	// ForbidsRepair says that NotReady keeps back the last applied render too.
	ForbidsRepair bool
	// Recheck is set if the inputs have changed during a rollback. They are then rendered, to see whether it still holds.
	Recheck *Recheck
}

// Recheck is what a new render shows about a rollback.
type Recheck struct {
	// Rejected says that the run at the gate has the very render which the rollback replaced.
	Rejected bool
}

// Policy is what the ChangePolicies say of the render that waits at the gate.
type Policy struct {
	// Holds says that the render is a change, which may not land now.
	Holds bool
	// HoldsDeletions says that the run may delete nothing now. A render that is applied already can have left deletions.
	HoldsDeletions bool
	// IsRestored says that the parent of a deleted object has applied it again, so it goes without its objects.
	IsRestored bool
}

// Dependencies is the state of spec.dependsOn.
type Dependencies struct {
	// NotReady names the first dependency that is not ready.
	NotReady *NotReadyError
}

// Cluster is the state of a member's cluster.
type Cluster struct {
	// Answers says that the cluster has answered lately.
	Answers bool
	// MissedTurn says that the cluster was away during a rollout that has since stopped.
	MissedTurn bool
}

// Admission is what is known of the render that waits at the gate.
type Admission struct {
	// Refusal says why the render must never be applied.
	Refusal string
	// PeersRendering says that other owners may be about to take objects over.
	PeersRendering bool
	// Held says that the deletion of the object itself waits for approval.
	Held bool
	// Deletes counts the objects that the run would delete, or take live patches back from.
	Deletes int
	// Unchanged says that the cluster already has exactly this render.
	Unchanged bool
}

// Followup is a reason for another run.
type Followup struct {
	// Trigger is set if the run is due now.
	Trigger Trigger
	// After is otherwise when to look again, or 0 for never.
	After time.Duration
}
