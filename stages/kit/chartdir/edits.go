package chartdir

import (
	"bytes"
	"context"
	"errors"
	"path"
	"slices"
	"strings"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"

	"github.com/sluice-gitops/sluice/stages/kit/filetree"
)

// byteOrderMark is what Helm takes off the start of each file.
const byteOrderMark = "\ufeff"

// Paths returns the folder of a chart and then its values files, as paths of its source's tree.
func Paths(spec sourcev1.HelmChartSpec) (paths []string) {
	for _, name := range slices.Insert(slices.Clone(spec.ValuesFiles), 0, spec.Chart) {
		paths = append(paths, path.Join(".", path.Clean("/"+name)))
	}
	return paths
}

// Edits returns the files of a chart's source that its package lacks or has in another form, and that a render may read.
// A chart is packaged again only when its version changes, so such an edit can stay without effect for any time.
func Edits(ctx context.Context, content filetree.Content, spec sourcev1.HelmChartSpec, source, packaged filetree.Tree) (edits []filetree.Change, _ error) {
	paths := Paths(spec)
	files, err := Files(ctx, content, source, paths[0])
	if err != nil {
		return nil, err
	}
	inPackage := map[string]filetree.File{}
	for _, file := range packaged.Files {
		_, within, _ := strings.Cut(file.Path, "/")
		inPackage[within] = file
	}
	for _, file := range files {
		other, found := inPackage[file.Path]
		isMerged := file.Path == "values.yaml" && len(spec.ValuesFiles) > 0
		isRenamed := !found && strings.HasPrefix(file.Path, "charts/") // a subchart is unpacked, into a folder of its own name
		if isMerged || isRenamed || isMetadata(file.Path) {
			continue
		}
		same, err := hasSameText(ctx, content, file, other)
		if err != nil {
			return nil, err
		}
		if !same {
			edits = append(edits, filetree.Change{Path: path.Join(paths[0], file.Path), Added: !found})
		}
	}
	for _, merged := range packaged.ValuesFiles {
		name := Paths(sourcev1.HelmChartSpec{Chart: merged.Path})[0]
		if file, found := source.File(name); found && file.Digest != merged.Digest {
			edits = append(edits, filetree.Change{Path: name})
		}
	}
	return edits, nil
}

// isMetadata is true of documents, and of the files that Helm writes anew as it packages.
func isMetadata(name string) bool {
	rewritten := []string{"Chart.yaml", "Chart.lock", "requirements.yaml", "requirements.lock"}
	return path.Ext(name) == ".md" || slices.Contains(rewritten, path.Base(name))
}

func hasSameText(ctx context.Context, content filetree.Content, file, packaged filetree.File) (bool, error) {
	if packaged.Digest == "" || file.Size != packaged.Size+int64(len(byteOrderMark)) {
		return file.Digest == packaged.Digest, nil
	}
	text, err := content.Get(ctx, file.Digest)
	packagedText, packagedErr := content.Get(ctx, packaged.Digest)
	return bytes.Equal(bytes.TrimPrefix(text, []byte(byteOrderMark)), packagedText), errors.Join(err, packagedErr)
}
