package api

import (
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	// ChangeHeldReason is that of the Ready condition, and of an Event, while a ChangePolicy holds a change.
	ChangeHeldReason = "ChangeHeld"
	// ChangeHeldPhrase is in the message of that condition, and so in that of a health check which waits for the object.
	ChangeHeldPhrase = "is held by ChangePolicy"
	// RunHookAction is the action of a [Change] for a hook that an upgrade to the same objects would run.
	RunHookAction = "run"
	// TakeOverAction is the action of a [Change] for an object that another owner has applied.
	TakeOverAction = "take over"
)

// ChangeStatus is what ChangePolicies need to remember of a Kustomization, a HelmRelease or a Fleet.
type ChangeStatus struct {
	// AppliedDigest identifies what needs no further leave: the render that was last applied in full or, for a Fleet,
	// the rollout that was let through and the clusters that it is for.
	// +optional
	AppliedDigest string `json:"appliedDigest,omitempty"`

	// Policies are those that have selected the object since then.
	// +optional
	Policies []PolicyRef `json:"policies,omitempty"`

	// Change is a render that some policy has a say in, until it is applied or replaced.
	// +optional
	Change *PendingChange `json:"change,omitempty"`
}

// PolicyRef names one version of a ChangePolicy.
type PolicyRef struct {
	// Name is namespace/name for a policy of another namespace, here and wherever a status names a policy.
	Name       string `json:"name"`
	Generation int64  `json:"generation"`
	// Through is set if the policy selects another owner, from which the object is about to take objects over.
	// +optional
	Through string `json:"through,omitempty"`
}

// PendingChange is a render that differs from the applied one.
type PendingChange struct {
	// Digest identifies the render, and where and how it would be applied.
	Digest string `json:"digest"`
	// Since is when it first reached the gate.
	Since metav1.MicroTime `json:"since"`
	// Revision is the newest that gives this render.
	// +optional
	Revision string `json:"revision,omitempty"`

	// Holds say what keeps it from landing now.
	// +optional
	Holds []ChangeHold `json:"holds,omitempty"`
	// Until is when the windows of all the policies next allow it, if they do not now.
	// +optional
	Until *metav1.Time `json:"until,omitempty"`
	// Approvals are the approvals and overrides that it has.
	// +optional
	Approvals []Request `json:"approvals,omitempty"`

	// Comparisons name the runs whose difference is the change. A Fleet has one for each set of overrides.
	// +optional
	Comparisons []Comparison `json:"comparisons,omitempty"`
	// Changes are the first few differences.
	// +kubebuilder:validation:MaxItems=10
	// +optional
	Changes []Change `json:"changes,omitempty"`
	// HasMoreChanges says that some did not fit in Changes.
	// +optional
	HasMoreChanges bool `json:"hasMoreChanges,omitempty"`
}

// Comparison names two runs.
type Comparison struct {
	// From has what is applied. It is empty if nothing is, or if the log has lost that run.
	// +optional
	From string `json:"from,omitempty"`
	// To has the held render.
	To string `json:"to"`
	// Cluster is one of a Fleet's clusters that would get this render.
	// +optional
	Cluster string `json:"cluster,omitempty"`
}

// ChangeHold is one policy's objection to a change.
type ChangeHold struct {
	Policy  string     `json:"policy"`
	Reason  HoldReason `json:"reason"`
	Message string     `json:"message"`
}

// HoldReason is the kind of a [ChangeHold].
type HoldReason string

// The reasons.
const (
	NeedsApproval HoldReason = "NeedsApproval"
	OutsideWindow HoldReason = "OutsideWindow"
	InvalidPolicy HoldReason = "InvalidPolicy"
	// AwaitsPolicy is for a policy that came with the change, and that the cluster does not have in that form yet.
	AwaitsPolicy HoldReason = "AwaitsPolicy"
)

// IsHeld reports whether there is a change, and a policy keeps it from landing.
func (c *PendingChange) IsHeld() bool { return c != nil && len(c.Holds) > 0 }

// IsHeldFor reports whether there is a change, and one of its holds has the reason.
func (c *PendingChange) IsHeldFor(reason HoldReason) bool {
	return c != nil && slices.ContainsFunc(c.Holds, func(hold ChangeHold) bool { return hold.Reason == reason })
}

// ForgetExplanation drops the comparisons and the differences.
func (c *PendingChange) ForgetExplanation() {
	c.Comparisons = nil
	c.Changes = nil
	c.HasMoreChanges = false
}

// Why says in one sentence what holds the change, and until when.
func (c *PendingChange) Why() string {
	var clauses []string
	for _, hold := range c.Holds {
		clauses = append(clauses, hold.Policy+": "+hold.Message)
	}
	why := fmt.Sprintf("the change %s %s", ChangeHeldPhrase, strings.Join(clauses, "; "))
	if c.Until != nil {
		why += "; the next window opens at " + c.Until.UTC().Format(time.RFC3339)
	}
	return why
}
