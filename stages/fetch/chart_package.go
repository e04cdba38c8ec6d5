package fetch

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
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
)

const (
	chartFile  = chartutil.ChartfileName
	valuesFile = chartutil.ValuesfileName
)

// chartFiles are the files of one chart, by their paths within it.
type chartFiles []entry

// packagePath reads a name in a package as Helm does: a backslash parts folders, and "." can be the top one.
func packagePath(name string) string {
	name = strings.ReplaceAll(name, `\`, "/")
	if within, dotted := strings.CutPrefix(name, "./"); dotted {
		return "chart/" + within
	}
	return name
}

// unpackChart takes the top folder off each path of a package, as Helm does.
func (f *fetcher) unpackChart(ctx context.Context, packed []byte) (files chartFiles, err error) {
	entries, err := f.unpackAs(ctx, bytes.NewReader(packed), packagePath)
	if err != nil {
		return nil, err
	}
	for _, file := range entries {
		_, within, inFolder := strings.Cut(file.path, "/")
		if !inFolder {
			return nil, failf(sourcespec.ChartPackageReason, "%s is at the top of the package, and Helm wants all files in a folder", file.path)
		}
		if file.path = within; file.omit == "" {
			files = append(files, file)
		}
	}
	return files, checkSizes(files)
}

// read returns an error that wraps [fs.ErrNotExist] for a file that the chart lacks.
func (c chartFiles) read(name string) ([]byte, error) {
	for _, file := range slices.Backward(c) {
		if file.path == path.Clean(name) {
			return file.read()
		}
	}
	return nil, fmt.Errorf("%s: %w", name, fs.ErrNotExist)
}

// metadata reads and checks Chart.yaml alone.
func (c chartFiles) metadata() (*chart.Metadata, error) {
	loaded, err := slices.DeleteFunc(slices.Clone(c), func(file entry) bool { return file.path != chartFile }).load()
	if err != nil {
		return nil, err
	}
	return loaded.Metadata, nil
}

func (c chartFiles) load() (*chart.Chart, error) { return c.loadWithin(&nesting{}) }

// loadWithin counts the chart against limits that others may share, before Helm unpacks it in memory.
func (c chartFiles) loadWithin(limits *nesting) (*chart.Chart, error) {
	if err := limits.addAll(c); err != nil {
		return nil, err
	}
	files := make([]*archive.BufferedFile, len(c))
	for i, file := range c {
		content, err := file.read()
		if err != nil {
			return nil, err
		}
		files[i] = &archive.BufferedFile{Name: file.path, Data: bytes.TrimPrefix(content, []byte("\ufeff")), ModTime: noTime()}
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

// noTime stands for a file's time in a package. For the zero time, Helm would write the present one.
func noTime() time.Time { return time.Unix(0, 0).UTC() }

// repackage lists a chart as helm package would pack it, but always to the same bytes.
func (f *fetcher) repackage(ctx context.Context, loaded *chart.Chart, version string, valuesFiles []filetree.File) (listing, error) {
	dir, err := os.MkdirTemp("", "sluice-")
	if err != nil {
		return listing{}, err
	}
	defer os.RemoveAll(dir)
	loaded.Metadata.Version = version
	settle(loaded)
	saved, err := chartutil.Save(loaded, dir)
	if _, onDisk := errors.AsType[*fs.PathError](err); err != nil && !onDisk {
		err = stages.Fail(sourcespec.ChartPackageReason, err)
	}
	if err != nil {
		return listing{}, err
	}
	packed, err := os.ReadFile(saved)
	if err != nil {
		return listing{}, err
	}
	listed, err := f.listPackage(ctx, packed)
	listed.valuesFiles, listed.details.Chart.Packaged = valuesFiles, true
	for _, file := range valuesFiles {
		listed.details.Chart.ValuesFiles = append(listed.details.Chart.ValuesFiles, file.Path)
	}
	return listed, err
}

// settle takes the clock and the order of a Go map out of a chart.
func settle(loaded *chart.Chart) {
	if loaded.Lock != nil && loaded.Lock.Generated.IsZero() {
		loaded.Lock.Generated = noTime()
	}
	slices.SortFunc(loaded.Dependencies(), func(a, b *chart.Chart) int {
		return strings.Compare(a.Name()+" "+a.Metadata.Version, b.Name()+" "+b.Metadata.Version)
	})
	for _, subchart := range loaded.Dependencies() {
		settle(subchart)
	}
}

// listPackage stores a package, and lists what it unpacks to.
func (f *fetcher) listPackage(ctx context.Context, packed []byte) (listed listing, err error) {
	if len(packed) > maxFileSize {
		return listing{}, overLimit("the package", maxFileSize)
	}
	if listed.entries, err = f.unpackAs(ctx, bytes.NewReader(packed), packagePath); err != nil {
		return listing{}, err
	}
	if err := new(nesting).addAll(listed.entries); err != nil {
		return listing{}, err
	}
	listed.details.Archive, err = f.payloads.Content.Put(ctx, packed)
	return listed, err
}
