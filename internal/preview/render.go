package preview

import (
	"context"
	"errors"

	"github.com/sluice-gitops/sluice/engine"
	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
	"github.com/sluice-gitops/sluice/store"
)

// render takes one node through its stages.
func (w *walk) render(ctx context.Context, n *node) (*result, error) {
	outcome := &result{inputs: n.inputs, run: n.newRun(), renders: 1}
	plan, err := w.plan(ctx, n)
	unavailable, isFailure := errors.AsType[*stages.Failure](err)
	switch {
	case isFailure && unavailable.Reason == stages.OfflineReason:
		outcome.skip(n, n.sourcePointer(), "the chart of %s is incomplete: %s", n.label(), unavailable)
		return outcome, nil
	case isFailure:
		outcome.run.Error = n.errorAt(n.sourcePointer(), unavailable)
		return outcome, nil
	case err != nil:
		return nil, err
	}
	last, err := w.previewer.run(ctx, plan)
	if err != nil {
		return nil, err
	}
	outcome.run.ID = last.Run
	payloads := w.previewer.engine.Payloads(last)
	w.previewer.swapAnswers(n.key, stages.AnswersSlot.Digest(payloads))
	templated := last.Stage == string(stages.Lookup) || last.Stage == string(stages.Build)
	switch {
	case last.Reason == stages.OfflineReason:
		outcome.skip(n, "/spec/path", "%s has a remote base or file: %s", n.name(), last.Message)
		return outcome, nil
	case last.Outcome != store.Succeeded && n.lacksValues && templated:
		outcome.skip(n, "", "%s does not render without the values that are left out: %s", n.label(), last.Message)
		return outcome, nil
	case last.Outcome != store.Succeeded:
		outcome.run.Error = last.Message
	}
	return outcome, outcome.run.Load(ctx, payloads)
}

func (r *result) skip(n *node, pointer, format string, args ...any) {
	r.run.Skipped = true
	r.run.Notes = []stages.Finding{n.newNote(stages.RunSkipped, pointer, format, args...)}
}

// newRun returns what is known of n before it has rendered.
func (n *node) newRun() *provenance.Run {
	run := &provenance.Run{Name: n.name(), Source: n.inputs.source.name, Spec: n.inputs.spec}
	if n.isRelease() {
		run.Kind = n.key.Kind
	}
	return run
}

// plan fetches the source of n, and gathers its run's inputs.
func (w *walk) plan(ctx context.Context, n *node) (engine.Plan, error) {
	spec := n.inputs.spec
	work := stages.Work{Render: true, Chart: n.isRelease(), Decrypt: w.Decrypt && spec.Kustomization.Decryption != nil, Plugins: spec.Plugins.Names()}
	plan := engine.Plan{Object: n.key, Route: stages.Route(work), Inputs: w.previewer.engine.NewPayloads()}
	artifact, err := w.fetchFor(ctx, n)
	if err != nil {
		return plan, err
	}
	if n.isRelease() {
		if n.inputs.chart == nil && n.inputs.source.fetched.OCI != nil {
			spec.Release = new(*spec.Release)
			spec.Release.ArtifactRevision = artifact.Revision
		}
		if earlier := w.previewer.swapAnswers(n.key, ""); earlier != "" {
			stages.EarlierAnswersSlot.Refer(plan.Inputs, earlier)
		}
		err = stages.ValuesSlot.Put(ctx, plan.Inputs, n.inputs.values)
	}
	return plan, errors.Join(err,
		stages.SourceSlot.Put(ctx, plan.Inputs, sourcespec.Source{Artifact: &artifact}),
		stages.SpecSlot.Put(ctx, plan.Inputs, spec),
		stages.OriginsSlot.Put(ctx, plan.Inputs, spec.Origins),
		stages.VariablesSlot.Put(ctx, plan.Inputs, n.inputs.variables),
	)
}

func (w *walk) fetchFor(ctx context.Context, n *node) (filetree.Artifact, error) {
	if n.inputs.chart != nil {
		return w.fetchChart(ctx, n.inputs.source, *n.inputs.chart)
	}
	return w.fetch(ctx, n.inputs.source)
}
