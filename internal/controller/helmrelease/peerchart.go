package helmrelease

import (
	"context"
	"errors"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/source"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/chartdir"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
	"github.com/sluice-gitops/sluice/store"
)

// HelmChartOf answers [prune.Snapshot.HelmChart].
func HelmChartOf(ctx context.Context, env *controller.Env, release *api.HelmRelease) (*sourcev1.HelmChart, error) {
	if release.Spec.Chart != nil {
		return chartFromTemplate(release), nil
	}
	view, err := source.Get(ctx, env, controller.ChartOf(release))
	if err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	chart, _ := view.Object.(*sourcev1.HelmChart)
	return chart, nil
}

// UnpackagedEdits answers [prune.Snapshot.UnpackagedEdits]. If the store lacks the package, all files count as edited.
func UnpackagedEdits(ctx context.Context, env *controller.Env, chart *sourcev1.HelmChart) ([]filetree.Change, error) {
	view, err := source.Get(ctx, env, controller.NewRef(sourcev1.HelmChartKind, chart.Namespace, chart.Name))
	if err != nil || view.GetArtifact() == nil {
		return nil, client.IgnoreNotFound(err)
	}
	packaged, err := treeOf(ctx, env, view)
	if err != nil {
		return nil, err
	}
	from, err := source.Get(ctx, env, controller.NewRef(chart.Spec.SourceRef.Kind, chart.Namespace, chart.Spec.SourceRef.Name))
	if err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	files, err := treeOf(ctx, env, from)
	if err != nil {
		return nil, err
	}
	edits, err := chartdir.Edits(ctx, env.Engine.NewPayloads().Content, chart.Spec, files, packaged)
	if _, invalid := errors.AsType[*chartdir.IgnoreError](err); invalid {
		return nil, nil // the HelmChart fails, and its release shows that
	}
	return edits, err
}

// treeOf returns the files that a source offers. They are none if the store lacks them.
func treeOf(ctx context.Context, env *controller.Env, view sourcespec.View) (filetree.Tree, error) {
	var tree filetree.Tree
	artifact, _, err := source.Artifact(ctx, env, view)
	if err == nil {
		tree, err = stages.GetTree(ctx, env.Engine.NewPayloads().Content, artifact.Tree)
	}
	if store.Lost(err) {
		return filetree.Tree{}, nil
	}
	return tree, ignoreNotReady(err)
}

// chartLags reports whether the source of a release's chart is about to get a new artifact, for a new spec or from a new revision.
func chartLags(ctx context.Context, env *controller.Env, release *api.HelmRelease) bool {
	return source.Lags(ctx, env, controller.ChartOf(release))
}
