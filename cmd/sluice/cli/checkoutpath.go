package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/go-git/go-git/v5"

	"github.com/sluice-gitops/sluice/internal/preview"
)

// pathAndSubject takes the two arguments in either order. PATH is the current folder if it is left out.
func (f *checkoutFlags) pathAndSubject(args []string) (path, subject string) {
	if len(args) == 1 {
		return ".", args[0]
	}
	_, firstErr := f.folder(args[0])
	if _, err := f.folder(args[1]); err == nil && firstErr != nil {
		return args[1], args[0]
	}
	return args[0], args[1]
}

// folder finds PATH from the current folder, or else from --root.
func (f *checkoutFlags) folder(path string) (string, error) {
	dir, err := existingFolder(path)
	if errors.Is(err, os.ErrNotExist) && f.root != "" && !filepath.IsAbs(path) {
		return existingFolder(filepath.Join(f.root, path))
	}
	return dir, err
}

// locate sets the checkout's root, the path within it, and its Git remotes in options.
func (f *checkoutFlags) locate(path string, options *preview.Options) error {
	dir, err := f.folder(path)
	if err != nil {
		return usageError{err}
	}
	options.Root, err = existingFolder(cmp.Or(f.root, defaultRoot(dir)))
	if err != nil {
		return usagef("--root: %w", err)
	}
	relative, err := filepath.Rel(options.Root, dir)
	if err != nil || !filepath.IsLocal(relative) {
		return usagef("%s is outside the checkout %s", path, options.Root)
	}
	options.Path = filepath.ToSlash(relative)
	if repository, err := openRepository(options.Root); err == nil {
		remotes, _ := repository.Remotes() // without remotes, a source with this repository's URL is fetched
		for _, remote := range remotes {
			options.Remotes = append(options.Remotes, remote.Config().URLs...)
		}
	}
	return nil
}

// defaultRoot returns the Git work tree around dir, or else the current folder if that holds dir.
func defaultRoot(dir string) string {
	if root := workTree(dir); root != "" {
		return root
	}
	if here, err := existingFolder("."); err == nil {
		if relative, err := filepath.Rel(here, dir); err == nil && filepath.IsLocal(relative) {
			return here
		}
	}
	return dir
}

// workTree returns the root of the Git work tree that contains dir, or "".
func workTree(dir string) string {
	for ; ; dir = filepath.Dir(dir) {
		if _, err := os.Lstat(filepath.Join(dir, git.GitDirName)); err == nil {
			return dir
		}
		if dir == filepath.Dir(dir) {
			return ""
		}
	}
}

func openRepository(dir string) (*git.Repository, error) {
	return git.PlainOpenWithOptions(dir, &git.PlainOpenOptions{DetectDotGit: true, EnableDotGitCommonDir: true})
}

// existingFolder returns the absolute path of a folder that the user named.
func existingFolder(path string) (string, error) {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, os.ErrNotExist):
		return "", fmt.Errorf("%s: %w", path, os.ErrNotExist)
	case err != nil:
		return "", err
	case !info.IsDir():
		return "", fmt.Errorf("%s is a file; name the folder that holds it", path)
	}
	path, err = filepath.Abs(path)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(path)
}
