// Package folder reads a source from this machine's disk, for a preview of a checkout. Start at [Fetch].
package folder

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/fetch/internal/failure"
	"github.com/sluice-gitops/sluice/stages/fetch/internal/limits"
	"github.com/sluice-gitops/sluice/stages/fetch/internal/session"
	"github.com/sluice-gitops/sluice/stages/fetch/internal/snapshot"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
)

// Fetch stores the files of a folder that a commit would have, after Flux's ignore rules.
func Fetch(ctx context.Context, s *session.Session, folder sourcespec.Folder) (snapshot.Snapshot, error) {
	if !s.Folders {
		return snapshot.Snapshot{}, failure.Newf(failure.UnsupportedReason, "this worker does not read folders")
	}
	// os.Root confines the reads even if a file turns into a symlink after it is listed.
	root, err := os.OpenRoot(folder.Path)
	if err != nil {
		return snapshot.Snapshot{}, failure.Newf(sourcev1.InvalidPathReason, "reading the source: %w", err)
	}
	defer root.Close()
	untracked, err := gitIgnored(ctx, folder.Path)
	if err != nil {
		return snapshot.Snapshot{}, failure.Newf(sourcev1.GitOperationFailedReason, "asking Git what it ignores in %s: %w", folder.Path, err)
	}
	entries, err := listFolder(ctx, root, untracked)
	if err == nil {
		entries, err = s.Include(ctx, entries, folder.Includes)
	}
	if err != nil {
		return snapshot.Snapshot{}, err
	}
	tree, _, err := snapshot.Store(ctx, s.Payloads.Content, snapshot.Listing{Entries: entries, Filtered: true, Ignore: folder.Ignore}, snapshot.Memo{})
	return tree, err
}

func listFolder(ctx context.Context, root *os.Root, untracked map[string]bool) ([]snapshot.Entry, error) {
	var entries []snapshot.Entry
	var walked limits.Budget
	err := fs.WalkDir(root.FS(), ".", func(path string, item fs.DirEntry, err error) error {
		if err != nil {
			return readFailure(fmt.Errorf("reading %s: %w", root.Name(), err))
		}
		if err := walked.Visit(path); err != nil {
			return err
		}
		switch {
		case item.Name() == snapshot.GitFolder:
			return skip(item)
		case untracked[path]:
			entries = append(entries, snapshot.Entry{Path: path, Omit: filetree.OmitUntracked})
			return skip(item)
		case item.Type()&fs.ModeSymlink != 0:
			entries = append(entries, snapshot.Entry{Path: path, Omit: filetree.OmitSymlink})
		case item.Type().IsRegular():
			info, err := item.Info()
			if err != nil {
				return err
			}
			entries = append(entries, snapshot.Entry{Path: path, Size: info.Size(), Executable: info.Mode()&0o111 != 0, Open: func() (io.ReadCloser, error) {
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

// readFailure makes err permanent, unless the file was removed after it was listed, as an editor's temporary files
// are. In that case the worker retries, and lists the folder again.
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
