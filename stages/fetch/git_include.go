package fetch

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
)

// include adds the files of other sources. They are stored already, and the
// ignore rules of this one apply to them too.
func (f *fetcher) include(ctx context.Context, entries []entry, includes []sourcespec.Include) ([]entry, error) {
	for i, include := range includes {
		tree, err := stages.GetTree(ctx, f.payloads.Content, include.Tree)
		if err != nil {
			return nil, fmt.Errorf("spec.include[%d] (%s): %w", i, include.Name, err)
		}
		from, to := inside(include.FromPath), inside(include.ToPath)
		files, err := included(tree, from, to, entries)
		if err != nil {
			return nil, failf(reasonCopyFailure, "spec.include[%d] (%s): %w", i, include.Name, err)
		}
		for _, file := range files {
			entries = append(entries, f.stored(ctx, file))
		}
		if len(entries) > maxEntries {
			return nil, tooLarge("the source has over %d files with its includes", maxEntries)
		}
	}
	return entries, nil
}

// inside cleans a path as Flux does, for which ".." stops at the root.
func inside(name string) string { return path.Join(".", path.Clean("/"+name)) }

// included returns the files at from, moved to to. As in Flux, a file may
// replace a file, and nothing is merged into a folder that exists.
func included(tree filetree.Tree, from, to string, present []entry) ([]filetree.File, error) {
	isFile := tree.HasFile(from)
	if !isFile && !tree.HasFolder(from) {
		return nil, fmt.Errorf("fromPath: %w", tree.Missing(from))
	}
	if to == "." || slices.ContainsFunc(present, func(e entry) bool {
		return strings.HasPrefix(e.path, to+"/") || e.omit == "" && (strings.HasPrefix(to, e.path+"/") || e.path == to && !isFile)
	}) {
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
