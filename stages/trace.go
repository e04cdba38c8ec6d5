package stages

import (
	"github.com/fluxcd/pkg/apis/kustomize"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
)

// Trace is all that one stage did to the objects. Applying the effects of a run's steps in order gives
// the run's objects.
type Trace struct {
	Steps    []Step    `json:"steps,omitempty"`
	Findings []Finding `json:"findings,omitempty"`
	// Order lists the objects that the stage produced.
	Order []ObjectID `json:"order,omitempty"`
	// Chart and Values are set in the build trace of a chart: its name@version, and the values that
	// override its defaults.
	Chart  string  `json:"chart,omitempty"`
	Values []Value `json:"values,omitempty"`
	// NextID is the first unused object id. It is set in the traces from postbuild on.
	NextID ObjectID `json:"nextID,omitempty"`
}

// ObjectID identifies an object throughout a run, even if it is renamed. Objects are numbered from 0
// as they appear.
type ObjectID int

// Step is one file loaded, or one generator, patch or transformer run.
type Step struct {
	Stage Name     `json:"stage"`
	Kind  StepKind `json:"kind"`
	// Field is the setting that asked for the step, such as spec.patches[0].
	Field string `json:"field,omitempty"`
	// At is where that setting was written.
	At Position `json:"at,omitzero"`
	// File is the file that the step loaded, if any.
	File string `json:"file,omitempty"`
	// Template is Helm's name for that file, if it is a chart's.
	Template string `json:"template,omitempty"`
	// Entry is the JSON pointer to the template that a step of a ResourceSet ran.
	Entry string `json:"entry,omitempty"`
	// Sees is the lowest id that the step can see. A base sees only what it loaded itself, and a component
	// also sees what its parent had loaded.
	Sees ObjectID `json:"sees,omitempty"`
	// Within is the bases and components that lead to the step, outermost first.
	Within []Inclusion `json:"within,omitempty"`

	Patch   *PatchUse `json:"patch,omitempty"`
	Effects []Effect  `json:"effects,omitempty"`
	// Decrypted marks a patch from a SOPS file: its text, and all that it sets, is secret.
	Decrypted bool `json:"decrypted,omitempty"`
	// Failed marks the step that ended the run.
	Failed bool `json:"failed,omitempty"`
	// Rehearsed marks a step of the dry run after a failure. When a patch fails because its object is
	// missing, the build continues only to learn whether the object appears later.
	Rehearsed bool `json:"rehearsed,omitempty"`
}

// Inclusion is an entry of resources or components that names a folder.
type Inclusion struct {
	Dir       string   `json:"dir"`
	At        Position `json:"at,omitzero"`
	Component bool     `json:"component,omitempty"`
}

// StepKind is what a step does.
type StepKind string

// The kinds of step.
const (
	StepResource       StepKind = "resource"
	StepTemplate       StepKind = "template"
	StepChartCRDs      StepKind = "crds"    // loads a file of a chart's crds folder, which is no template
	StepCluster        StepKind = "cluster" // reads the objects that live patches select
	StepResourceSet    StepKind = "resourceSet"
	StepGenerator      StepKind = "generator"
	StepPatch          StepKind = "patch"
	StepNamespace      StepKind = "namespace"
	StepNamePrefix     StepKind = "namePrefix"
	StepNameSuffix     StepKind = "nameSuffix"
	StepLabels         StepKind = "labels"
	StepAnnotations    StepKind = "annotations"
	StepReplicas       StepKind = "replicas"
	StepImages         StepKind = "images"
	StepReplacements   StepKind = "replacements"
	StepTransformer    StepKind = "transformer"
	StepConfiguration  StepKind = "configuration" // removes objects that only configure a transformer
	StepHash           StepKind = "hash"
	StepNameReference  StepKind = "nameReference"
	StepVars           StepKind = "vars"
	StepLocalConfig    StepKind = "localConfig"
	StepBuildMetadata  StepKind = "buildMetadata"
	StepEncoding       StepKind = "encoding" // what turning YAML into JSON changes
	StepDecryption     StepKind = "decryption"
	StepSubstitution   StepKind = "substitution"
	StepDecoding       StepKind = "decoding" // drops what is no Kubernetes object, and unpacks lists
	StepOwnerLabels    StepKind = "ownerLabels"
	StepCommonMetadata StepKind = "commonMetadata"
	StepInheritance    StepKind = "inheritance" // passes a patch to child Kustomizations, or to HelmReleases
	StepPlugin         StepKind = "plugin"
)

// PatchType is the language of a patch.
type PatchType string

// The types of patch.
const (
	StrategicMerge PatchType = "strategicMerge"
	JSON6902       PatchType = "json6902"
)

// PatchUse is one run of one patch.
type PatchUse struct {
	Type PatchType `json:"type"`
	// Target is nil for a patch whose documents name their objects.
	Target *kustomize.Selector `json:"target,omitempty"`
	Text   string              `json:"text"`
	// TextAt is the position of the first line of Text, if that is known.
	TextAt  Position   `json:"textAt,omitzero"`
	Matched []ObjectID `json:"matched,omitempty"`
	// Missing is the object that a patch with no target names, if the build lacks that object.
	Missing *kustomize.Selector `json:"missing,omitempty"`

	// Spec marks an entry of the Flux Kustomization's spec.patches. Only such an entry can have the fields below.
	Spec           bool             `json:"spec,omitempty"`
	Secret         bool             `json:"secret,omitempty"` // a parent put a secret variable in its text
	Live           bool             `json:"live,omitempty"`
	Optional       bool             `json:"optional,omitempty"`
	Recursive      bool             `json:"recursive,omitempty"`
	Charts         bool             `json:"charts,omitempty"` // also set in a post-renderer that it was carried to
	AfterNamespace bool             `json:"afterNamespace,omitempty"`
	Injected       bool             `json:"injected,omitempty"`
	InheritedFrom  *api.PatchOrigin `json:"inheritedFrom,omitempty"`
	// Deferred marks a patch that was not run, since it needs a cluster.
	Deferred bool `json:"deferred,omitempty"`
}

// MayMatchNothing reports whether it is normal for the patch to match nothing in some run.
func (p *PatchUse) MayMatchNothing() bool { return p.MayMiss() || p.Injected || p.Deferred }

// MayMiss reports whether the patch, if it has no target, may name an object that is not there.
func (p *PatchUse) MayMiss() bool { return p.Optional || p.Recursive || p.Charts }

// Effect is what a step did to one object. One of Created, Changes and Deleted is set.
type Effect struct {
	Object  ObjectID         `json:"object"`
	Created map[string]any   `json:"created,omitempty"`
	Changes []jsondoc.Change `json:"changes,omitempty"`
	Deleted bool             `json:"deleted,omitempty"`

	// MayHoldSecrets marks an object from the cluster in which another run may have put secrets.
	MayHoldSecrets bool `json:"mayHoldSecrets,omitempty"`

	// Values says which chart values went into an object that a template created.
	Values []ValueUse `json:"values,omitempty"`
}
