package stages

import (
	"context"
	"encoding/json"

	"github.com/fluxcd/pkg/apis/kustomize"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/stages/kit/helmspec"
)

// Spec says how a tree is rendered and applied.
type Spec struct {
	Kustomization api.KustomizationSpec `json:"kustomization"`
	Legacy        LegacyPatches         `json:"legacy,omitzero"`
	// Release is set in the run of a HelmRelease. Such a run uses only StrictPatches of Kustomization.
	Release *helmspec.Release `json:"release,omitempty"`
	// ResourceSet is set in the run of a ResourceSet.
	ResourceSet *ResourceSet `json:"resourceSet,omitempty"`
	// Origins is stored in its own slot, so that moving a line does not change the spec.
	Origins Origins `json:"-"`

	// Plain renders the path as kustomize would, with no Flux Kustomization behind it.
	Plain bool `json:"plain,omitempty"`
	// Preview marks a render that has no cluster and will not be applied.
	Preview bool `json:"preview,omitempty"`
	// LenientVariables turns an undefined variable into "", as Flux did before 2.9.
	LenientVariables bool `json:"lenientVariables,omitempty"`
	// NoRemoteBases refuses remote bases and files by URL, as Flux's --no-remote-bases does.
	NoRemoteBases bool `json:"noRemoteBases,omitempty"`
	// Offline fails a run that needs a remote, with [OfflineReason].
	Offline bool `json:"offline,omitempty"`
	// Plugins are the stages that follow postbuild.
	Plugins Plugins `json:"plugins,omitempty"`
}

// ReadSpec returns a run's spec with its origins.
func ReadSpec(ctx context.Context, payloads *Payloads) (spec Spec, err error) {
	spec, err = SpecSlot.Get(ctx, payloads)
	if err == nil && OriginsSlot.IsSet(payloads) {
		spec.Origins, err = OriginsSlot.Get(ctx, payloads)
	}
	return spec, err
}

// LegacyPatches are the fields that Flux removed from Kustomization in v1.
type LegacyPatches struct {
	StrategicMerge []json.RawMessage         `json:"patchesStrategicMerge,omitempty"`
	JSON6902       []kustomize.JSON6902Patch `json:"patchesJson6902,omitempty"`
}

// OfflineReason is the [Failure] reason of a run that needs a remote, and has [Spec.Offline].
const OfflineReason = "Offline"
