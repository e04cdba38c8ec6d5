// Package provenance reads the record of runs: what became of each patch, why one
// matched nothing, and who last set each field. It needs no cluster and renders nothing.
package provenance

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"

	"github.com/sluice-gitops/sluice/internal/provenance/internal/show"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
	"github.com/sluice-gitops/sluice/stages/kit/helmspec"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
	"github.com/sluice-gitops/sluice/stages/kit/redact"
)

// Run is the record of one render. It is not safe for concurrent use.
type Run struct {
	// ID is the run's in its log. One that never started has none.
	ID string
	// Name is the Kustomization's or HelmRelease's namespace/name, or "." for a plain folder.
	Name string
	// Kind is HelmRelease for the run of one, and else empty. Load sets it.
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
	// LateError is why a recorded run failed after it had rendered.
	LateError string
	// Notes are the findings of whoever ran it.
	Notes []stages.Finding

	Spec    stages.Spec
	Objects kubeobj.Objects

	variables stages.Variables
	// variablesMask masks the secret variables.
	variablesMask redact.Redactor
	// These are a HelmRelease's.
	chart   string
	values  []stages.Value
	answers helmspec.Answers
	// decrypted are the values that came out of SOPS documents or a parent's secrets, and decryptedMask redacts them.
	decrypted     []string
	decryptedMask redact.Redactor
	tree          filetree.Tree
	steps         []stages.Step
	// known has every object that the run ever held, by id, and final the ones of Objects.
	known, final []*Object
	read         func(file string) ([]byte, error)
	files        map[string]*sourceFile
	// These are worked out when first needed.
	secretData, secretNames *redact.Redactor
	maskedNames             map[string]*regexp.Regexp
	inPluginsReach          *knownSecrets
	// fault is the first failure to read a file of the tree.
	fault error
}

// Load reads the record from a run's payloads, as far as the run got. The
// context must outlast the run's use, since files are read when needed.
func (r *Run) Load(ctx context.Context, payloads *stages.Payloads) error {
	var errs [6]error
	var decryption stages.Decryption
	r.Spec, errs[0] = optional(stages.ReadSpec(ctx, payloads))
	r.variables, errs[1] = optional(stages.VariablesSlot.Get(ctx, payloads))
	r.tree, errs[2] = optional(stages.ReadTree(ctx, payloads))
	r.Objects, errs[3] = optional(stages.ObjectsSlot.Get(ctx, payloads))
	decryption, errs[4] = optional(stages.DecryptionSlot.Get(ctx, payloads))
	r.answers, errs[5] = optional(stages.AnswersSlot.Get(ctx, payloads))
	if err := errors.Join(errs[:]...); err != nil {
		return err
	}
	if r.Spec.Release != nil {
		r.Kind = helmv2.HelmReleaseKind
		r.noteAnswers()
	}
	r.inheritSecrecy()
	r.decrypted = slices.Concat(decryption.Values, r.Spec.Origins[""].Secrets)
	r.decryptedMask = redact.New().WithDecrypted(r.decrypted)
	r.files = map[string]*sourceFile{}
	r.read = func(file string) ([]byte, error) {
		content, err := r.tree.Read(ctx, payloads.Content, file)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			r.fault = cmp.Or(r.fault, fmt.Errorf("reading %s: %w", file, err))
		}
		return content, err
	}
	var order []stages.ObjectID
	for _, stage := range stages.Rendering(r.Spec.Plugins.Names()) {
		trace, err := stages.TraceSlot(stage).Get(ctx, payloads)
		if errors.Is(err, stages.ErrEmptySlot) {
			continue
		} else if err != nil {
			return err
		}
		r.steps, r.Notes, order = append(r.steps, trace.Steps...), append(r.Notes, trace.Findings...), trace.Order
		r.chart, r.values = cmp.Or(r.chart, trace.Chart), append(r.values, trace.Values...)
	}
	live, err := optional(stages.TraceSlot(stages.LivePlan).Get(ctx, payloads))
	if err != nil {
		return err
	}
	r.numberAfterPlugins(live.Steps)
	if len(live.Steps) > 0 { // they take the place of the steps that were deferred
		r.steps = slices.DeleteFunc(r.steps, func(step stages.Step) bool { return step.Patch != nil && step.Patch.Live })
	}
	r.steps, r.Notes = append(r.steps, live.Steps...), append(r.Notes, live.Findings...)
	r.index()
	if len(order) != len(r.Objects) && r.Complete() {
		order = r.adoptUntraced()
	}
	for i, object := range r.Objects {
		r.final = append(r.final, r.known[order[i]])
		r.final[i].Final = object
	}
	return nil
}

