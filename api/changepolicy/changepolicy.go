package changepolicy

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:metadata:annotations="kustomize.toolkit.fluxcd.io/substitute=disabled"
// +kubebuilder:printcolumn:name="Age",type="date",JSONPath=".metadata.creationTimestamp"
// +kubebuilder:printcolumn:name="Ready",type="string",JSONPath=".status.conditions[?(@.type==\"Ready\")].status"
// +kubebuilder:printcolumn:name="Status",type="string",JSONPath=".status.conditions[?(@.type==\"Ready\")].message"

// ChangePolicy says when the changes of Kustomizations, HelmReleases and Fleets in its namespace may land.
type ChangePolicy struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +optional
	Spec Spec `json:"spec,omitzero"`
	// +kubebuilder:default:={"observedGeneration":-1}
	Status Status `json:"status,omitempty"`
}

// +kubebuilder:object:root=true

// ChangePolicyList is a list of ChangePolicies.
type ChangePolicyList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []ChangePolicy `json:"items"`
}

// Spec has a lenient schema on purpose. A policy that the API server refused would hold nothing, and an invalid one holds every change.
type Spec struct {
	// Selector picks objects by their labels. An empty one picks all.
	// +optional
	Selector *metav1.LabelSelector `json:"selector,omitempty"`

	// Windows say when a change may start. With any that allows, it must be in one. One that denies wins.
	// +kubebuilder:validation:MaxItems=100
	// +optional
	Windows []Window `json:"windows,omitempty"`

	// NeedsApproval holds each changed render until someone approves it.
	// +optional
	NeedsApproval bool `json:"needsApproval,omitempty"`

	// RollbackOnFailure replaces a render that fails its health checks with the last healthy one.
	// +optional
	RollbackOnFailure bool `json:"rollbackOnFailure,omitempty"`
}

// The types of a [Window].
const (
	Allow = "allow"
	Deny  = "deny"
)

// Window is either a schedule with a duration, or the span from one date until another. It goes by the wall clock.
type Window struct {
	// Type is allow or deny.
	// +optional
	Type string `json:"type,omitempty"`

	// Schedule is a cron expression of five fields, for when the window starts.
	// +optional
	Schedule string `json:"schedule,omitempty"`
	// Duration is how long it then lasts, such as 8h.
	// +optional
	Duration string `json:"duration,omitempty"`

	// From is a date such as 2026-12-20, or a time such as 2026-12-20T18:00.
	// +optional
	From string `json:"from,omitempty"`
	// Until has the same forms. A date is included whole.
	// +optional
	Until string `json:"until,omitempty"`

	// TimeZone is a name such as Europe/Paris or UTC.
	// +optional
	TimeZone string `json:"timeZone,omitempty"`
	// UseClusterTimeZone has each cluster of a Fleet go by the annotation sluice.gitops/time-zone of its Secret instead.
	// +optional
	UseClusterTimeZone bool `json:"useClusterTimeZone,omitempty"`
}

// Status says whether the policy is valid, and has its approvals.
type Status struct {
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// Warnings say where the policy has no effect.
	// +optional
	Warnings []string `json:"warnings,omitempty"`

	// Working is the last selector that was found to work. It selects beside spec.selector, so an edit to a typo releases nothing.
	// +optional
	Working *WorkingSelector `json:"working,omitempty"`

	// FormerOwners are selected owners that were deleted, and left objects behind. Whoever takes those over is under the policy.
	// +optional
	FormerOwners []FormerOwner `json:"formerOwners,omitempty"`

	// Approvals has the newest for each object. They are in the status, so that RBAC can grant
	// approving apart from editing, and no commit can approve itself.
	// +listType=map
	// +listMapKey=kind
	// +listMapKey=name
	// +optional
	Approvals []Approval `json:"approvals,omitempty"`
}

// SelectorMistakeReason is that of the Ready condition while the selector is valid, and selects nothing or has a typo.
const SelectorMistakeReason = "SelectorMistake"

// WorkingSelector is a selector that has selected objects, with no sign of a typo.
type WorkingSelector struct {
	Selector metav1.LabelSelector `json:"selector"`
	// Generation is the one since which the policy has had this selector.
	Generation int64 `json:"generation"`
}

// FormerOwner is a Kustomization or a HelmRelease of the policy's namespace that is gone.
type FormerOwner struct {
	Kind string `json:"kind"`
	Name string `json:"name"`
	// Run is the last that it applied in full.
	Run string `json:"run"`
}

// Approval releases one held change of one object.
type Approval struct {
	Kind string `json:"kind"`
	// Name is namespace/name for an object of another namespace.
	Name string `json:"name"`

	// Digest and Since are those of the object's status.change. If the same render is held again later, it has another Since.
	Digest string           `json:"digest"`
	Since  metav1.MicroTime `json:"since"`

	// Override also sets aside the windows, and any mistake in the policy.
	// +optional
	Override bool `json:"override,omitempty"`

	// User is the name that Kubernetes knows the person by.
	User string `json:"user"`
	// +optional
	Reason string `json:"reason,omitempty"`
	// Time is when the approval was given.
	Time metav1.Time `json:"time"`
}

// GetConditions returns the conditions of the status.
func (p *ChangePolicy) GetConditions() []metav1.Condition { return p.Status.Conditions }

// SetConditions replaces the conditions of the status.
func (p *ChangePolicy) SetConditions(conditions []metav1.Condition) { p.Status.Conditions = conditions }
