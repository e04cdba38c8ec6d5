package fetch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
)

// gitFolder is a checkout's own record, or in a linked work tree a file that
// points to it. It is no part of the source.
const gitFolder = ".git"

func (f *fetcher) fetchFolder(ctx context.Context, folder sourcespec.Folder) (snapshot, error) {
	// The root holds even if a file turns into a symlink after it is listed.
	root, err := os.OpenRoot(folder.Path)
	if err != nil {
		return snapshot{}, failf(sourcev1.InvalidPathReason, "reading the source: %w", err)
	}
	defer root.Close()
	untracked, err := gitIgnored(ctx, folder.Path)
	if err != nil {
		return snapshot{}, failf(sourcev1.GitOperationFailedReason, "asking Git what it ignores in %s: %w", folder.Path, err)
	}
	entries, err := listFolder(ctx, root, untracked)
	if err == nil {
		entries, err = f.include(ctx, entries, folder.Includes)
	}
	if err != nil {
		return snapshot{}, err
	}
	return storeTree(ctx, f.payloads.Content, listing{entries: entries, filtered: true, ignore: folder.Ignore})
}

func listFolder(ctx context.Context, root *os.Root, untracked map[string]bool) ([]entry, error) {
	var entries []entry
	var walked budget
	err := fs.WalkDir(root.FS(), ".", func(path string, item fs.DirEntry, err error) error {
		if err != nil {
			return readFailure(fmt.Errorf("reading %s: %w", root.Name(), err))
		}
		if err := walked.visit(path); err != nil {
			return err
		}
		switch {
		case item.Name() == gitFolder:
			return skip(item)
		case untracked[path]:
			entries = append(entries, entry{path: path, omit: filetree.OmitUntracked})
			return skip(item)
		case item.Type()&fs.ModeSymlink != 0:
			entries = append(entries, entry{path: path, omit: filetree.OmitSymlink})
		case item.Type().IsRegular():
			info, err := item.Info()
			if err != nil {
				return err
			}
			entries = append(entries, entry{path: path, size: info.Size(), executable: info.Mode()&0o111 != 0, open: func() (io.ReadCloser, error) {
				file, err := root.Open(path)
				if err != nil {
					return nil, readFailure(err)
				}
				return file, nil
			}})
		}
		return ctx.Err()
	})
	return entries, err
}

// readFailure makes err final, unless its path went after it was listed, as an
// editor's scratch files do. The worker then lists the folder again.
func readFailure(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return stages.Fail(sourcev1.ReadOperationFailedReason, err)
}

// skip leaves item out of a walk. For a file, SkipDir would skip its siblings.
func skip(item fs.DirEntry) error {
	if item.IsDir() {
		return fs.SkipDir
	}
	return nil
}