// adoptUntraced gives a record to objects that were rendered by stages which leave no trace.
func (r *Run) adoptUntraced() (order []stages.ObjectID) {
	step := stages.Step{Kind: stages.StepTransformer, Field: "the render"}
	for i, object := range r.Objects {
		document, _ := jsondoc.Document([]byte(show.JSON(object.Object))) // it was decoded from JSON
		order = append(order, stages.ObjectID(len(r.known)+i))
		step.Effects = append(step.Effects, stages.Effect{Object: order[i], Created: document})
	}
	r.steps, r.known = append(r.steps, step), nil
	r.index()
	return order
}

func optional[T any](value T, err error) (T, error) {
	if errors.Is(err, stages.ErrEmptySlot) {
		err = nil
	}
	return value, err
}

func (r *Run) index() {
	for step := range r.steps {
		for i := range r.steps[step].Effects {
			effect := &r.steps[step].Effects[i]
			if effect.Created != nil {
				r.known = append(r.known, &Object{run: r, id: effect.Object})
			}
			object := r.known[effect.Object]
			object.events = append(object.events, event{step: step, Effect: effect})
		}
	}
}

// Rendered returns the history of each of the run's objects, in the order of Objects.
func (r *Run) Rendered() []*Object { return r.final }

// Steps returns all that the run did, in order. Other methods name a step by its index here.
func (r *Run) Steps() []stages.Step { return r.steps }

// Step returns one of [Run.Steps].
func (r *Run) Step(index int) *stages.Step { return &r.steps[index] }

// AllObjects returns every object that the run ever held, deleted ones too, indexed by [stages.ObjectID].
func (r *Run) AllObjects() []*Object { return r.known }

// Tree lists the files of the run's source.
func (r *Run) Tree() *filetree.Tree { return &r.tree }

// Err returns the first failure to read a file that an explanation needed.
func (r *Run) Err() error { return r.fault }

// Complete reports whether the run rendered to the end.
func (r *Run) Complete() bool { return r.Objects != nil }

// Absolute names the source in a position that the run recorded.
func (r *Run) Absolute(at stages.Position) stages.Position {
	if at.File == "" {
		at.Source = r.Label() // a field of its own spec
	}
	at.Source = cmp.Or(at.Source, r.Source)
	return at
}

// DescribeStep names a step as its author would know it.
func DescribeStep(step *stages.Step) string {
	if isCarried(step) {
		return stages.Where(step.At, carriedName(step))
	}
	if step.Field != "" {
		return stages.Where(step.At, step.Field)
	}
	return unnamed(step.Kind)
}

// unnamed describes the steps that no setting asks for.
func unnamed(kind stages.StepKind) string {
	return cmp.Or(map[stages.StepKind]string{
		stages.StepCluster:       "the cluster",
		stages.StepTemplate:      "the chart",
		stages.StepChartCRDs:     "the chart",
		stages.StepHash:          "the generator's hash suffix",
		stages.StepNameReference: "kustomize's update of name references",
		stages.StepLocalConfig:   "the config.kubernetes.io/local-config annotation",
		stages.StepOwnerLabels:   "Flux's owner labels",
		stages.StepDecoding:      "Flux's reading of the build",
		stages.StepEncoding:      "the conversion to JSON",
	}[kind], string(kind))
}

// SourceOf returns the source of a file that the run's error names: the run's
// own, or that of the parent which wrote its Kustomization.
func (r *Run) SourceOf(file string) string {
	for run := r; run != nil; run = run.Parent {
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
// Kind/namespace/name or Kind/name, by the name that the object ends with or began with.
func (r *Run) Find(query string) []*Object {
	kind, rest, _ := strings.Cut(query, "/")
	named := func(i Identity) bool {
		return strings.EqualFold(kind, i.ID.Kind) && (rest == i.ID.Name || rest == cmp.Or(i.ID.Namespace, r.ReleaseNamespace())+"/"+i.ID.Name)
	}
	for _, is := range []func(*Object) bool{
		func(o *Object) bool { return named(o.Identity()) },
		func(o *Object) bool { return slices.ContainsFunc(o.Timeline(), named) },
	} {
		if found := slices.DeleteFunc(slices.Clone(r.known), func(o *Object) bool { return !is(o) }); len(found) > 0 {
			return found
		}
	}
	return nil
}
