package provenance

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"

	"github.com/sluice-gitops/sluice/internal/provenance/internal/show"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/phrase"
	"github.com/sluice-gitops/sluice/stages/kit/redact"
)

// Load reads the record from a run's payloads, as far as the run got. The
// context must outlast the run's use, since files are read when needed.
func (r *Run) Load(ctx context.Context, payloads *stages.Payloads) error {
	var errs [7]error
	var decryption stages.Decryption
	r.Spec, errs[0] = optional(stages.ReadSpec(ctx, payloads))
	r.variables, errs[1] = optional(stages.VariablesSlot.Get(ctx, payloads))
	r.tree, errs[2] = optional(stages.ReadTree(ctx, payloads))
	r.Objects, errs[3] = optional(stages.ObjectsSlot.Get(ctx, payloads))
	decryption, errs[4] = optional(stages.DecryptionSlot.Get(ctx, payloads))
	r.answers, errs[5] = optional(stages.AnswersSlot.Get(ctx, payloads))
	r.earlierNameSecrets, errs[6] = optional(stages.NameSecretsSlot.Get(ctx, payloads))
	if err := errors.Join(errs[:]...); err != nil {
		return err
	}
	if r.Spec.Release != nil {
		r.Kind = helmv2.HelmReleaseKind
		r.addChartNotes()
	}
	if r.Spec.Release != nil && r.Spec.Preview {
		var err error
		r.valuesTexts, err = optional(stages.ValuesSlot.Get(ctx, payloads))
		if err != nil {
			return err
		}
	}
	r.treeDigest = stages.TreeSlot.Digest(payloads)
	r.inheritSecrecy()
	r.decrypted = slices.Concat(decryption.Values, r.Spec.Origins[""].Secrets)
	r.decryptedMask = redact.New().WithDecrypted(r.decrypted)
	r.files = map[string]*sourceFile{}
	r.read = func(file string) ([]byte, error) {
		content, err := r.tree.Read(ctx, payloads.Content, file)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			r.readErr = cmp.Or(r.readErr, fmt.Errorf("reading %s: %w", file, err))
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
		r.steps = append(r.steps, trace.Steps...)
		r.Notes = append(r.Notes, trace.Findings...)
		order = trace.Order
		r.chart = cmp.Or(r.chart, trace.Chart)
		r.values = append(r.values, trace.Values...)
	}
	live, err := optional(stages.TraceSlot(stages.LivePlan).Get(ctx, payloads))
	if err != nil {
		return err
	}
	r.numberAfterPlugins(live.Steps)
	if len(live.Steps) > 0 { // they take the place of the steps that were deferred
		r.steps = slices.DeleteFunc(r.steps, func(step stages.Step) bool { return step.Patch != nil && step.Patch.Live })
	}
	r.steps = append(r.steps, live.Steps...)
	r.Notes = append(r.Notes, live.Findings...)
	r.index()
	if len(order) != len(r.Objects) {
		r.Objects = nil // a plug-in stored its trace and failed to store its objects, so the render is incomplete
	}
	for i, object := range r.Objects {
		r.rendered = append(r.rendered, r.allObjects[order[i]])
		r.rendered[i].Final = object
	}
	return nil
}

// optional treats an empty slot as the zero value.
func optional[T any](value T, err error) (T, error) {
	if errors.Is(err, stages.ErrEmptySlot) {
		err = nil
	}
	return value, err
}

// index builds the history of each object from the effects of the steps.
func (r *Run) index() {
	for step := range r.steps {
		for i := range r.steps[step].Effects {
			effect := &r.steps[step].Effects[i]
			if effect.Created != nil {
				r.allObjects = append(r.allObjects, &Object{run: r, id: effect.Object})
			}
			object := r.allObjects[effect.Object]
			object.events = append(object.events, event{step: step, Effect: effect})
		}
	}
}

// addChartNotes adds notes about the lookups and the volatile functions that the chart used.
func (r *Run) addChartNotes() {
	at := r.Spec.Origins[""].At
	if functions := r.answers.VolatileFunctions(); len(functions) > 0 {
		r.Notes = append(r.Notes, stages.Finding{
			Code: stages.ChartVolatile, Severity: stages.Note, At: at,
			Message: "the chart of " + r.Name + " calls " + show.List(functions) + ", so some of its values are new at each upgrade; they cause none",
		})
	}
	if r.Spec.Preview && len(r.answers.Lookups) > 0 {
		r.Notes = append(r.Notes, stages.Finding{
			Code: stages.LookupUnanswered, Severity: stages.Note, At: at,
			Message: "the chart of " + r.Name + " makes " + phrase.Count(len(r.answers.Lookups), "lookup", "lookups") + " in the cluster, and here each finds nothing",
		})
	}
}

// numberAfterPlugins makes room for the objects that plug-ins have made, since
// the live stages number theirs from where postbuild stopped.
func (r *Run) numberAfterPlugins(live []stages.Step) {
	var made stages.ObjectID
	for _, step := range r.steps {
		for _, effect := range step.Effects {
			if step.Kind == stages.StepPlugin && effect.Created != nil {
				made++
			}
		}
	}
	for i := range live {
		step := &live[i]
		if step.Sees > 0 {
			step.Sees += made
		}
		for j := range step.Effects {
			step.Effects[j].Object += made
		}
		for j := 0; step.Patch != nil && j < len(step.Patch.Matched); j++ {
			step.Patch.Matched[j] += made
		}
	}
}
