package stages

import (
	"k8s.io/apimachinery/pkg/types"
)

// Owner is the reconciled object as it was when the run started.
type Owner struct {
	UID        types.UID `json:"uid"`
	Generation int64     `json:"generation"`
	// RequestedAt is the value of Flux's reconcile.fluxcd.io/requestedAt annotation.
	RequestedAt string `json:"requestedAt,omitempty"`
	// Deleting marks the run that finalizes the Kustomization. It has no objects.
	Deleting bool `json:"deleting,omitempty"`
}
