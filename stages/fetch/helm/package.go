package helm

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"helm.sh/helm/v4/pkg/chart/loader/archive"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/fetch/internal/failure"
	"github.com/sluice-gitops/sluice/stages/fetch/internal/limits"
	"github.com/sluice-gitops/sluice/stages/fetch/internal/snapshot"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
)

const (
	chartFile  = chartutil.ChartfileName
	valuesFile = chartutil.ValuesfileName
)

// chartFiles are the files of one chart, by their paths within it.
type chartFiles []snapshot.Entry

// packagePath reads a name in a package as Helm does: a backslash separates folders, and "." can be the top folder.
func packagePath(name string) string {
	name = strings.ReplaceAll(name, `\`, "/")
	if within, dotted := strings.CutPrefix(name, "./"); dotted {
		return "chart/" + within
	}
	return name
}

// unpackChart takes the top folder off each path of a package, as Helm does.
func (f *fetcher) unpackChart(ctx context.Context, packed []byte) (files chartFiles, err error) {
	entries, err := f.UnpackAs(ctx, bytes.NewReader(packed), packagePath)
	if err != nil {
		return nil, err
	}
	for _, file := range entries {
		_, within, inFolder := strings.Cut(file.Path, "/")
		if !inFolder {
			return nil, failure.Newf(sourcespec.ChartPackageReason, "%s is at the top of the package, and Helm wants all files in a folder", file.Path)
		}
		file.Path = within
		if file.Omit == "" {
			files = append(files, file)
		}
	}
	return files, snapshot.CheckSizes(files)
}

// read returns an error that wraps [fs.ErrNotExist] for a file that the chart lacks.
func (c chartFiles) read(name string) ([]byte, error) {
	for _, file := range slices.Backward(c) {
		if file.Path == path.Clean(name) {
			return file.Read()
		}
	}
	return nil, fmt.Errorf("%s: %w", name, fs.ErrNotExist)
}

// metadata reads and checks Chart.yaml alone.
func (c chartFiles) metadata() (*chart.Metadata, error) {
	loaded, err := slices.DeleteFunc(slices.Clone(c), func(file snapshot.Entry) bool { return file.Path != chartFile }).load()
	if err != nil {
		return nil, err
	}
	return loaded.Metadata, nil
}

func (c chartFiles) load() (*chart.Chart, error) { return c.loadWithin(&chartBudget{}) }

// loadWithin counts the chart against limits that others may share, before Helm unpacks it in memory.
func (c chartFiles) loadWithin(budget *chartBudget) (*chart.Chart, error) {
	if err := budget.addAll(c); err != nil {
		return nil, err
	}
	files := make([]*archive.BufferedFile, len(c))
	for i, file := range c {
		content, err := file.Read()
		if err != nil {
			return nil, err
		}
		files[i] = &archive.BufferedFile{Name: file.Path, Data: bytes.TrimPrefix(content, []byte("\ufeff")), ModTime: fixedTime()}
	}
	loaded, err := loader.LoadFiles(files)
	if _, invalid := errors.AsType[chart.ValidationError](err); invalid {
		err = fmt.Errorf("%s: %w", chartFile, err)
	}
	if err != nil {
		return nil, stages.Fail(sourcespec.ChartPackageReason, err)
	}
	return loaded, nil
}

// fixedTime is the modification time of every file in a package. For the zero time, Helm would write the current time.
func fixedTime() time.Time { return time.Unix(0, 0).UTC() }

// repackage lists a chart as helm package would pack it, but always to the same bytes.
func (f *fetcher) repackage(ctx context.Context, loaded *chart.Chart, version string, valuesFiles []filetree.File) (snapshot.Listing, error) {
	dir, err := os.MkdirTemp("", "sluice-")
	if err != nil {
		return snapshot.Listing{}, err
	}
	defer os.RemoveAll(dir)
	loaded.Metadata.Version = version
	makeReproducible(loaded)
	saved, err := chartutil.Save(loaded, dir)
	if _, onDisk := errors.AsType[*fs.PathError](err); err != nil && !onDisk {
		err = stages.Fail(sourcespec.ChartPackageReason, err)
	}
	if err != nil {
		return snapshot.Listing{}, err
	}
	packed, err := os.ReadFile(saved)
	if err != nil {
		return snapshot.Listing{}, err
	}
	listed, err := f.listPackage(ctx, packed)
	listed.ValuesFiles = valuesFiles
	listed.Details.Chart.Packaged = true
	for _, file := range valuesFiles {
		listed.Details.Chart.ValuesFiles = append(listed.Details.Chart.ValuesFiles, file.Path)
	}
	return listed, err
}

// makeReproducible removes from a chart what depends on the clock or on the order of a Go map.
func makeReproducible(loaded *chart.Chart) {
	if loaded.Lock != nil && loaded.Lock.Generated.IsZero() {
		loaded.Lock.Generated = fixedTime()
	}
	slices.SortFunc(loaded.Dependencies(), func(a, b *chart.Chart) int {
		return strings.Compare(a.Name()+" "+a.Metadata.Version, b.Name()+" "+b.Metadata.Version)
	})
	for _, subchart := range loaded.Dependencies() {
		makeReproducible(subchart)
	}
}

// listPackage stores a package, and lists what it unpacks to.
func (f *fetcher) listPackage(ctx context.Context, packed []byte) (listed snapshot.Listing, err error) {
	if len(packed) > limits.MaxFileSize {
		return snapshot.Listing{}, limits.Exceeded("the package", limits.MaxFileSize)
	}
	listed.Entries, err = f.UnpackAs(ctx, bytes.NewReader(packed), packagePath)
	if err != nil {
		return snapshot.Listing{}, err
	}
	if err := new(chartBudget).addAll(listed.Entries); err != nil {
		return snapshot.Listing{}, err
	}
	listed.Details.Archive, err = f.Payloads.Content.Put(ctx, packed)
	return listed, err
}
