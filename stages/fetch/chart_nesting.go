package fetch

import (
	"archive/tar"
	"compress/gzip"
	"context"
	"errors"
	"io"
	"path"
	"strings"

	"github.com/sluice-gitops/sluice/stages"
)

// nesting holds a chart to the limits of a source, together with all that the
// archives in it unpack to. Helm limits each archive, and not their sum.
type nesting struct {
	budget
	size int64
}

// checkChart holds a HelmRelease's chart to those limits, whichever kind of source it came from.
func (f *fetcher) checkChart(ctx context.Context) error {
	tree, err := stages.TreeSlot.Get(ctx, f.payloads)
	if err != nil {
		return err
	}
	files := make([]entry, len(tree.Files))
	for i, file := range tree.Files {
		files[i] = f.stored(ctx, file)
	}
	return new(nesting).addAll(files)
}

func (n *nesting) addAll(files []entry) error {
	for _, file := range files {
		if err := n.add(file); err != nil {
			return err
		}
	}
	return nil
}

func (n *nesting) add(file entry) error {
	if err := n.visit(file.path); err != nil {
		return err
	}
	switch n.size += file.size; {
	case file.size > maxFileSize:
		return overLimit(file.path, maxFileSize)
	case n.size > maxTreeSize:
		return overLimit("at "+file.path+", the chart with its subcharts", maxTreeSize)
	case n.entries > maxFiles:
		return tooLarge("at %s, the chart with its subcharts has over %d files", file.path, maxFiles)
	case file.omit != "" || path.Ext(file.path) != ".tgz" || path.Base(path.Dir(file.path)) != "charts":
		return nil
	}
	packed, err := file.open()
	if err != nil {
		return err
	}
	defer packed.Close()
	return n.addArchive(file.path, packed)
}

// addArchive keeps nothing of what it reads. A broken archive is Helm's to report, which stops at the same place.
func (n *nesting) addArchive(name string, packed io.Reader) error {
	unzipped, err := gzip.NewReader(packed)
	if err != nil {
		return nil
	}
	for files := tar.NewReader(limit(unzipped, maxUnpacked, name)); ; {
		header, err := files.Next()
		if _, overLimit := errors.AsType[*stages.Failure](err); overLimit {
			return err
		}
		if err != nil {
			return nil
		}
		within := path.Clean("/" + strings.ReplaceAll(header.Name, `\`, "/"))
		open := func() (io.ReadCloser, error) { return io.NopCloser(files), nil }
		if err := n.add(entry{path: name + within, size: header.Size, open: open}); err != nil {
			return err
		}
	}
}
