package cli

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// folder finds PATH from the current folder, or else from --root.
func (f *checkoutFlags) folder(path string) (string, error) {
	dir, err := existingFolder(path)
	if errors.Is(err, os.ErrNotExist) && f.root != "" && !filepath.IsAbs(path) {
		return existingFolder(filepath.Join(f.root, path))
	}
	return dir, err
}

// defaultRoot returns the Git work tree around dir, or else the current folder if that holds dir.
func defaultRoot(dir string) string {
	if root := workTree(dir); root != "" {
		return root
	}
	if here, err := existingFolder("."); err == nil && pathWithin(here, dir) != "" {
		return here
	}
	return dir
}

// pathWithin returns the slash-separated path from dir to name, or "" if name is outside dir.
func pathWithin(dir, name string) string {
	relative, err := filepath.Rel(dir, name)
	if err != nil || !filepath.IsLocal(relative) {
		return ""
	}
	return filepath.ToSlash(relative)
}

// workTree returns the root of the Git work tree that contains dir, or "".
func workTree(dir string) string {
	for ; ; dir = filepath.Dir(dir) {
		if _, err := os.Lstat(filepath.Join(dir, ".git")); err == nil {
			return dir
		}
		if dir == filepath.Dir(dir) {
			return ""
		}
	}
}

// existingFolder is [existingPath] for a folder.
func existingFolder(path string) (string, error) {
	if info, err := os.Stat(path); err == nil && !info.IsDir() {
		return "", fmt.Errorf("%s is a file; name the folder that holds it", path)
	}
	return existingPath(path)
}

// existingPath returns the absolute path, with no symbolic link in it, of a file or a folder that the user named.
func existingPath(path string) (string, error) {
	_, err := os.Stat(path)
	if errors.Is(err, os.ErrNotExist) {
		return "", fmt.Errorf("%s: %w", path, os.ErrNotExist)
	}
	if err == nil {
		path, err = filepath.Abs(path)
	}
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(path)
}
