package preview

import (
	"context"
	"errors"
	"path"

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
	artifact, err := w.fetchFor(ctx, n)
	unavailable, isFailure := errors.AsType[*stages.Failure](err)
	switch {
	case isFailure && unavailable.Reason == stages.OfflineReason:
		outcome.skip(n.skipNote(n.sourcePointer(), "leave out --offline", "the chart of %s is incomplete: %s", n.label(), unavailable))
		return outcome, nil
	case isFailure:
		outcome.run.Error = n.errorAt(n.sourcePointer(), unavailable)
		return outcome, nil
	case err != nil:
		return nil, err
	}
	plan, err := w.plan(ctx, n, artifact)
	if err != nil {
		return nil, err
	}
	last, err := w.runOrReuse(ctx, plan, artifact.Tree)
	if err != nil {
		return nil, err
	}
	outcome.run.ID = last.Run
	payloads := w.previewer.engine.Payloads(last)
	w.previewer.swapAnswers(plan.Object, stages.AnswersSlot.Digest(payloads))
	templated := last.Stage == string(stages.Lookup) || last.Stage == string(stages.Build)
	switch {
	case last.Reason == stages.OfflineReason:
		const remedy = "leave out --offline, or name a file or a folder with --remote URL=PATH"
		outcome.skip(n.skipNote("/spec/path", remedy, "%s has a remote base or file: %s", n.name(), last.Message))
		return outcome, nil
	case last.Outcome != store.Succeeded && n.lacksValues && templated:
		const remedy = "decrypt the values with --age-key-file, or add them to the tree"
		outcome.skip(n.skipNote("", remedy, "%s does not render without the values that are left out: %s", n.label(), last.Message))
		return outcome, nil
	}
	err = outcome.run.Load(ctx, payloads)
	if last.Outcome != store.Succeeded {
		outcome.run.Error = last.Message + w.hintAtRoot(n, outcome.run.Tree())
	}
	return outcome, err
}

func (r *result) skip(note stages.Finding) {
	r.run.Skipped = true
	r.run.Notes = []stages.Finding{note}
}

// hintAtRoot returns what to add to the error of a Kustomization whose path exists only below a folder of the checkout.
func (w *walk) hintAtRoot(n *node, tree *filetree.Tree) string {
	if !n.isKustomization() || n.inputs.source.name != Checkout || tree.HasFolder(n.path()) {
		return ""
	}
	for dir := path.Clean(w.Path); dir != "."; dir = path.Dir(dir) {
		if tree.HasFolder(path.Join(dir, n.path())) {
			return "; there is " + path.Join(dir, n.path()) + ", so if the source holds only that folder, pass --root " + dir
		}
	}
	return ""
}

// newRun returns what is known of n before it has rendered.
func (n *node) newRun() *provenance.Run {
	run := &provenance.Run{Name: n.name(), Source: n.inputs.source.name, Spec: n.inputs.spec}
	if n.isRelease() || n.isResourceSet() {
		run.Kind = n.key.Kind
	}
	return run
}

// plan gathers the inputs of the node's run.
func (w *walk) plan(ctx context.Context, n *node, artifact filetree.Artifact) (plan engine.Plan, err error) {
	spec := n.inputs.spec
	work := stages.Work{Render: true, Chart: n.isRelease(), Decrypt: w.Decrypt && spec.Kustomization.Decryption != nil, Plugins: spec.Plugins.Names()}
	plan = engine.Plan{Object: n.key, Route: stages.Route(work), Inputs: w.previewer.engine.NewPayloads()}
	if w.Name != "" {
		plan.Object.Cluster = w.Name + "/" + n.key.Cluster
	}
	switch {
	case n.isResourceSet():
		plan.Route = []stages.Name{stages.Build}
	case n.isRelease():
		if n.inputs.chart == nil && n.inputs.source.fetched.OCI != nil {
			spec.Release = new(*spec.Release)
			spec.Release.ArtifactRevision = artifact.Revision
		}
		if earlier := w.previewer.swapAnswers(plan.Object, ""); earlier != "" {
			stages.EarlierAnswersSlot.Refer(plan.Inputs, earlier)
		}
		err = stages.ValuesSlot.Put(ctx, plan.Inputs, n.inputs.values)
	case len(w.Bases) > 0:
		err = w.putBases(ctx, plan.Inputs)
	}
	return plan, errors.Join(err,
		stages.SourceSlot.Put(ctx, plan.Inputs, sourcespec.Source{Artifact: &artifact}),
		stages.SpecSlot.Put(ctx, plan.Inputs, spec),
		stages.OriginsSlot.Put(ctx, plan.Inputs, spec.Origins),
		stages.VariablesSlot.Put(ctx, plan.Inputs, n.inputs.variables),
	)
}

// fetchFor returns the files of n, or a [stages.Failure] if they cannot be fetched. A ResourceSet has none.
func (w *walk) fetchFor(ctx context.Context, n *node) (filetree.Artifact, error) {
	switch {
	case n.isResourceSet():
		return filetree.Artifact{}, nil
	case n.inputs.chart != nil:
		return w.fetchChart(ctx, n.inputs.source, *n.inputs.chart)
	}
	return w.fetch(ctx, n.inputs.source)
}
