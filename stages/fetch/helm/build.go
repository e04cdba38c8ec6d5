package helm

import (
	"context"
	"errors"
	"path"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/fetch/internal/failure"
	"github.com/sluice-gitops/sluice/stages/fetch/internal/snapshot"
	"github.com/sluice-gitops/sluice/stages/kit/chartdir"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
)

// chartBuild packages a chart that is in the tree of a GitRepository or Bucket.
type chartBuild struct {
	*fetcher
	source sourcespec.Chart
	tree   filetree.Tree
	// chartPath is the chart's folder or package in the tree.
	chartPath string
}

func (f *fetcher) buildChart(ctx context.Context, source sourcespec.Chart) (snapshot.Snapshot, error) {
	tree, err := stages.GetTree(ctx, f.Payloads.Content, source.From.Tree)
	if err != nil {
		return snapshot.Snapshot{}, err
	}
	b := chartBuild{fetcher: f, source: source, tree: tree, chartPath: snapshot.Confine(source.Spec.Chart)}
	files, err := b.filesAt(ctx, b.chartPath)
	if err != nil {
		return snapshot.Snapshot{}, failure.WithReason(sourcespec.ChartReferenceReason, err)
	}
	metadata, err := files.metadata()
	if err != nil {
		return snapshot.Snapshot{}, failure.WithReason(sourcespec.ChartReferenceReason, err)
	}
	version, err := withMetadata(metadata.Version, buildMetadata(source))
	if err != nil {
		return snapshot.Snapshot{}, err
	}
	if last, reusable := f.lastChart(ctx, metadata.Name, version); reusable {
		return last, nil
	}
	listed, err := b.list(ctx, files, version)
	if err != nil {
		return snapshot.Snapshot{}, err
	}
	listed.Details.Chart.Name = metadata.Name
	built, _, err := snapshot.Store(ctx, f.Payloads.Content, listed, snapshot.Memo{})
	built.Revision = version
	return built, err
}

func (b chartBuild) list(ctx context.Context, files chartFiles, version string) (snapshot.Listing, error) {
	isPackage := b.tree.HasFile(b.chartPath)
	if isPackage && buildMetadata(b.source) == "" {
		packed, err := b.tree.Read(ctx, b.Payloads.Content, b.chartPath)
		if err != nil {
			return snapshot.Listing{}, err
		}
		return b.listPackage(ctx, packed)
	}
	loaded, err := files.load()
	if err != nil {
		return snapshot.Listing{}, failure.WithReason(sourcespec.ChartPackageReason, err)
	}
	merged, err := b.mergeValuesFiles(ctx, loaded, b.source.Spec, func(name string) ([]byte, error) {
		return b.tree.Read(ctx, b.Payloads.Content, snapshot.Confine(name))
	})
	if err == nil && !isPackage {
		err = b.addDependencies(ctx, loaded)
	}
	if err != nil {
		return snapshot.Listing{}, err
	}
	return b.repackage(ctx, loaded, version, merged)
}

// filesAt lists the chart at a path of the tree: a package, or what .helmignore leaves of a folder.
func (b chartBuild) filesAt(ctx context.Context, at string) (chartFiles, error) {
	if b.tree.HasFile(at) {
		packed, err := b.tree.Read(ctx, b.Payloads.Content, at)
		if err != nil {
			return nil, err
		}
		return b.unpackChart(ctx, packed)
	}
	if name := path.Join(at, chartFile); !b.tree.HasFile(name) {
		return nil, stages.Fail(sourcespec.ChartReferenceReason, b.tree.Missing(name))
	}
	listed, err := chartdir.Files(ctx, b.Payloads.Content, b.tree, at)
	if _, invalid := errors.AsType[*chartdir.IgnoreError](err); invalid {
		err = stages.Fail(sourcespec.ChartPackageReason, err)
	}
	var files chartFiles
	for _, file := range listed {
		files = append(files, b.StoredEntry(ctx, file))
	}
	return files, err
}
