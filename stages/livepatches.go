package stages

import (
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"

	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
)

// LiveAbandoned starts the summary of a live stage whose deleted Kustomization no longer has the
// permission to undo its patches.
const LiveAbandoned = "live patches are left in place"

// Claim records what a Kustomization's live patches have changed in one object.
type Claim struct {
	Object kustomizev1.ResourceRef `json:"object"`
	// Edits are the edits that may be in the object, newest first. A claim has several edits, or is
	// released, only until a write is confirmed.
	Edits []jsondoc.Edit `json:"edits,omitempty"`
	// Released marks an object that no patch selects any more.
	Released bool `json:"released,omitempty"`
	// Lost marks an object that was patched before the log began, so some of its original values are unknown.
	Lost bool `json:"lost,omitempty"`
}
