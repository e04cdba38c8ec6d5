package helm

import (
	"archive/tar"
	"compress/gzip"
	"context"
	"errors"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/fetch/internal/limits"
	"github.com/sluice-gitops/sluice/stages/fetch/internal/session"
	"github.com/sluice-gitops/sluice/stages/fetch/internal/snapshot"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
	"github.com/sluice-gitops/sluice/stages/kit/yamlpos"
)

// chartBudget applies the limits of a source to a chart and everything that its nested archives unpack to. Helm
// limits each archive, but not their sum.
type chartBudget struct {
	limits.Budget
	size int64
	// items counts the [yamlpos.Items] of the files that Helm parses when it loads the chart.
	items int
}

// CheckLimits refuses the chart in [stages.TreeSlot] if it is too large with its subcharts unpacked. A HelmRelease
// needs the check whichever kind of source its chart came from.
func CheckLimits(ctx context.Context, s *session.Session) error {
	tree, err := stages.ReadTree(ctx, s.Payloads)
	if err != nil {
		return err
	}
	files := make([]snapshot.Entry, len(tree.Files))
	for i, file := range tree.Files {
		files[i] = s.StoredEntry(ctx, file)
	}
	return new(chartBudget).addAll(files)
}

func (n *chartBudget) addAll(files []snapshot.Entry) error {
	for _, file := range files {
		if err := n.add(file); err != nil {
			return err
		}
	}
	return nil
}

func (n *chartBudget) add(file snapshot.Entry) error {
	if err := n.Visit(file.Path); err != nil {
		return err
	}
	n.size += file.Size
	switch {
	case file.Size > limits.MaxFileSize:
		return limits.Exceeded(file.Path, limits.MaxFileSize)
	case n.size > limits.MaxTreeSize:
		return limits.Exceeded("at "+file.Path+", the chart with its subcharts", limits.MaxTreeSize)
	case n.Entries > limits.MaxFiles:
		return limits.Errorf("at %s, the chart with its subcharts has over %d files", file.Path, limits.MaxFiles)
	case file.Omit != "":
		return nil
	case isLoadedAsYAML(file.Path):
		text, err := file.Read()
		if err != nil {
			return err
		}
		return n.addYAML(file.Path, text)
	case path.Ext(file.Path) != ".tgz" || path.Base(path.Dir(file.Path)) != "charts":
		return nil
	}
	packed, err := file.Open()
	if err != nil {
		return err
	}
	defer packed.Close()
	return n.addArchive(file.Path, packed)
}

func isLoadedAsYAML(name string) bool {
	return slices.Contains([]string{chartFile, valuesFile, "Chart.lock", "requirements.yaml", "requirements.lock"}, path.Base(name))
}

func (n *chartBudget) addYAML(name string, text []byte) error {
	if err := filetree.CheckYAML(text); err != nil {
		return limits.Errorf("%s: %w", name, err)
	}
	n.items += yamlpos.Items(string(text))
	if n.items > yamlpos.MaxItems {
		return limits.Errorf("at %s, the values and metadata of the chart with its subcharts have over %d lines, commas and opening brackets", name, yamlpos.MaxItems)
	}
	return nil
}

// addArchive counts an archive's files without keeping them. It ignores a broken archive: Helm stops at the same
// place, and reports it.
func (n *chartBudget) addArchive(name string, packed io.Reader) error {
	unzipped, err := gzip.NewReader(packed)
	if err != nil {
		return nil
	}
	for files := tar.NewReader(limits.Reader(unzipped, limits.MaxUnpacked, name)); ; {
		header, err := files.Next()
		if _, overLimit := errors.AsType[*stages.Failure](err); overLimit {
			return err
		}
		if err != nil {
			return nil
		}
		within := path.Clean("/" + strings.ReplaceAll(header.Name, `\`, "/"))
		open := func() (io.ReadCloser, error) { return io.NopCloser(files), nil }
		err = n.add(snapshot.Entry{Path: name + within, Size: header.Size, Open: open})
		if _, overLimit := errors.AsType[*stages.Failure](err); overLimit {
			return err
		}
	}
}
