package history

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
	"github.com/sluice-gitops/sluice/store"
)

// laterRuns is how many of a child's later runs are searched for one that matches its parent's render.
const laterRuns = 8

// Family returns the run with the given id and then, parents first, the
// Kustomizations and HelmReleases below it as they were rendered at that time.
// The runs are usable while ctx lasts and the store is open.
func (h *History) Family(ctx context.Context, id string) ([]*provenance.Run, error) {
	top, err := h.rendered(ctx, id)
	if err != nil {
		return nil, err
	}
	records := map[*provenance.Run]*record{top.Run: top}
	// moments has, for each run, the newest sequence among it and its ancestors.
	moments := map[*provenance.Run]uint64{top.Run: top.last.Sequence}
	return provenance.WithDescendants(top.Run, func(parent *provenance.Run, object *provenance.Object) (*provenance.Run, error) {
		key := bus.Key{Cluster: top.last.Object.Cluster, Kind: object.Final.GetKind(), Namespace: object.Final.GetNamespace(), Name: object.Final.GetName()}
		child, err := h.childRun(ctx, records[parent], object, key, moments[parent])
		if err != nil {
			return nil, err
		}
		if child == nil {
			if kubeobj.IsHelmRelease(object.Final) {
				return nil, nil // helm-controller may manage the release
			}
			child = &record{Run: &provenance.Run{Skipped: true}}
		}
		child.Name = object.Name()[len(key.Kind)+1:]
		records[child.Run] = child
		moments[child.Run] = max(moments[parent], child.last.Sequence)
		return child.Run, nil
	})
}

// Render returns the run with the given id, without the runs below it.
func (h *History) Render(ctx context.Context, id string) (*provenance.Run, error) {
	top, err := h.rendered(ctx, id)
	if err != nil {
		return nil, err
	}
	return top.Run, nil
}

// NoRenderError means that the log lacks a render that was asked for.
type NoRenderError struct{ error }

func (h *History) rendered(ctx context.Context, id string) (*record, error) {
	found, err := h.log.Run(ctx, id)
	if err != nil {
		return nil, err
	}
	top, err := h.read(ctx, found.Last())
	if err != nil {
		return nil, err
	}
	if top.Objects == nil && len(top.Steps()) == 0 && top.last.Outcome != store.Failed {
		return nil, NoRenderError{fmt.Errorf("run %s of %s has rendered nothing", top.last.Run, top.last.Object)}
	}
	return top, nil
}

// childRun returns the child's run that belongs to its parent's run. That is the run nearest to the
// sequence moment with the spec that the parent rendered and, if the two share a source, with the
// same revision. If there is none, it returns the child's last run before moment, or nil.
func (h *History) childRun(ctx context.Context, parent *record, object *provenance.Object, key bus.Key, moment uint64) (*record, error) {
	matches := matcherFor(parent, object)
	if parent.Spec.Kustomization.KubeConfig != nil || key.Namespace == "" || matches == nil {
		return nil, nil // the child is not reconciled under this key
	}
	earlier, err := h.lastRendering(ctx, key, moment)
	if err != nil {
		return nil, err
	}
	if earlier != nil && matches(earlier) {
		return earlier, nil
	}
	for range laterRuns {
		start, err := h.event(ctx, starts(key), moment+1)
		if err != nil || start.Sequence == 0 {
			return earlier, err
		}
		later, err := h.rendering(ctx, start)
		if err != nil {
			return nil, err
		}
		if later != nil && matches(later) {
			return later, nil
		}
		moment = start.Sequence
	}
	return earlier, nil
}

// lastRendering returns the owner's newest run that started by moment and has rendered or failed, or nil.
func (h *History) lastRendering(ctx context.Context, owner bus.Key, moment uint64) (*record, error) {
	for start, err := range newestFirst([]stretch[store.Entry]{h.events(ctx, starts(owner), 1, moment+1)}, Query{}) {
		if err != nil {
			return nil, err
		}
		if run, err := h.rendering(ctx, start); run != nil || err != nil {
			return run, err
		}
	}
	return nil, nil
}

// matcherFor returns a test of whether a run has the spec that parent rendered for object, or nil if that spec is invalid.
func matcherFor(parent *record, object *provenance.Object) func(*record) bool {
	if kubeobj.IsHelmRelease(object.Final) {
		var declared api.HelmRelease
		if runtime.DefaultUnstructuredConverter.FromUnstructured(object.Final.Object, &declared) != nil {
			return nil
		}
		return func(child *record) bool {
			return child.Spec.Release != nil && sameRelease(child.Spec.Release.Spec, declared.Spec.HelmReleaseSpec)
		}
	}
	var declared api.Kustomization
	if runtime.DefaultUnstructuredConverter.FromUnstructured(object.Final.Object, &declared) != nil {
		return nil
	}
	return func(child *record) bool {
		spec := declared.Spec
		spec.StrictPatches = child.Spec.Kustomization.StrictPatches // serve --strict sets the field
		otherRevision := child.Source == parent.Source && child.last.Revision != parent.last.Revision
		return !otherRevision && fingerprint(spec) == fingerprint(child.Spec.Kustomization)
	}
}

// sameRelease compares the chart's version, and the fields to which the API server adds no defaults.
func sameRelease(recorded, declared helmv2.HelmReleaseSpec) bool {
	written := func(spec helmv2.HelmReleaseSpec) string {
		return fingerprint([]any{helmv2.HelmRelease{Spec: spec}.GetValues(), spec.PostRenderers, spec.CommonMetadata, spec.ReleaseName, spec.TargetNamespace, spec.ChartRef})
	}
	sameVersion := recorded.Chart == nil || declared.Chart == nil || recorded.Chart.Spec.Version == cmp.Or(declared.Chart.Spec.Version, "*")
	return sameVersion && written(recorded) == written(declared)
}

// rendering returns the run that began with start, or nil if it has neither rendered nor failed.
func (h *History) rendering(ctx context.Context, start store.Entry) (*record, error) {
	run, err := h.log.Run(ctx, start.Run)
	if errors.Is(err, store.ErrNoRun) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	if run.Last().Outcome != store.Failed && run.Last().Payloads[string(stages.ObjectsSlot)] == "" {
		return nil, nil
	}
	return h.read(ctx, run.Last())
}
