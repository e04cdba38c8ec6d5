package web

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"time"

	"github.com/fsnotify/fsnotify"
)

// editPause lets a save, or a git checkout, write all its files before they are read.
const editPause = 150 * time.Millisecond

// WatchFolders returns a channel that has a value once files below roots have changed. It is closed when ctx ends.
func WatchFolders(ctx context.Context, roots []string) (<-chan struct{}, error) {
	watcher, err := fsnotify.NewWatcher()
	if err != nil {
		return nil, err
	}
	for _, root := range roots {
		if err := watchBelow(watcher, root); err != nil {
			return nil, errors.Join(fmt.Errorf("watching %s: %w", root, err), watcher.Close())
		}
	}
	edits := make(chan struct{}, 1)
	go func() {
		defer close(edits)
		defer watcher.Close()
		var quiet <-chan time.Time
		var ready chan<- struct{}
		for {
			select {
			case <-ctx.Done():
				return
			case event := <-watcher.Events:
				if event.Has(fsnotify.Create) {
					_ = watchBelow(watcher, event.Name) // the folder may be gone already
				}
				quiet = time.After(editPause)
				ready = nil
			case <-watcher.Errors: // events were lost
				quiet = time.After(editPause)
				ready = nil
			case <-quiet:
				ready = edits
			case ready <- struct{}{}:
				ready = nil
			}
		}
	}()
	return edits, nil
}

func watchBelow(watcher *fsnotify.Watcher, root string) error {
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || !entry.IsDir(): // the render reports unreadable files
			return nil
		case entry.Name() == ".git":
			return fs.SkipDir
		}
		if err := watcher.Add(path); !errors.Is(err, fs.ErrPermission) && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return nil
	})
}
