package stages

import (
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"

	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
)

// LiveAbandoned starts the summary of a live stage that a deleted Kustomization had lost the access for.
const LiveAbandoned = "live patches are left in place"

// Claim is the hold of a Kustomization's live patches on one object.
type Claim struct {
	Object kustomizev1.ResourceRef `json:"object"`
	// Edits are what may stand in the object, newest first. There is more than
	// one, or a released claim, only until a write is known to have happened.
	Edits []jsondoc.Edit `json:"edits,omitempty"`
	// Released marks an object that no patch selects any more.
	Released bool `json:"released,omitempty"`
	// Lost marks an object that was patched before the log began, so that some earlier values are not known.
	Lost bool `json:"lost,omitempty"`
}
