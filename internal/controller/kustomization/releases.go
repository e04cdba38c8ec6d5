package kustomization

import (
	"cmp"
	"context"
	"errors"
	"reflect"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/helmrelease"
	"github.com/sluice-gitops/sluice/internal/controller/prune"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
	"github.com/sluice-gitops/sluice/store"
)

func (s *snapshot) HelmReleases() []*api.HelmRelease {
	var list api.HelmReleaseList
	if err := s.env.Client.List(s.ctx, &list, client.UnsafeDisableDeepCopy); !apimeta.IsNoMatchError(err) {
		s.fail(err)
	}
	found := make([]*api.HelmRelease, len(list.Items))
	for i := range list.Items {
		found[i] = &list.Items[i]
	}
	return found
}

func (s *snapshot) Reconciles(release *api.HelmRelease) bool {
	return s.env.Options.Scope.ReconcilesRelease(release)
}

func (s *snapshot) ReleaseRender(release *api.HelmRelease) []stages.ChartObject {
	if !s.Reconciles(release) {
		return nil
	}
	objects, err := helmrelease.LastRender(s.ctx, s.env, release)
	s.fail(err)
	return objects
}

func (s *snapshot) ReleaseProgress(release *api.HelmRelease) prune.Progress {
	progressOf := helmrelease.Progress
	if !s.Reconciles(release) {
		progressOf = helmrelease.ProgressUnderFlux
	}
	progress, err := progressOf(s.ctx, s.env, release)
	s.fail(err)
	return progress
}

func (s *snapshot) HelmChart(release *api.HelmRelease) *sourcev1.HelmChart {
	chart, err := helmrelease.HelmChartOf(s.ctx, s.env, release)
	s.fail(err)
	return chart
}

func (s *snapshot) UnpackagedEdits(chart *sourcev1.HelmChart) []filetree.Change {
	edits, err := helmrelease.UnpackagedEdits(s.ctx, s.env, chart)
	s.fail(err)
	return edits
}

func (s *snapshot) HasRenderedInputs(release *api.HelmRelease) bool {
	hasRendered, err := helmrelease.HasRenderedInputs(s.ctx, s.env, release)
	s.fail(err)
	return hasRendered
}

func (s *snapshot) Changes(k *api.Kustomization) prune.Changes {
	changes, err := s.changesOf(s.ctx, k)
	s.fail(err)
	return changes
}

func (s *snapshot) WrittenSince(k *api.Kustomization, sequence uint64) (names []string) {
	_, err := s.env.NewestRunWhere(s.ctx, controller.RunKey(k), func(run *controller.Run) (bool, error) {
		if run.Last().Sequence < sequence {
			return true, nil
		}
		if applied, _ := run.Events.Stage(string(stages.Apply)); applied.Sequence < sequence {
			return false, nil
		}
		written, err := writtenBy(s.ctx, run)
		names = append(names, written...)
		return false, err
	})
	s.fail(err)
	return names
}

func (s *snapshot) AppliedBefore(k *api.Kustomization, release *api.HelmRelease) prune.RunStart {
	since := s.startOf(release.Status.AdmittedRun).Sequence
	if since == 0 {
		return prune.RunStart{}
	}
	run, err := s.env.NewestRunWhere(s.ctx, controller.RunKey(k), func(run *controller.Run) (bool, error) {
		applied, _ := run.Events.Stage(string(stages.Apply))
		return run.Passed(stages.Apply) && applied.Sequence < since, nil
	})
	s.fail(err)
	if run == nil {
		return prune.RunStart{}
	}
	return runStart(run.First(), run.Payloads())
}

// changesOf remembers the answer for a render that has been applied, which is final.
func (s *Snapshots) changesOf(ctx context.Context, k *api.Kustomization) (changes prune.Changes, _ error) {
	rendered, err := s.env.Engine.Log.LastCallFor(ctx, controller.RunKey(k), string(stages.Gate))
	if err != nil {
		return changes, err
	}
	cached, _ := s.changes.Get(rendered.Run)
	if known, found := cached.(prune.Changes); found {
		return known, nil
	}
	applied, err := s.lastApplied(ctx, k)
	if err != nil {
		return changes, err
	}
	changes.Revision = applied.Last().Revision
	changes.Written, err = writtenBy(ctx, applied)
	if err == nil && applied.Last().Sequence > rendered.Sequence {
		s.changes.Add(rendered.Run, changes)
	} else if err == nil {
		changes.Pending, err = differences(ctx, applied, s.env.RunOf(rendered))
	}
	return changes, err
}

// lastApplied returns k's newest run that has applied, or an empty run.
func (s *Snapshots) lastApplied(ctx context.Context, k *api.Kustomization) (*controller.Run, error) {
	entry, err := s.env.Engine.Log.Last(ctx, controller.RunKey(k), string(stages.Apply))
	if err != nil || entry.Sequence == 0 || entry.Outcome == store.Succeeded {
		return s.env.RunOf(entry), err
	}
	run, err := s.env.NewestRunWhere(ctx, controller.RunKey(k), func(run *controller.Run) (bool, error) { return run.Passed(stages.Apply), nil })
	return cmp.Or(run, s.env.RunOf(store.Entry{})), err
}

func writtenBy(ctx context.Context, run *controller.Run) (names []string, _ error) {
	applied, _, err := controller.Payload(ctx, run, stages.AppliedSlot)
	for _, done := range applied.Writes() {
		names = append(names, done.Object)
	}
	return names, err
}

// differences names the objects that a later run renders and an earlier one does not, or in another form.
func differences(ctx context.Context, earlier, later *controller.Run) (names []string, _ error) {
	if stages.ObjectsSlot.Digest(earlier.Payloads()) == stages.ObjectsSlot.Digest(later.Payloads()) {
		return nil, nil
	}
	before, _, beforeErr := controller.Payload(ctx, earlier, stages.ObjectsSlot)
	after, _, afterErr := controller.Payload(ctx, later, stages.ObjectsSlot)
	known := map[string]any{}
	for _, object := range before {
		known[kubeobj.NameOf(object)] = object.Object
	}
	for _, object := range after {
		if name := kubeobj.NameOf(object); !reflect.DeepEqual(known[name], any(object.Object)) {
			names = append(names, name)
		}
	}
	return names, errors.Join(beforeErr, afterErr)
}
