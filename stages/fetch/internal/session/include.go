package session

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/fetch/internal/failure"
	"github.com/sluice-gitops/sluice/stages/fetch/internal/limits"
	"github.com/sluice-gitops/sluice/stages/fetch/internal/snapshot"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
)

// Include adds the files of spec.include to entries. The files are already stored, and the including source's
// ignore rules apply to them too.
func (s *Session) Include(ctx context.Context, entries []snapshot.Entry, includes []sourcespec.Include) ([]snapshot.Entry, error) {
	for i, include := range includes {
		tree, err := stages.GetTree(ctx, s.Payloads.Content, include.Tree)
		if err != nil {
			return nil, fmt.Errorf("spec.include[%d] (%s): %w", i, include.Name, err)
		}
		from := snapshot.Confine(include.FromPath)
		to := snapshot.Confine(include.ToPath)
		files, err := included(tree, from, to, entries)
		if err != nil {
			return nil, failure.Newf(failure.CopyReason, "spec.include[%d] (%s): %w", i, include.Name, err)
		}
		for _, file := range files {
			entries = append(entries, s.StoredEntry(ctx, file))
		}
		if len(entries) > limits.MaxEntries {
			return nil, limits.Errorf("the source has over %d files with its includes", limits.MaxEntries)
		}
	}
	return entries, nil
}

// included returns the files under the path from, moved to the path to. As in Flux, a file may replace a file, and
// nothing is merged into an existing folder.
func included(tree filetree.Tree, from, to string, present []snapshot.Entry) ([]filetree.File, error) {
	isFile := tree.HasFile(from)
	if !isFile && !tree.HasFolder(from) {
		return nil, fmt.Errorf("fromPath: %w", tree.Missing(from))
	}
	conflicts := func(e snapshot.Entry) bool {
		if strings.HasPrefix(e.Path, to+"/") {
			return true
		}
		needsFolder := strings.HasPrefix(to+"/", e.Path+"/")
		replacesFile := isFile && e.Path == to
		return e.Omit == "" && needsFolder && !replacesFile
	}
	if to == "." || slices.ContainsFunc(present, conflicts) {
		return nil, fmt.Errorf("toPath: the repository already has files at %s", to)
	}
	var files []filetree.File
	for _, file := range tree.Files {
		if from == "." || file.Path == from || strings.HasPrefix(file.Path, from+"/") {
			file.Path = path.Join(to, strings.TrimPrefix(file.Path+"/", from+"/"))
			files = append(files, file)
		}
	}
	return files, nil
}
