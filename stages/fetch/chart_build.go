package fetch

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"path"
	"strings"

	"helm.sh/helm/v4/pkg/ignore"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
)

// chartBuild packages a chart that is in the tree of a GitRepository or Bucket.
type chartBuild struct {
	*fetcher
	source sourcespec.Chart
	tree   filetree.Tree
	// at is the chart's folder or package in the tree.
	at string
}

func (f *fetcher) buildChart(ctx context.Context, source sourcespec.Chart) (snapshot, error) {
	tree, err := stages.GetTree(ctx, f.payloads.Content, source.From.Tree)
	if err != nil {
		return snapshot{}, err
	}
	b := chartBuild{fetcher: f, source: source, tree: tree, at: inside(source.Spec.Chart)}
	files, err := b.filesAt(ctx, b.at)
	if err != nil {
		return snapshot{}, permanent(sourcespec.ChartReferenceReason, err)
	}
	metadata, err := files.metadata()
	if err != nil {
		return snapshot{}, permanent(sourcespec.ChartReferenceReason, err)
	}
	version, err := withMetadata(metadata.Version, buildMetadata(source))
	if err != nil {
		return snapshot{}, err
	}
	if last, stays := f.lastChart(ctx, metadata.Name, version); stays {
		return last, nil
	}
	listed, err := b.list(ctx, files, version)
	if err != nil {
		return snapshot{}, err
	}
	listed.details.Chart.Name = metadata.Name
	built, err := storeTree(ctx, f.payloads.Content, listed)
	built.revision = version
	return built, err
}

func (b chartBuild) list(ctx context.Context, files chartFiles, version string) (listing, error) {
	isPackage := b.tree.HasFile(b.at)
	if isPackage && buildMetadata(b.source) == "" {
		packed, err := b.tree.Read(ctx, b.payloads.Content, b.at)
		if err != nil {
			return listing{}, err
		}
		return b.listPackage(ctx, packed)
	}
	loaded, err := files.load()
	if err != nil {
		return listing{}, permanent(sourcespec.ChartPackageReason, err)
	}
	merged, err := b.mergeValuesFiles(ctx, loaded, b.source.Spec, func(name string) ([]byte, error) {
		return b.tree.Read(ctx, b.payloads.Content, inside(name))
	})
	if err == nil && !isPackage {
		err = b.addDependencies(ctx, loaded)
	}
	if err != nil {
		return listing{}, err
	}
	return b.repackage(ctx, loaded, version, merged)
}

// filesAt lists the chart at a path of the tree: a package, or what .helmignore leaves of a folder.
func (b chartBuild) filesAt(ctx context.Context, at string) (chartFiles, error) {
	if b.tree.HasFile(at) {
		packed, err := b.tree.Read(ctx, b.payloads.Content, at)
		if err != nil {
			return nil, err
		}
		return b.unpackChart(ctx, packed)
	}
	if name := path.Join(at, chartFile); !b.tree.HasFile(name) {
		return nil, stages.Fail(sourcespec.ChartReferenceReason, b.tree.Missing(name))
	}
	rules, err := b.helmIgnore(ctx, path.Join(at, ignore.HelmIgnore))
	if err != nil {
		return nil, err
	}
	var files chartFiles
	for file := range b.tree.Below(at) {
		if file.Path = strings.TrimPrefix(file.Path, at+"/"); !helmIgnores(rules, file.Path) {
			files = append(files, b.stored(ctx, file))
		}
	}
	return files, nil
}

func (b chartBuild) helmIgnore(ctx context.Context, name string) (*ignore.Rules, error) {
	rules := ignore.Empty()
	if b.tree.HasFile(name) {
		text, err := b.tree.Read(ctx, b.payloads.Content, name)
		if err != nil {
			return nil, err
		}
		if rules, err = ignore.Parse(bytes.NewReader(text)); err != nil {
			return nil, stages.Fail(sourcespec.ChartPackageReason, fmt.Errorf("%s: %w", name, err))
		}
	}
	rules.AddDefaults()
	return rules, nil
}

// helmIgnores reports whether the rules leave out a file, or a folder above it.
func helmIgnores(rules *ignore.Rules, name string) bool {
	for kind := (fileKind{}); name != "."; name, kind = path.Dir(name), (fileKind{folder: true}) {
		if rules.Ignore(name, kind) {
			return true
		}
	}
	return false
}

// fileKind is all that Helm's rules ask of an [fs.FileInfo].
type fileKind struct {
	fs.FileInfo
	folder bool
}

func (k fileKind) IsDir() bool { return k.folder }
