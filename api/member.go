package api

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Membership marks a Kustomization that a Fleet has made for one of its clusters.
type Membership struct {
	// Fleet is the name of the Fleet, in this namespace.
	// +kubebuilder:validation:MinLength=1
	Fleet string `json:"fleet"`

	// Cluster is the name of the cluster.
	// +kubebuilder:validation:MinLength=1
	Cluster string `json:"cluster"`

	// Rollout is the id of the rollout that last reached this cluster.
	// +optional
	Rollout string `json:"rollout,omitempty"`

	// Revision is that rollout's. It is rendered in place of the source's newest.
	// +optional
	Revision string `json:"revision,omitempty"`

	// Snapshot is the digest of all that rollout's inputs in the log. They are used in place of
	// the files, variables, remote bases and plug-ins that there are now.
	// +optional
	Snapshot string `json:"snapshot,omitempty"`

	// Behind says that the cluster joined while a newer rollout had yet to reach its
	// wave. Its dependencies may then have a newer revision.
	// +optional
	Behind bool `json:"behind,omitempty"`

	// BackTo is the id of an earlier rollout, whose recorded render is applied instead.
	// +optional
	BackTo string `json:"backTo,omitempty"`

	// Agent says that an agent in the cluster applies, and that the Secret of
	// spec.kubeConfig holds its key.
	// +optional
	Agent bool `json:"agent,omitempty"`

	// Origins has, for the JSON pointer of a patch or variable that an override
	// added, its pointer in the Fleet.
	// +optional
	Origins map[string]string `json:"origins,omitempty"`
}

// OwnerName returns the name that a Kustomization called name puts in the owner
// labels of its objects. A Fleet's members share one, so that their renders can be equal.
func (s *KustomizationSpec) OwnerName(name string) string {
	if s.Member != nil {
		return "fleet." + s.Member.Fleet
	}
	return name
}

// HasAgent reports whether the objects are applied by an agent.
func (s *KustomizationSpec) HasAgent() bool { return s.Member != nil && s.Member.Agent }

// SoakAnnotation on a member is how long its wave soaks. The Fleet sets it.
const SoakAnnotation = "sluice.gitops/soak"

// Soak is a span in which every health check of a member has found all its objects healthy at once.
type Soak struct {
	// Rollout is the id of the one that the member runs.
	Rollout string `json:"rollout"`
	// Since and Checked are the times of the first and the last of those checks.
	Since   metav1.MicroTime `json:"since"`
	Checked metav1.MicroTime `json:"checked"`
}

// HasLasted reports whether there is a soak of the rollout, of at least that length.
func (s *Soak) HasLasted(rollout string, length time.Duration) bool {
	return s != nil && s.Rollout == rollout && s.Checked.Sub(s.Since.Time) >= length
}
