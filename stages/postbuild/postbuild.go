// Package postbuild is the stage that does what Flux does after kustomize. Start at [Stage], or at
// [Release] for a HelmRelease.
package postbuild

import (
	"context"
	"errors"
	"fmt"

	"github.com/fluxcd/pkg/apis/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	k8sjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/internal/encrypted"
	"github.com/sluice-gitops/sluice/stages/internal/kustomize"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
	"github.com/sluice-gitops/sluice/stages/kit/phrase"
)

// Stage decrypts, substitutes variables, adds owner labels and commonMetadata, and passes patches to
// child Kustomizations and HelmReleases. It also enforces strictPatches, since all patches have run by
// now.
type Stage struct{ Decrypt stages.Decrypter }

// Run implements [stages.Stage].
func (s Stage) Run(ctx context.Context, job *stages.Job) (stages.Result, error) {
	ed, err := load(ctx, job)
	if err != nil {
		return stages.Result{}, err
	}
	ed.open, err = s.Decrypt.For(ctx, job.Payloads)
	if err != nil {
		return stages.Result{}, err
	}
	return ed.save(ctx, job, ed.finish())
}

// save stores the trace, and the objects unless there was a failure.
func (ed *editor) save(ctx context.Context, job *stages.Job, failure error) (stages.Result, error) {
	objects := kubeobj.Objects{}
	ed.trace.NextID = ed.nextID
	for _, o := range ed.objects {
		objects = append(objects, o.Unstructured)
		ed.trace.Order = append(ed.trace.Order, o.id)
	}
	if err := stages.TraceSlot(stages.PostBuild).Put(ctx, job.Payloads, ed.trace); err != nil {
		return stages.Result{}, err
	}
	if failure != nil {
		secrets, err := stages.ReadSecrets(ctx, job.Payloads)
		if err != nil {
			return stages.Result{}, err
		}
		return stages.Result{}, stages.Fail(meta.BuildFailedReason, errors.New(maskedMessage(failure, secrets)))
	}
	if len(ed.liveTexts) > 0 {
		if err := stages.LiveTextsSlot.Put(ctx, job.Payloads, ed.liveTexts); err != nil {
			return stages.Result{}, err
		}
	}
	// Store the objects before enforcing strictPatches, so that child runs can still be rendered to
	// explain the failure.
	err := stages.ObjectsSlot.Put(ctx, job.Payloads, objects)
	if err == nil && ed.spec.Kustomization.StrictPatches {
		err = refuseUnmatched(ctx, job.Payloads)
	}
	return stages.Result{Summary: phrase.Count(len(objects), "object", "objects")}, err
}

// editor holds one job's objects and trace while the stage edits them.
type editor struct {
	namespace, name string
	spec            stages.Spec
	variables       stages.Variables
	// open is nil in a run that does not decrypt.
	open stages.Opener

	objects   []*object
	nextID    stages.ObjectID
	trace     stages.Trace
	liveTexts map[int]string
}

type object struct {
	*unstructured.Unstructured
	id   stages.ObjectID
	file string
	part kustomize.Part
	// seen is the object as last recorded.
	seen map[string]any
}

func load(ctx context.Context, job *stages.Job) (*editor, error) {
	spec, specErr := stages.ReadSpec(ctx, job.Payloads)
	output, outputErr := kustomize.OutputSlot.Get(ctx, job.Payloads)
	variables, variablesErr := stages.VariablesSlot.Get(ctx, job.Payloads)
	if errors.Is(variablesErr, stages.ErrEmptySlot) && spec.Kustomization.PostBuild == nil {
		variablesErr = nil
	}
	if err := errors.Join(specErr, outputErr, variablesErr); err != nil {
		return nil, err
	}
	ed := &editor{namespace: job.Namespace, name: spec.Kustomization.OwnerName(job.Name), spec: spec, variables: variables, nextID: output.NextID}
	for _, document := range output.Documents {
		o := &object{Unstructured: &unstructured.Unstructured{}, id: document.ID, file: document.File, part: document.Part}
		var err error
		o.seen, err = jsondoc.Document(document.JSON)
		if err != nil {
			return nil, err
		}
		if err := k8sjson.Unmarshal(document.JSON, &o.Object); err != nil {
			return nil, err
		}
		ed.objects = append(ed.objects, o)
	}
	return ed, nil
}

func (ed *editor) finish() error {
	if err := ed.decrypt(); err != nil {
		return err
	}
	ed.noteEncrypted()
	if ed.spec.Plain {
		return nil
	}
	for _, phase := range []func() error{ed.substitute, ed.decode, ed.addOwnerLabels, ed.addCommonMetadata, ed.inheritPatches, ed.passPatchesToCharts, ed.bindLivePatches} {
		if err := phase(); err != nil {
			return err
		}
	}
	return nil
}

// newStep returns a step for the spec's field at pointer. The pointer is empty if no field asks for the step.
func (ed *editor) newStep(kind stages.StepKind, pointer string) stages.Step {
	step := stages.Step{Stage: stages.PostBuild, Kind: kind, At: ed.spec.Origins[""].At}
	if pointer != "" {
		step.Field = jsondoc.FieldName(pointer)
		step.At = ed.spec.Origin(pointer).At
	}
	return step
}

// edit runs change on each object as one step, and records what it did.
func (ed *editor) edit(step stages.Step, change func(*object) error) error {
	defer func() { ed.trace.Steps = append(ed.trace.Steps, step) }()
	for _, o := range ed.objects {
		name := kubeobj.NameOf(o.Unstructured)
		err := change(o)
		var now map[string]any
		if err == nil {
			now, err = kubeobj.DocumentOf(o.Unstructured)
		}
		if err != nil {
			step.Failed = true
			return fmt.Errorf("%s: %s: %w", o.file, name, err)
		}
		if changes := jsondoc.Diff(o.seen, now); len(changes) > 0 {
			step.Effects = append(step.Effects, stages.Effect{Object: o.id, Changes: changes})
			o.seen = now
		}
	}
	return nil
}

func (ed *editor) note(code stages.Code, at stages.Position, format string, args ...any) {
	ed.trace.Findings = append(ed.trace.Findings, stages.Finding{Code: code, Severity: stages.Note, At: at, Message: fmt.Sprintf(format, args...)})
}

func (ed *editor) decrypt() error {
	if ed.open == nil {
		return nil
	}
	return ed.edit(ed.newStep(stages.StepDecryption, "/spec/decryption"), func(o *object) error { return encrypted.OpenObject(o.Unstructured, ed.open) })
}

func (ed *editor) noteEncrypted() {
	for _, o := range ed.objects {
		if _, sealed, _ := unstructured.NestedFieldNoCopy(o.Object, "sops", "mac"); sealed && ed.spec.Preview {
			ed.note(stages.SOPSEncrypted, stages.At(o.file, 0), "%s is encrypted with SOPS, and is shown as it is", kubeobj.NameOf(o.Unstructured))
		}
	}
}
