package helmrelease

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/decision"
	"github.com/sluice-gitops/sluice/internal/controller/prune"
	"github.com/sluice-gitops/sluice/internal/controller/source"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
	"github.com/sluice-gitops/sluice/store"
)

// Unrendered answers [prune.Snapshot.Unrendered].
func Unrendered(ctx context.Context, env *controller.Env, release *api.HelmRelease) (unrendered prune.Unrendered, _ error) {
	entry, err := env.Engine.Log.LastCallFor(ctx, controller.ApplierOf(release).Key, string(stages.Gate))
	if err != nil {
		return unrendered, err
	}
	rendered := env.RunOf(entry)
	sameSpec, specErr := hasSameSpec(ctx, rendered, release)
	sameValues, valuesErr := hasSameValues(ctx, env, rendered, release)
	sameChart, chartErr := hasSameChart(ctx, env, rendered, release)
	chart, err := HelmChartOf(ctx, env, release)
	if err := errors.Join(specErr, valuesErr, chartErr, err); err != nil {
		return unrendered, err
	}
	unrendered.Changed = !sameSpec || !sameValues || !sameChart
	if !unrendered.Changed || chart == nil || chart.Spec.SourceRef.Kind == sourcev1.HelmRepositoryKind {
		return unrendered, nil
	}
	packaged, err := chartTreeOf(ctx, rendered)
	if err == nil {
		unrendered.ChartEdits, err = editsSince(ctx, env, chart, packaged)
	}
	return unrendered, err
}

func hasSameSpec(ctx context.Context, rendered *controller.Run, release *api.HelmRelease) (bool, error) {
	spec, _, err := controller.Payload(ctx, rendered, stages.SpecSlot)
	if err != nil || spec.Release == nil {
		return false, err
	}
	present := release.Spec.HelmReleaseSpec
	present.Suspend = spec.Release.Spec.Suspend
	before, beforeErr := json.Marshal(spec.Release.Spec)
	now, nowErr := json.Marshal(present)
	return bytes.Equal(before, now), errors.Join(beforeErr, nowErr)
}

func hasSameValues(ctx context.Context, env *controller.Env, rendered *controller.Run, release *api.HelmRelease) (bool, error) {
	present := env.Engine.NewPayloads()
	if err := putValues(ctx, env, release, present); err != nil {
		return false, ignoreNotReady(err)
	}
	return stages.ValuesSlot.Digest(present) == stages.ValuesSlot.Digest(rendered.Payloads()), nil
}

func hasSameChart(ctx context.Context, env *controller.Env, rendered *controller.Run, release *api.HelmRelease) (bool, error) {
	view, err := source.Get(ctx, env, controller.ChartOf(release))
	if err != nil || chartLags(ctx, env, release) {
		return false, client.IgnoreNotFound(err)
	}
	if checkChartIsCurrent(view) != nil {
		return false, nil
	}
	artifact, _, err := source.Artifact(ctx, env, view)
	if err != nil {
		return false, ignoreNotReady(err)
	}
	return artifact.Tree == stages.TreeSlot.Digest(rendered.Payloads()), nil
}

// chartTreeOf returns the files of the chart that a run rendered. They are none if the store lacks them.
func chartTreeOf(ctx context.Context, rendered *controller.Run) (filetree.Tree, error) {
	if !stages.TreeSlot.IsSet(rendered.Payloads()) {
		return filetree.Tree{}, nil
	}
	tree, err := stages.ReadTree(ctx, rendered.Payloads())
	if store.Lost(err) {
		return filetree.Tree{}, nil
	}
	return tree, err
}

func ignoreNotReady(err error) error {
	if _, notReady := errors.AsType[*decision.NotReadyError](err); notReady {
		return nil
	}
	return err
}
