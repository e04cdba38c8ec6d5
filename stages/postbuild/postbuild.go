// Package postbuild is the stage that does what Flux does after kustomize.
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

// Stage decrypts, substitutes variables, adds owner labels and commonMetadata, and
// hands patches on to child Kustomizations and HelmReleases. It also enforces strictPatches,
// since only now have all patches run.
type Stage struct{ Decrypt stages.Decrypter }

// Run implements [stages.Stage].
func (s Stage) Run(ctx context.Context, job *stages.Job) (stages.Result, error) {
	p, err := load(ctx, job)
	if err != nil {
		return stages.Result{}, err
	}
	if p.open, err = s.Decrypt.For(ctx, job.Payloads); err != nil {
		return stages.Result{}, err
	}
	return p.conclude(ctx, job, p.finish())
}

// conclude stores the trace, and the objects unless there was a failure.
func (p *pass) conclude(ctx context.Context, job *stages.Job, failure error) (stages.Result, error) {
	objects := kubeobj.Objects{}
	p.trace.NextID = p.nextID
	for _, o := range p.objects {
		objects, p.trace.Order = append(objects, o.Unstructured), append(p.trace.Order, o.id)
	}
	if err := stages.TraceSlot(stages.PostBuild).Put(ctx, job.Payloads, p.trace); err != nil {
		return stages.Result{}, err
	}
	if failure != nil {
		secrets, err := stages.ReadSecrets(ctx, job.Payloads)
		if err != nil {
			return stages.Result{}, err
		}
		return stages.Result{}, stages.Fail(meta.BuildFailedReason, errors.New(secrets.Redact(failure.Error())))
	}
	if len(p.liveTexts) > 0 {
		if err := stages.LiveTextsSlot.Put(ctx, job.Payloads, p.liveTexts); err != nil {
			return stages.Result{}, err
		}
	}
	// Strictness comes last, so that the runs below can still be asked for the cause.
	err := stages.ObjectsSlot.Put(ctx, job.Payloads, objects)
	if err == nil && p.spec.Kustomization.StrictPatches {
		err = refuseUnmatched(ctx, job.Payloads)
	}
	return stages.Result{Summary: phrase.Count(len(objects), "object", "objects")}, err
}

// pass is one job's way through the stage.
type pass struct {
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

func load(ctx context.Context, job *stages.Job) (*pass, error) {
	spec, specErr := stages.ReadSpec(ctx, job.Payloads)
	output, outputErr := kustomize.OutputSlot.Get(ctx, job.Payloads)
	variables, variablesErr := stages.VariablesSlot.Get(ctx, job.Payloads)
	if errors.Is(variablesErr, stages.ErrEmptySlot) && spec.Kustomization.PostBuild == nil {
		variablesErr = nil
	}
	if err := errors.Join(specErr, outputErr, variablesErr); err != nil {
		return nil, err
	}
	p := &pass{namespace: job.Namespace, name: spec.Kustomization.OwnerName(job.Name), spec: spec, variables: variables, nextID: output.NextID}
	for _, document := range output.Documents {
		o := &object{Unstructured: &unstructured.Unstructured{}, id: document.ID, file: document.File, part: document.Part}
		var err error
		if o.seen, err = jsondoc.Document(document.JSON); err != nil {
			return nil, err
		}
		if err := k8sjson.Unmarshal(document.JSON, &o.Object); err != nil {
			return nil, err
		}
		p.objects = append(p.objects, o)
	}
	return p, nil
}

func (p *pass) finish() error {
	if err := p.decrypt(); err != nil {
		return err
	}
	p.noteEncrypted()
	if p.spec.Plain {
		return nil
	}
	for _, phase := range []func() error{p.substitute, p.decode, p.addOwnerLabels, p.addCommonMetadata, p.handDown, p.carryIntoCharts, p.bindLivePatches} {
		if err := phase(); err != nil {
			return err
		}
	}
	return nil
}

// newStep returns a step that the spec's field at pointer asks for, if any.
func (p *pass) newStep(kind stages.StepKind, pointer string) stages.Step {
	step := stages.Step{Stage: stages.PostBuild, Kind: kind, At: p.spec.Origins[""].At}
	if pointer != "" {
		step.Field, step.At = jsondoc.FieldName(pointer), p.spec.Origin(pointer).At
	}
	return step
}

// edit runs change on each object as one step, and records what it did.
func (p *pass) edit(step stages.Step, change func(*object) error) error {
	defer func() { p.trace.Steps = append(p.trace.Steps, step) }()
	for _, o := range p.objects {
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
			step.Effects, o.seen = append(step.Effects, stages.Effect{Object: o.id, Changes: changes}), now
		}
	}
	return nil
}

func (p *pass) note(code stages.Code, at stages.Position, format string, args ...any) {
	p.trace.Findings = append(p.trace.Findings, stages.Finding{Code: code, Severity: stages.Note, At: at, Message: fmt.Sprintf(format, args...)})
}

func (p *pass) decrypt() error {
	if p.open == nil {
		return nil
	}
	return p.edit(p.newStep(stages.StepDecryption, "/spec/decryption"), func(o *object) error { return encrypted.OpenObject(o.Unstructured, p.open) })
}

func (p *pass) noteEncrypted() {
	for _, o := range p.objects {
		if _, sealed, _ := unstructured.NestedFieldNoCopy(o.Object, "sops", "mac"); sealed && p.spec.Preview {
			p.note(stages.SOPSEncrypted, stages.At(o.file, 0), "%s is encrypted with SOPS, and is shown as it is", kubeobj.NameOf(o.Unstructured))
		}
	}
}
