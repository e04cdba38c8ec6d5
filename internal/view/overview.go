package view

import (
	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/api/fleet"
	"github.com/sluice-gitops/sluice/bus"
)

// Overview is the state of all Kustomizations, HelmReleases and Fleets.
type Overview struct {
	// Version is equal for equal overviews.
	Version string `json:"version"`
	// Checkout is the path that is rendered, and is empty in a cluster.
	Checkout string `json:"checkout,omitempty"`
	// Error is why a checkout could not be rendered again.
	Error  string  `json:"error,omitempty"`
	Owners []Owner `json:"owners"`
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
	// Run is the id of the newest run that has ended.
	Run     string `json:"run,omitempty"`
	Objects int    `json:"objects"`

	Warnings     []api.Warning  `json:"warnings,omitempty"`
	MoreWarnings int            `json:"moreWarnings,omitempty"`
	Deletions    *api.Deletions `json:"deletions,omitempty"`
	Rollback     *api.Rollback  `json:"rollback,omitempty"`
	Fleet        *fleet.Status  `json:"fleet,omitempty"`

	// Inventory returns the names of the owner's objects. Applied is the id of the run that rendered them.
	Inventory func() []string `json:"-"`
	Applied   string          `json:"-"`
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
}
