package stages

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/fluxcd/pkg/apis/kustomize"

	"github.com/sluice-gitops/sluice/api"
)

// Spec says how a tree is rendered and applied.
type Spec struct {
	Kustomization api.KustomizationSpec `json:"kustomization"`
	Legacy        LegacyPatches         `json:"legacy,omitzero"`
	// Release is set in the run of a HelmRelease. Of Kustomization, only StrictPatches counts there.
	Release *Release `json:"release,omitempty"`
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

// Position is a place that a person can open: a line of a file or, for a
// Kustomization that no file accounts for, one of its fields.
type Position struct {
	// Source names the source that holds the file, if it is not that of the
	// run which recorded the position.
	Source string `json:"source,omitempty"`
	File   string `json:"file,omitempty"`
	Line   int    `json:"line,omitempty"`
	Field  string `json:"field,omitempty"`
	// Object is the [ObjectName] of what has the field, if that is not the Kustomization.
	Object string `json:"object,omitempty"`
}

// String returns "file:line", or as much of it as is known.
func (p Position) String() string {
	switch {
	case p.Object != "":
		return strings.TrimSpace(p.Object + " " + FieldName(p.Field))
	case p.File == "":
		return FieldName(p.Field)
	case p.Line == 0:
		return p.File
	}
	return fmt.Sprintf("%s:%d", p.File, p.Line)
}

// Where names a setting for a message: "spec.patches[0] (apps.yaml:12)".
func Where(at Position, field string) string {
	switch {
	case at.Object != "":
		return at.String()
	case at.File == "":
		return field
	case field == "":
		return at.String()
	}
	return field + " (" + at.String() + ")"
}
