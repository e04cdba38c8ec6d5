package view

import (
	"slices"
	"time"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/api/fleet"
	"github.com/sluice-gitops/sluice/bus"
)

// Overview is the state of all Kustomizations, HelmReleases, Fleets and sources. The page and sluice status both show it.
type Overview struct {
	// Version is equal for equal overviews.
	Version string `json:"version"`
	// Checkout is the path that is rendered, and is empty in a cluster.
	Checkout string `json:"checkout,omitempty"`
	// Error is why a checkout could not be rendered again.
	Error  string  `json:"error,omitempty"`
	Owners []Owner `json:"owners"`
	// Sources have the fields of an owner that a source can have.
	Sources []Owner `json:"sources,omitempty"`
	// Policies are the ChangePolicies, with an identity, a state and warnings.
	Policies []Owner   `json:"policies,omitempty"`
	Summary  Attention `json:"summary,omitzero"`
	// Stale is set if the statuses may be out of date.
	Stale *Stale `json:"stale,omitempty"`
	// Unchecked says what the reader could not look at.
	Unchecked []string `json:"unchecked,omitempty"`
}

// Stale says since when statuses have not been kept current, and why.
type Stale struct {
	Since time.Time `json:"since"`
	Why   string    `json:"why"`
}

// Attention lists the owners and sources that need a person. One can be in several lists.
type Attention struct {
	// Failures and Sources fail by themselves, and not for the failure of another.
	Failures []Item `json:"failures,omitempty"`
	Sources  []Item `json:"sources,omitempty"`
	// Policies are invalid, or have no effect somewhere. Changes are held by policies.
	Policies  []Item `json:"policies,omitempty"`
	Changes   []Item `json:"changes,omitempty"`
	Held      []Item `json:"held,omitempty"`
	Rollbacks []Item `json:"rollbacks,omitempty"`
	Suspended []Item `json:"suspended,omitempty"`
	// Waiting wait for something that has not failed.
	Waiting []Item `json:"waiting,omitempty"`
}

// Item is one entry of a list in [Attention].
type Item struct {
	bus.Key
	// Blocks are those that only wait for this one, at any remove.
	Blocks []bus.Key `json:"blocks,omitempty"`
	// Next is the command to run, quoted for a shell.
	Next string `json:"next,omitempty"`
}

// Fails reports whether anything fails or is invalid, or nothing is known to reconcile.
func (o Overview) Fails() bool {
	hasInvalidPolicy := slices.ContainsFunc(o.Policies, func(policy Owner) bool { return policy.State == Failed })
	return len(o.Summary.Failures)+len(o.Summary.Sources) > 0 || o.Stale != nil || hasInvalidPolicy
}

// ByKey returns the owners, sources and policies.
func (o Overview) ByKey() map[bus.Key]Owner {
	all := map[bus.Key]Owner{}
	for _, owner := range slices.Concat(o.Owners, o.Sources, o.Policies) {
		all[owner.Key] = owner
	}
	return all
}

// State is an owner's conditions in one word.
type State string

// The states.
const (
	Ready       State = "ready"
	Progressing State = "progressing"
	Waiting     State = "waiting"
	Failed      State = "failed"
	Suspended   State = "suspended"
	Skipped     State = "skipped"
)

// Owner is a Kustomization, a HelmRelease or a Fleet.
type Owner struct {
	bus.Key
	// Parent is the owner that made this one.
	Parent bus.Key `json:"parent,omitzero"`

	State    State  `json:"state"`
	Reason   string `json:"reason,omitempty"`
	Message  string `json:"message,omitempty"`
	Revision string `json:"revision,omitempty"`
	// Since is when the state began. Retrying says that a failed owner has a run under way.
	Since    time.Time `json:"since,omitzero"`
	Retrying bool      `json:"retrying,omitempty"`
	// Tried is the revision that has failed. Applied is the last whose objects all reached the cluster, or a source's artifact.
	Tried   string `json:"tried,omitempty"`
	Applied string `json:"applied,omitempty"`
	// Failure is set if a run has caused the state failed.
	Failure *api.Failure `json:"failure,omitempty"`
	// WaitsFor are the dependencies, children or the source that keep the owner from being ready, if they are not ready themselves.
	WaitsFor []bus.Key `json:"waitsFor,omitempty"`
	// Run is the id of the newest run that has ended.
	Run     string `json:"run,omitempty"`
	Objects int    `json:"objects"`

	Warnings     []api.Warning  `json:"warnings,omitempty"`
	MoreWarnings int            `json:"moreWarnings,omitempty"`
	Deletions    *api.Deletions `json:"deletions,omitempty"`
	Rollback     *api.Rollback  `json:"rollback,omitempty"`
	Fleet        *fleet.Status  `json:"fleet,omitempty"`
	// Change is set while a ChangePolicy holds one.
	Change *api.PendingChange `json:"change,omitempty"`
	// Held counts the objects, or a Fleet's clusters, whose deletion waits for approval.
	Held int `json:"held,omitempty"`
	// RolledBack is also true of a Fleet. Request says who has rolled back, or has paused a Fleet.
	RolledBack bool         `json:"rolledBack,omitempty"`
	Request    *api.Request `json:"request,omitempty"`
	// Source is the one that the owner renders.
	Source bus.Key `json:"-"`
	// CanRollBack says that sluice rollback would undo the failure.
	CanRollBack bool `json:"-"`

	// Inventory returns the names of the owner's objects. AppliedRun is the id of the run whose render the cluster has.
	Inventory  func() []string `json:"-"`
	AppliedRun string          `json:"appliedRun,omitempty"`
}

// Matches are the objects whose names contain a text.
type Matches struct {
	Objects []Match `json:"objects"`
	// More says that some were left out.
	More bool `json:"more,omitempty"`
}

// Match is an object, with the owner and the run that rendered it.
type Match struct {
	Object string  `json:"object"`
	Owner  bus.Key `json:"owner"`
	Run    string  `json:"run"`
	// Refused is a newer run whose render did not reach the cluster in full. If no run has, it is also Run.
	Refused string `json:"refused,omitempty"`
}
