package findings

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/yamlpos"
)

const fileUnlisted stages.Code = "file-unlisted"

// maxSearchedFiles bounds the search of a source for an object that no run has.
const maxSearchedFiles = 5000

// sourceFile names a file among those of all sources.
type sourceFile struct{ source, path string }

// loadedFiles returns the files that some run has loaded, as a manifest or as a patch.
func (a *analysis) loadedFiles() map[sourceFile]bool {
	if a.loaded == nil {
		a.loaded = map[sourceFile]bool{}
		for _, run := range a.runs {
			for _, step := range run.Steps() {
				a.loaded[sourceFile{run.Source, step.File}] = true
			}
		}
	}
	return a.loaded
}

// unloadedFileWith looks in the source of a reference for a manifest of the named object. It reports whether a run builds that file's folder.
func (a *analysis) unloadedFileWith(r reference) (file string, isBuilt bool) {
	run := r.from.Run()
	if run.IsRelease() || run.IsResourceSet() {
		return "", false
	}
	if a.unloaded[run.Source] == nil {
		a.unloaded[run.Source] = a.readUnloaded(run)
	}
	for _, candidate := range a.unloaded[run.Source] {
		if !strings.Contains(candidate.text, r.to.name) || !slices.ContainsFunc(run.Nodes(candidate.path), r.isDescribedBy) {
			continue
		}
		file = candidate.path
		if slices.ContainsFunc(a.runs, func(other *provenance.Run) bool { return other.Source == run.Source && builds(other, path.Dir(file)) }) {
			return file, true
		}
	}
	return file, false
}

func (r reference) isDescribedBy(document *yaml.Node) bool {
	namespace := yamlpos.Text(document, "metadata", "namespace")
	return yamlpos.Text(document, "kind") == r.to.kind && yamlpos.Text(document, "metadata", "name") == r.to.name && slices.Contains([]string{"", r.to.namespace}, namespace)
}

// fileText is a file that has been read, and not parsed.
type fileText struct{ path, text string }

func (a *analysis) readUnloaded(run *provenance.Run) []fileText {
	const maxSize = 64 << 10 // larger ones are generated
	files := []fileText{}
	for _, file := range run.Tree().Files {
		if mayHoldObjects(file.Path) && file.Size <= maxSize && !a.loadedFiles()[sourceFile{run.Source, file.Path}] && len(files) < maxSearchedFiles {
			files = append(files, fileText{file.Path, run.Text(file.Path)})
		}
	}
	return files
}

// findUnlistedFiles reports a manifest beside a kustomization that does not mention it, even in a comment.
func (a *analysis) findUnlistedFiles(*inventory) {
	searched := map[sourceFile]bool{}
	for _, run := range a.runs {
		for _, kustomization := range kustomizationsOf(run) {
			if !run.Complete() || searched[sourceFile{run.Source, kustomization}] {
				continue
			}
			searched[sourceFile{run.Source, kustomization}] = true
			for file := range run.Tree().Below(path.Dir(kustomization)) {
				isBeside := path.Dir(file.Path) == path.Dir(kustomization) && mayHoldObjects(file.Path)
				if isBeside && !a.loadedFiles()[sourceFile{run.Source, file.Path}] && !strings.Contains(run.Text(kustomization), path.Base(file.Path)) {
					a.reportUnlisted(run, file.Path, kustomization)
				}
			}
		}
	}
}

func (a *analysis) reportUnlisted(run *provenance.Run, file, kustomization string) {
	for _, document := range run.Nodes(file) {
		kind := yamlpos.Text(document, "kind")
		if name := yamlpos.Text(document, "metadata", "name"); kind != "" && name != "" {
			a.add(run, Finding{
				Code: fileUnlisted, Severity: stages.Note, Position: stages.At(file, document.Line), Title: "nothing loads a file",
				Detail: fmt.Sprintf("%s holds %s/%s, and no run loads it", file, kind, name), Fix: "add it to resources in " + kustomization + ", or delete it",
			})
			return
		}
	}
}
