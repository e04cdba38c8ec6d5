package fleet

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice-gitops/sluice/api"
)

// Status is where a Fleet's rollout stands.
type Status struct {
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// Conditions has Ready, whose reason is the phase.
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// Rollout is the one that the spec and the source call for now.
	// +optional
	Rollout Rollout `json:"rollout,omitzero"`

	// LastGood is the newest earlier rollout that reached every wave, and was not taken back.
	// +optional
	LastGood *Rollout `json:"lastGood,omitempty"`

	// FailedRollouts are the last few that were replaced after a failure, newest first.
	// If the render of one returns, so do its failures.
	// +optional
	FailedRollouts []Rollout `json:"failedRollouts,omitempty"`

	// +optional
	Phase Phase `json:"phase,omitempty"`

	// Wave is the first that is not done.
	// +optional
	Wave string `json:"wave,omitempty"`

	// ProvenWaves are those that this rollout has passed.
	// +optional
	ProvenWaves []string `json:"provenWaves,omitempty"`

	// RemovalCode releases exactly the clusters that are held from leaving.
	// +optional
	RemovalCode string `json:"removalCode,omitempty"`

	// Departure is the clusters whose workloads are about to be deleted, while others may still follow them.
	// +optional
	Departure *Departure `json:"departure,omitempty"`

	// Requests says who has set the annotations that steer the rollout.
	// +optional
	Requests []api.Request `json:"requests,omitempty"`

	api.ChangeStatus `json:",inline"`
	// Admission is set once ChangePolicies have let the rollout through.
	// +optional
	Admission *Admission `json:"admission,omitempty"`

	// Clusters are in the order of the rollout. Those that leave come last, with no wave.
	// +optional
	Clusters []ClusterStatus `json:"clusters,omitempty"`
}

// Admission is a change that ChangePolicies have let through. Their windows still hold each cluster.
type Admission struct {
	// Digest is that of the change.
	Digest string `json:"digest"`
	// Renders has, for each cluster, the digest of what its member may apply.
	// +optional
	Renders []string `json:"renders,omitempty"`
	// Waves are those that were let through. They stay in force while an edit of them is held.
	// +kubebuilder:validation:MaxItems=100
	// +optional
	Waves []Wave `json:"waves,omitempty"`
	// Approvals are the approvals and overrides of the change.
	// +optional
	Approvals []api.Request `json:"approvals,omitempty"`
}

// Rollout is one change of what the clusters render.
type Rollout struct {
	ID string `json:"id"`
	// Revision is the newest that gives this render.
	Revision string `json:"revision"`
	// Inputs is what it is rendered from.
	// +optional
	Inputs Inputs `json:"inputs,omitzero"`
	// Completed stays true once every wave has been done.
	// +optional
	Completed bool `json:"completed,omitempty"`
	// Failed stays true once a cluster has failed before that.
	// +optional
	Failed bool `json:"failed,omitempty"`
	// Failures are the clusters that have failed at it and not been healthy since, while it may reach others.
	// +optional
	Failures []Failure `json:"failures,omitempty"`
}

// Inputs tells whether a Fleet and its source still give the render of a rollout.
type Inputs struct {
	// Template is a digest of the template's spec and the overrides.
	// +optional
	Template string `json:"template,omitempty"`
	// Pins is a keyed digest of what postBuild.substituteFrom names, the remote bases, and the plug-ins and flags of serve.
	// +optional
	Pins string `json:"pins,omitempty"`
	// Artifact is the digest of the source's artifact.
	// +optional
	Artifact string `json:"artifact,omitempty"`
	// Snapshot is the digest of all the inputs in the log.
	// +optional
	Snapshot string `json:"snapshot,omitempty"`
	// Run is the id of a run that rendered the rollout, and so lists the files that it reads.
	// +optional
	Run string `json:"run,omitempty"`
}

// Failure keeps a rollout from the later waves, also when the cluster has left.
type Failure struct {
	Cluster string `json:"cluster"`
	Wave    string `json:"wave"`
	// +optional
	Message string `json:"message,omitempty"`
	// Inherited says that the cluster did not fail at this render: it failed at an earlier
	// one, or left its wave empty. Any healthy cluster of the wave ends such a failure.
	// +optional
	Inherited bool `json:"inherited,omitempty"`
}

// Departure is a set of clusters that are no longer selected.
type Departure struct {
	// Code names the set.
	Code string `json:"code"`
	// Since is when it last changed.
	Since metav1.Time `json:"since"`
}

// Phase is what a rollout is doing.
type Phase string

// The phases.
const (
	Progressing      Phase = "Progressing"
	Paused           Phase = "Paused"
	AwaitingApproval Phase = "AwaitingApproval"
	Halted           Phase = "Halted"
	Complete         Phase = "Complete"
	RollingBack      Phase = "RollingBack"
	RolledBack       Phase = "RolledBack"
)

// ClusterStatus is one cluster in a rollout.
type ClusterStatus struct {
	Name  string `json:"name"`
	Wave  string `json:"wave"`
	State State  `json:"state"`
	// Revision is the one that failed in the cluster, or else the last that it ran in good health.
	// +optional
	Revision string `json:"revision,omitempty"`
	// +optional
	Message string `json:"message,omitempty"`
	// CatchUp is set while the cluster is to be updated out of turn, because it was unreachable or is new.
	// +optional
	CatchUp CatchUp `json:"catchUp,omitempty"`
}

// CatchUp says whether a cluster that missed its turn may be updated now.
type CatchUp string

// A cluster that is Granted counts towards maxInFlight.
const (
	Waiting CatchUp = "Waiting"
	Granted CatchUp = "Granted"
)

// State is where one cluster stands in a rollout.
type State string

// The states.
const (
	// Pending has not had its turn.
	Pending  State = "Pending"
	Updating State = "Updating"
	// Soaking is healthy, but has not been for as long as its wave asks.
	Soaking State = "Soaking"
	Healthy State = "Healthy"
	Failed  State = "Failed"
	// DeletionsHeld has applied the rollout, but for deletions that wait for approval.
	DeletionsHeld State = "DeletionsHeld"
	// Unreachable and Suspended have had their turn, and catch up when they can.
	Unreachable State = "Unreachable"
	Suspended   State = "Suspended"
	// Invalid has a Secret or a name that no member can be made from.
	Invalid State = "Invalid"
	// Leaving and Held are no longer selected. Held waits for approval, or for the end of a pause.
	Leaving State = "Leaving"
	Held    State = "Held"
)
