package helm

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"helm.sh/helm/v4/pkg/chart/loader/archive"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
)

// These estimate the memory of a parsed chart: the bytes for each value, and for each byte of a schema.
const (
	valueOverhead = 100
	schemaFactor  = 10
)

// loadedChart is what all releases of a chart have in common. Only its schemas change once it is parsed.
type loadedChart struct {
	// folder is the top folder of the chart's tree.
	folder string
	files  []archive.BufferedFile
	// original is never given to Helm, which edits a chart.
	original *chart.Chart
	// size estimates the memory that all of this takes.
	size int
	// schemas has the compiled schemas that refer to no other, by [schemaKey].
	schemas sync.Map
}

// Size implements [sizedcache.Value].
func (l *loadedChart) Size() int { return l.size }

// readChart takes the top folder off each path, as Helm does when it reads an archive.
func readChart(ctx context.Context, content stages.Content, tree filetree.Tree) (*loadedChart, error) {
	if tree.HasFile("Chart.yaml") {
		return nil, unloadable(errors.New("Chart.yaml is at the top of the artifact, and Helm wants it in a folder"))
	}
	loaded := &loadedChart{}
	for _, file := range tree.Files {
		folder, name, inFolder := strings.Cut(file.Path, "/")
		if !inFolder {
			continue
		}
		data, err := content.Get(ctx, file.Digest)
		if err != nil {
			return nil, err
		}
		if name == "Chart.yaml" {
			loaded.folder = folder
		}
		loaded.files = append(loaded.files, archive.BufferedFile{Name: name, Data: []byte(strings.TrimPrefix(string(data), "\ufeff"))})
	}
	return loaded, nil
}

func (l *loadedChart) parse() (err error) {
	files := make([]*archive.BufferedFile, len(l.files))
	for i, file := range l.files {
		files[i] = &file
	}
	l.original, err = loader.LoadFiles(files)
	if err != nil {
		return unloadable(err)
	}
	if version := l.original.Metadata.APIVersion; version != chart.APIVersionV1 && version != chart.APIVersionV2 {
		return unloadable(fmt.Errorf("Chart.yaml has the apiVersion %q, and only v1 and v2 are known", version))
	}
	sortSubcharts(l.original)
	l.size = sizeOf(l.original)
	return nil
}

func unloadable(err error) error {
	return stages.Fail(helmv2.ArtifactFailedReason, fmt.Errorf("Could not load chart: %w", err))
}

// sortSubcharts makes the order of subcharts stable. The loader's order comes from a Go map.
func sortSubcharts(c *chart.Chart) {
	slices.SortFunc(c.Dependencies(), func(a, b *chart.Chart) int {
		return strings.Compare(a.Name()+" "+a.Metadata.Version, b.Name()+" "+b.Metadata.Version)
	})
	for _, subchart := range c.Dependencies() {
		sortSubcharts(subchart)
	}
}

// sizeOf counts the subcharts as they are unpacked, and the values as they are once their aliases are expanded.
func sizeOf(c *chart.Chart) (size int) {
	for _, file := range c.Raw {
		size += len(file.Data)
	}
	size += schemaFactor * len(c.Schema)
	walkLeaves("", c.Values, func(pointer string, value any) {
		text, _ := value.(string)
		size += valueOverhead + len(pointer) + len(text)
	})
	for _, subchart := range c.Dependencies() {
		size += sizeOf(subchart)
	}
	return size
}

// copyChart copies all that Helm or a template can edit. The contents of files are shared.
func copyChart(original *chart.Chart) *chart.Chart {
	copied := *original
	copied.Metadata = copyMetadata(original.Metadata)
	copied.Values = runtime.DeepCopyJSON(original.Values)
	copied.Raw = slices.Clone(original.Raw)
	copied.Templates = slices.Clone(original.Templates)
	copied.Files = slices.Clone(original.Files)
	copied.SetDependencies()
	for _, subchart := range original.Dependencies() {
		copied.AddDependency(copyChart(subchart))
	}
	return &copied
}

func copyMetadata(original *chart.Metadata) *chart.Metadata {
	copied := *original
	copied.Sources = slices.Clone(original.Sources)
	copied.Keywords = slices.Clone(original.Keywords)
	copied.Annotations = maps.Clone(original.Annotations)
	copied.Maintainers = slices.Clone(original.Maintainers)
	for i, maintainer := range original.Maintainers {
		copied.Maintainers[i] = new(*maintainer)
	}
	copied.Dependencies = slices.Clone(original.Dependencies)
	for i, dependency := range original.Dependencies {
		own := *dependency
		own.Tags = slices.Clone(dependency.Tags)
		own.ImportValues, _ = runtime.DeepCopyJSONValue(dependency.ImportValues).([]any)
		copied.Dependencies[i] = &own
	}
	return &copied
}
