package stages

import (
	"k8s.io/apimachinery/pkg/types"

	"github.com/sluice-gitops/sluice/stages/kit/helmspec"
)

// Owner is the reconciled object as it was when the run started.
type Owner struct {
	UID        types.UID `json:"uid"`
	Generation int64     `json:"generation"`
	// RequestedAt is the value of Flux's reconcile.fluxcd.io/requestedAt annotation.
	RequestedAt string `json:"requestedAt,omitempty"`
	// Deleting marks the run that finalizes the Kustomization. It has no objects.
	Deleting bool `json:"deleting,omitempty"`
	// Repairs marks a run that only undoes drift from the last applied render. It is the id of the admitted run,
	// and the repair may write for as long as the status names that run.
	Repairs string `json:"repairs,omitempty"`
	// HelmGates give the live spec of a HelmRelease other defaults, also in a run that renders nothing.
	HelmGates helmspec.Gates `json:"helmGates,omitzero"`
}
