package reconciler

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/engine"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
	"github.com/sluice-gitops/sluice/store"
)

// AddSpecSource records in the plan of the run after previous what gave the object its spec. Until that spec
// has been applied, an edit in the cluster is also among the plan's requests.
func (o Origins) AddSpecSource(ctx context.Context, plan *engine.Plan, self controller.Applier, previous *controller.Run) error {
	previous, err := o.beforeRollback(ctx, self, previous)
	if err != nil {
		return err
	}
	source, _, err := controller.Payload(ctx, previous, stages.SpecSourceSlot)
	sameSpec := previous.Owner.UID == self.Object.GetUID() && previous.Owner.Generation == self.Object.GetGeneration()
	stillHolds := sameSpec && !previous.IsRollback()
	if err == nil && !stillHolds {
		source, err = o.findSpecSource(ctx, plan.Inputs, self, previous)
	}
	isKnown := source.Revision != "" || len(source.Edited) > 0
	if err != nil || !isKnown {
		return err
	}
	if len(source.Edited) > 0 && *self.ObservedGeneration != self.Object.GetGeneration() {
		plan.Requests = append(plan.Requests, store.Request{Action: api.EditSpecAction, Subject: strings.Join(source.Edited, ", "), Manager: source.Editor})
	}
	return stages.SpecSourceSlot.Put(ctx, plan.Inputs, source)
}

// beforeRollback returns the newest run that had the object's own spec, since a rollback has that of an earlier run.
func (o Origins) beforeRollback(ctx context.Context, self controller.Applier, newest *controller.Run) (*controller.Run, error) {
	if !newest.IsRollback() {
		return newest, nil
	}
	found, err := o.env.NewestRunWhere(ctx, self.Key, func(run *controller.Run) (bool, error) { return !run.IsRollback(), nil })
	if found == nil {
		return newest, err
	}
	found.Owner, _, err = controller.Payload(ctx, found, stages.OwnerSlot)
	return found, err
}

func (o Origins) findSpecSource(ctx context.Context, inputs *stages.Payloads, self controller.Applier, previous *controller.Run) (source stages.SpecSource, err error) {
	var rendered client.Object
	if parent, found := kubeobj.ParentOf(self.Object); found {
		children, childrenErr := o.childrenOf(ctx, parent)
		render, renderErr := LastRender(ctx, o.env, controller.Ref{Kind: kustomizev1.KustomizationKind, ObjectKey: parent})
		fetched, _, fetchedErr := controller.Payload(ctx, o.env.RunOf(render), stages.SourceSlot)
		if err := errors.Join(childrenErr, renderErr, fetchedErr); err != nil {
			return source, err
		}
		rendered = children[self.Ref].object
		if rendered != nil && fetched.Artifact != nil && fetched.Artifact.Commits != "" {
			source.Revision = fetched.Artifact.Revision
			source.Commits = fetched.Artifact.Commits
		}
	}
	before, found, err := controller.Payload(ctx, previous, stages.SpecSlot)
	if err != nil || !found || previous.Owner.UID != self.Object.GetUID() {
		return source, err
	}
	now, err := stages.SpecSlot.Get(ctx, inputs)
	if err != nil {
		return source, err
	}
	changes := unrendered(jsondoc.Diff(recordedSpec(before), recordedSpec(now)), rendered)
	if len(changes) == 0 {
		return source, nil
	}
	live := controller.NewApplier(self.Ref.Kind) // the cache keeps no managedFields
	if err := o.env.Live.Get(ctx, self.Ref.ObjectKey, live); err != nil {
		return source, err
	}
	source.Edited, source.Editor = editsIn(changes, live)
	return source, nil
}

// recordedSpec returns a run's spec as a document that holds only that.
func recordedSpec(spec stages.Spec) map[string]any {
	if spec.Release != nil {
		return documentOf(&api.HelmRelease{Spec: api.HelmReleaseSpec{HelmReleaseSpec: spec.Release.Spec}})
	}
	spec.Kustomization.StrictPatches = false // a flag of serve sets it too
	spec.Kustomization.Suspend = false
	return documentOf(&api.Kustomization{Spec: spec.Kustomization})
}

func documentOf(object client.Object) map[string]any {
	encoded, _ := json.Marshal(object) // API types always encode
	document, _ := jsondoc.Document(encoded)
	return document
}

// unrendered returns the changes of a spec that the parent's render does not have. Rendered is nil if there is no such render.
func unrendered(changes []jsondoc.Change, rendered client.Object) []jsondoc.Change {
	if rendered == nil {
		return changes
	}
	document := documentOf(rendered)
	return slices.DeleteFunc(changes, func(change jsondoc.Change) bool {
		value, has := jsondoc.ValueAt(document, change.Field)
		if change.Op == jsondoc.Remove {
			return !has || !jsondoc.Equal(value, change.From)
		}
		return has && jsondoc.Equal(value, change.To)
	})
}

// editsIn returns the fields of a spec that anyone but its parent has changed, and one such field manager. A removal leaves no manager.
func editsIn(changes []jsondoc.Change, live client.Object) (fields []string, editor string) {
	for _, change := range changes {
		managers := kubeobj.ManagersOf(live, change.Field)
		isDefault := len(managers) == 0 && change.Op != jsondoc.Remove
		if isDefault || slices.Contains(managers, kubeobj.ApplyManager) {
			continue
		}
		if len(managers) > 0 {
			editor = managers[0]
		}
		keys := jsondoc.SplitPointer(change.Field)
		if name := strings.Join(keys[:min(len(keys), 2)], "."); !slices.Contains(fields, name) {
			fields = append(fields, name)
		}
	}
	return fields, editor
}
