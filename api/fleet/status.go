package fleet

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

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

	// Clusters are in the order of the rollout. Those that leave come last, with no wave.
	// +optional
	Clusters []ClusterStatus `json:"clusters,omitempty"`
}

// Rollout is one revision, with one template and its overrides.
type Rollout struct {
	ID       string `json:"id"`
	Revision string `json:"revision"`
	// Completed stays true once every wave has been done.
	// +optional
	Completed bool `json:"completed,omitempty"`
	// Failed stays true once a cluster has failed before that.
	// +optional
	Failed bool `json:"failed,omitempty"`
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
	// Revision is the last that the cluster ran in good health.
	// +optional
	Revision string `json:"revision,omitempty"`
	// +optional
	Message string `json:"message,omitempty"`
}

// State is where one cluster stands in a rollout.
type State string

// The states.
const (
	// Pending has not had its turn.
	Pending  State = "Pending"
	Updating State = "Updating"
	Healthy  State = "Healthy"
	Failed   State = "Failed"
	// Unreachable and Suspended have had their turn, and catch up when they can.
	Unreachable State = "Unreachable"
	Suspended   State = "Suspended"
	// Leaving and Held are no longer selected. Held waits for approval, or for the end of a pause.
	Leaving State = "Leaving"
	Held    State = "Held"
)
