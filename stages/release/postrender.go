package release

import (
	"context"
	"slices"

	"github.com/fluxcd/cli-utils/pkg/object"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

// otherPostRender labels a revision that lacks some of the run's post-render edits.
const otherPostRender = "other"

// checkPostRender labels another client's revision with whether it has the run's post-render edits, so that no
// later run checks again.
func (r *reconciliation) checkPostRender(ctx context.Context) error {
	last := r.store.last()
	postRender := r.desired.postRender
	if reflected, err := r.hasEdits(ctx, last); err != nil {
		return err
	} else if !reflected {
		postRender = otherPostRender
	}
	known := last.metadata()
	known.postRender = postRender
	last.setMetadata(known)
	return r.store.write(last)
}

// hasEdits reports whether a revision has all that post-renderers, commonMetadata and plug-ins did in
// this run. It compares only the fields that they set, since the rest may hold random values.
func (r *reconciliation) hasEdits(ctx context.Context, stored *revision) (bool, error) {
	edits, err := r.readEdits(ctx)
	if err != nil {
		return false, err
	}
	recorded, err := stages.ReadChartObjects(ctx, r.job.Payloads)
	if err != nil {
		return false, err
	}
	kept, err := documentsOf(stored)
	if err != nil {
		return false, err
	}
	for i, object := range recorded {
		id := idOf(object.Unstructured, stored.Namespace)
		fields := edits.fields[edits.order[i]]
		wanted, err := kubeobj.DocumentOf(object.Unstructured)
		if err != nil {
			return false, err
		}
		if !object.CRD && slices.ContainsFunc(fields, func(field string) bool { return !fieldMatches(field, wanted, kept[id]) }) {
			return false, nil
		}
		delete(kept, id)
	}
	return !edits.deletes || len(kept) == 0, nil
}

// fieldMatches compares one field. The field "" stands for the whole object, which only has to exist.
func fieldMatches(field string, wanted, kept map[string]any) bool {
	want, _ := jsondoc.ValueAt(wanted, field)
	got, _ := jsondoc.ValueAt(kept, field)
	equal := field == "" || jsondoc.Equal(want, got)
	return kept != nil && equal
}

// edits is what a run did to the output of the templates.
type edits struct {
	order   []stages.ObjectID
	fields  map[stages.ObjectID][]string
	deletes bool
}

func (r *reconciliation) readEdits(ctx context.Context) (edits, error) {
	found := edits{fields: map[stages.ObjectID][]string{}}
	for _, stage := range slices.Concat([]stages.Name{stages.Patch, stages.PostBuild}, r.desired.Spec.Plugins.Names()) {
		trace, err := stages.TraceSlot(stage).Get(ctx, r.job.Payloads)
		if err != nil {
			return found, err
		}
		found.order = trace.Order
		for _, step := range trace.Steps {
			if slices.Contains([]stages.StepKind{stages.StepPatch, stages.StepImages, stages.StepCommonMetadata, stages.StepPlugin}, step.Kind) {
				found.add(step.Effects)
			}
		}
	}
	return found, nil
}

func (e *edits) add(effects []stages.Effect) {
	for _, effect := range effects {
		e.deletes = e.deletes || effect.Deleted
		if effect.Created != nil {
			e.fields[effect.Object] = append(e.fields[effect.Object], "")
		}
		for _, change := range effect.Changes {
			e.fields[effect.Object] = append(e.fields[effect.Object], change.Field)
		}
	}
}

// documentsOf returns a revision's objects and hooks.
func documentsOf(stored *revision) (map[object.ObjMetadata]map[string]any, error) {
	objects, err := readObjects(stored.text())
	documents := map[object.ObjMetadata]map[string]any{}
	for _, object := range objects {
		documents[idOf(object, stored.Namespace)], err = kubeobj.DocumentOf(object)
		if err != nil {
			break
		}
	}
	return documents, err
}

// text returns the manifest with the hooks.
func (r *revision) text() string {
	text := r.Manifest
	for _, hook := range r.Hooks {
		text += "\n---\n" + hook.Manifest
	}
	return text
}
