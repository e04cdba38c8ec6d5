package provenance

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
	"github.com/sluice-gitops/sluice/stages/kit/helmspec"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
	"github.com/sluice-gitops/sluice/stages/kit/redact"
)

// Run is the record of one render. It is not safe for concurrent use.
type Run struct {
	// ID is the run's id in the log. It is empty if the run never started.
	ID string
	// Name is the Kustomization's or HelmRelease's namespace/name, or "." for a plain folder.
	Name string
	// Kind is HelmRelease or ResourceSet for the run of one, and empty otherwise.
	Kind string
	// Parent is the run that rendered this one's Kustomization, if that is known.
	Parent *Run
	// Source names the source that the run's files are in.
	Source string
	// Cluster names the cluster that the objects go to; "" is the local one.
	Cluster string
	// ClusterID is equal for runs that use the same kubeconfig, even if Cluster differs, as
	// it may for a Fleet's member. It is empty for the local cluster, and in a recorded run.
	ClusterID string
	// Error is why the run failed, and Skipped says that it could not be tried.
	Error   string
	Skipped bool
	// Unreached marks a run that was left out of a comparison, since the change cannot affect its objects.
	Unreached bool
	// LateError is why a recorded run failed after it had rendered.
	LateError string
	// OtherRef describes the tag, commit or branch that the cluster renders, if the checkout stands in for one.
	OtherRef string
	// Copies has the origin of each file that an ArtifactGenerator has copied. It is set only on a checkout.
	Copies map[string]stages.Position
	// Notes are the findings that the stages and the preview recorded.
	Notes []stages.Finding

	Spec    stages.Spec
	Objects kubeobj.Objects

	variables stages.Variables
	// variablesMask masks the secret variables.
	variablesMask redact.Redactor
	// These are set for a HelmRelease.
	chart  string
	values []stages.Value
	// valuesTexts is set only on a checkout.
	valuesTexts []stages.ValuesText
	answers     helmspec.Answers
	// decrypted are the values that came out of SOPS documents or a parent's secrets, and decryptedMask redacts them.
	decrypted     []string
	decryptedMask redact.Redactor
	// earlierNameSecrets are in the names of objects that the run may delete, and no longer renders.
	earlierNameSecrets []string
	tree               filetree.Tree
	treeDigest         string
	steps              []stages.Step
	// allObjects has every object that the run ever held, by id. final has those in Objects.
	allObjects, rendered []*Object
	read                 func(file string) ([]byte, error)
	files                map[string]*sourceFile
	// These are computed when first needed.
	secretData, secretNames *redact.Redactor
	maskedNames             map[string]*regexp.Regexp
	pluginSecrets           *knownSecrets
	// readErr is the first failure to read a file of the tree.
	readErr error
}

// Rendered returns the history of each of the run's objects, in the order of Objects.
func (r *Run) Rendered() []*Object { return r.rendered }

// Steps returns all that the run did, in order. Other methods name a step by its index here.
func (r *Run) Steps() []stages.Step { return r.steps }

// Step returns one of [Run.Steps].
func (r *Run) Step(index int) *stages.Step { return &r.steps[index] }

// AllObjects returns every object that the run ever held, deleted ones too, indexed by [stages.ObjectID].
func (r *Run) AllObjects() []*Object { return r.allObjects }

// Tree lists the files of the run's source.
func (r *Run) Tree() *filetree.Tree { return &r.tree }

// TreeDigest is equal for the runs of one log that have the same files.
func (r *Run) TreeDigest() string { return r.treeDigest }

// Err returns the first failure to read a file that an explanation needed.
func (r *Run) Err() error { return r.readErr }

// Complete reports whether the run rendered to the end.
func (r *Run) Complete() bool { return r.Objects != nil }

// SetFailure notes that a loaded run has failed in a stage.
func (r *Run) SetFailure(stage, message string) {
	if r.Complete() {
		r.LateError = stage + ": " + message
	} else {
		r.Error = message
	}
}

// Absolute returns a position that the run recorded, with its Source filled in.
func (r *Run) Absolute(at stages.Position) stages.Position {
	if at.File == "" {
		at.Source = r.Label() // a field of its own spec
	}
	at.Source = cmp.Or(at.Source, r.Source)
	return at
}

// Original is [Run.Absolute] for a position that is shown. If an ArtifactGenerator has copied the file, it returns the place of the original.
func (r *Run) Original(at stages.Position) stages.Position {
	at = r.Absolute(at)
	for run := r; run != nil; run = run.Parent {
		if origin, isCopy := run.Copies[at.File]; isCopy && run.Source == at.Source {
			origin.Line = at.Line
			return origin
		}
	}
	return at
}

// shown writes a position for a reader. It returns "" for the zero position.
func (r *Run) shown(at stages.Position) string { return r.Original(at).String() }

// WithOriginalPaths replaces each path of [Run.Copies] in text by that of its origin.
func (r *Run) WithOriginalPaths(text string) string {
	if len(r.Copies) == 0 {
		return text
	}
	return pathInText.ReplaceAllStringFunc(text, func(file string) string { return cmp.Or(r.Copies[file].File, file) })
}

var pathInText = regexp.MustCompile(`[\w./-]*\w`)

// SourceOf returns the source of a file that the run's error names: the run's
// own, or that of the parent which wrote its Kustomization.
func (r *Run) SourceOf(file string) string {
	for run := r; run != nil; run = run.Parent {
		for _, origin := range run.Copies { // the error names the original
			if origin.File == file {
				return origin.Source
			}
		}
		if run.tree.HasFile(file) {
			return run.Source
		}
	}
	return ""
}

// FleetCluster returns the cluster that the run is a Fleet's member for, or "".
func (r *Run) FleetCluster() string {
	if member := r.Spec.Kustomization.Member; member != nil {
		return member.Cluster
	}
	return ""
}

// Find returns the run's objects that query names, deleted ones too. A query is
// Kind/namespace/name or Kind/name. An earlier name counts if no object ends with that name.
func (r *Run) Find(query string) []*Object {
	kind, rest, _ := strings.Cut(query, "/")
	named := func(i Identity) bool {
		hasName := rest == i.ID.Name || rest == cmp.Or(i.ID.Namespace, r.ReleaseNamespace())+"/"+i.ID.Name
		return hasName && strings.EqualFold(kind, i.ID.Kind)
	}
	for _, is := range []func(*Object) bool{
		func(o *Object) bool { return named(o.Identity()) },
		func(o *Object) bool { return slices.ContainsFunc(o.Timeline(), named) },
	} {
		if found := slices.DeleteFunc(slices.Clone(r.allObjects), func(o *Object) bool { return !is(o) }); len(found) > 0 {
			return found
		}
	}
	return nil
}
