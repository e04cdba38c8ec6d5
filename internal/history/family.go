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

// laterRuns is how many runs a child may take to follow its parent.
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

// Render is the first run of [History.Family].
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

// AppliedBefore returns the id of the last run of the same owner that was applied in full before the run id.
func (h *History) AppliedBefore(ctx context.Context, id string) (string, error) {
	run, err := h.log.Run(ctx, id)
	if err != nil {
		return "", err
	}
	first := run.First()
	applies := h.events(ctx, bus.Subject(first.Object, string(stages.Apply), ""), 1, first.Sequence)
	for entry, err := range newestFirst([]stretch[store.Entry]{applies}, Query{}) {
		if err != nil || entry.Outcome == store.Succeeded && entry.Payloads[string(stages.ObjectsSlot)] != "" {
			return entry.Run, err
		}
	}
	return "", NoRenderError{fmt.Errorf("no kept run of %s was applied before %s", first.Object, first.Run)}
}

// RunsInCluster returns the runs of a Kustomization or HelmRelease whose objects may be in the cluster:
// the last that was applied in full, those that have tried since, and the newest.
func (h *History) RunsInCluster(ctx context.Context, owner bus.Key) (runs []*provenance.Run, err error) {
	head, err := h.log.Head(ctx, owner)
	if err != nil {
		return nil, err
	}
	entries := []store.Entry{head}
	applies := h.events(ctx, bus.Subject(owner, string(stages.Apply), ""), 1, head.Sequence+1)
	for entry, err := range newestFirst([]stretch[store.Entry]{applies}, Query{}) {
		if err != nil {
			return nil, err
		}
		if entries = append(entries, entry); entry.Outcome == store.Succeeded {
			break
		}
	}
	seen := map[string]bool{"": true}
	for _, entry := range entries {
		if objects := entry.Payloads[string(stages.ObjectsSlot)]; !seen[objects] {
			standing, err := h.read(ctx, entry)
			if err != nil {
				return nil, err
			}
			seen[objects], runs = true, append(runs, standing.Run)
		}
	}
	return runs, nil
}

// childRun returns the child's run that goes with its parent's: the nearest to
// moment of those with the spec that the parent rendered and, if they share a
// source, its revision. Failing that it is the child's last run before moment, or nil.
func (h *History) childRun(ctx context.Context, parent *record, object *provenance.Object, key bus.Key, moment uint64) (*record, error) {
	follows := following(parent, object)
	if parent.Spec.Kustomization.KubeConfig != nil || key.Namespace == "" || follows == nil {
		return nil, nil // it is not reconciled under this key
	}
	var standing *record
	for start, err := range newestFirst([]stretch[store.Entry]{h.events(ctx, starts(key), 1, moment+1)}, Query{}) {
		if err == nil {
			standing, err = h.rendering(ctx, start)
		}
		if err != nil || standing != nil && follows(standing) {
			return standing, err
		}
		if standing != nil {
			break
		}
	}
	for range laterRuns {
		start, err := h.event(ctx, starts(key), moment+1)
		if err != nil || start.Sequence == 0 {
			return standing, err
		}
		if later, err := h.rendering(ctx, start); err != nil || later != nil && follows(later) {
			return later, err
		}
		moment = start.Sequence
	}
	return standing, nil
}

// following returns the test for a run of object as parent rendered it, or nil if it is not valid.
func following(parent *record, object *provenance.Object) func(*record) bool {
	if kubeobj.IsHelmRelease(object.Final) {
		var declared api.HelmRelease
		if runtime.DefaultUnstructuredConverter.FromUnstructured(object.Final.Object, &declared) != nil {
			return nil
		}
		// The API server fills in defaults, and none in these fields.
		written := func(spec helmv2.HelmReleaseSpec) string {
			return fingerprint([]any{helmv2.HelmRelease{Spec: spec}.GetValues(), spec.PostRenderers, spec.CommonMetadata, spec.ReleaseName, spec.TargetNamespace, spec.ChartRef})
		}
		wanted := declared.Spec.HelmReleaseSpec
		return func(child *record) bool {
			if child.Spec.Release == nil {
				return false
			}
			had := child.Spec.Release.Spec
			return written(had) == written(wanted) && (had.Chart == nil || wanted.Chart == nil || had.Chart.Spec.Version == cmp.Or(wanted.Chart.Spec.Version, "*"))
		}
	}
	var declared api.Kustomization
	if runtime.DefaultUnstructuredConverter.FromUnstructured(object.Final.Object, &declared) != nil {
		return nil
	}
	return func(child *record) bool {
		declared.Spec.StrictPatches = child.Spec.Kustomization.StrictPatches // serve --strict sets it
		return fingerprint(declared.Spec) == fingerprint(child.Spec.Kustomization) && (child.Source != parent.Source || child.last.Revision == parent.last.Revision)
	}
}

// rendering returns the run that began with start, or nil if it has neither rendered nor failed.
func (h *History) rendering(ctx context.Context, start store.Entry) (*record, error) {
	run, err := h.log.Run(ctx, start.Run)
	if errors.Is(err, store.ErrNoRun) {
		return nil, nil
	}
	if err != nil || run.Last().Outcome != store.Failed && run.Last().Payloads[string(stages.ObjectsSlot)] == "" {
		return nil, err
	}
	return h.read(ctx, run.Last())
}
