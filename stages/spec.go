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
	// Release is set in the run of a HelmRelease. Of Kustomization, only StrictPatches counts there.
	Release *helmspec.Release `json:"release,omitempty"`
	// Origins is stored apart, since a line that moves is no change of the spec.
	Origins Origins `json:"-"`

	// Plain renders the path as kustomize would, with no Flux Kustomization behind it.
	Plain bool `json:"plain,omitempty"`
	// Preview marks a render that has no cluster and will not be applied.
	Preview bool `json:"preview,omitempty"`
	// LenientVariables turns an undefined variable into "", as Flux did before 2.9.
	LenientVariables bool `json:"lenientVariables,omitempty"`
	// NoRemoteBases refuses remote bases and files by URL, as Flux's --no-remote-bases does.
	NoRemoteBases bool `json:"noRemoteBases,omitempty"`
	// Offline ends a run that has any with [OfflineReason].
	Offline bool `json:"offline,omitempty"`
	// Plugins are the stages that follow postbuild.
	Plugins Plugins `json:"plugins,omitempty"`
}

// Origins says where people wrote a Kustomization's fields, by JSON pointer. It
// is empty for one that no other run rendered.
type Origins map[string]Origin

// ReadSpec returns a run's spec with its origins.
func ReadSpec(ctx context.Context, payloads *Payloads) (spec Spec, err error) {
	if spec, err = SpecSlot.Get(ctx, payloads); err == nil && OriginsSlot.Digest(payloads) != "" {
		spec.Origins, err = OriginsSlot.Get(ctx, payloads)
	}
	return spec, err
}

// LegacyPatches are the fields that Flux's Kustomization lost in v1.
type LegacyPatches struct {
	StrategicMerge []json.RawMessage         `json:"patchesStrategicMerge,omitempty"`
	JSON6902       []kustomize.JSON6902Patch `json:"patchesJson6902,omitempty"`
}

// Origin is where a field of a Kustomization was written.
type Origin struct {
	At Position `json:"at"`
	// Text is where the first line of a literal block stands, if the field is one.
	Text Position `json:"text,omitzero"`
	// Injected marks a field that a patch of a parent put there.
	Injected bool `json:"injected,omitempty"`
	// Secret marks a field that holds the value of a secret variable.
	Secret bool `json:"secret,omitempty"`
	// Secrets, in the origin of the whole Kustomization, are the secret values that its parent put in it.
	Secrets []string `json:"secrets,omitempty"`
	// Unresolved marks a patch whose target holds a variable that was left as written.
	Unresolved bool `json:"unresolved,omitempty"`
}

// Origin returns where the field at pointer was written, or else the pointer itself.
func (s Spec) Origin(pointer string) Origin {
	if origin, ok := s.Origins[pointer]; ok {
		return origin
	}
	return Origin{At: Position{Field: pointer}}
}

// OfflineReason is the [Failure] reason of a run that needs a remote, and has [Spec.Offline].
const OfflineReason = "Offline"
