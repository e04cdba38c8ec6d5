package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/sluice-gitops/sluice/cmd/sluice/cli/internal/repoconfig"
	"github.com/sluice-gitops/sluice/stages/kit/gitcommand"
)

// repository is the checkout that a command works in. Its paths are absolute.
type repository struct {
	// top is the Git work tree, or else root.
	top string
	// root is --root, or its default.
	root string
	// folders has the folder of each PATH.
	folders []string
	// remotes are the URLs of the Git remotes.
	remotes []string

	config repoconfig.File
	// configDir has the .sluice.yaml, if there is one.
	configDir string
}

// openRepository finds the checkout around paths, or around the current folder if there are none.
func (f *checkoutFlags) openRepository(ctx context.Context, paths []string) (r repository, _ error) {
	for _, path := range paths {
		folder, err := f.folder(path)
		if err != nil {
			return r, usageError{err}
		}
		r.folders = append(r.folders, folder)
	}
	start, err := existingFolder(append(r.folders, ".")[0])
	if err != nil {
		return r, err
	}
	r.root, err = existingFolder(cmp.Or(f.root, defaultRoot(start)))
	if err != nil {
		return r, usagef("--root: %w", err)
	}
	for i, folder := range r.folders {
		if pathWithin(r.root, folder) == "" {
			return r, usagef("%s is outside the checkout %s", paths[i], r.root)
		}
	}
	r.top = cmp.Or(workTree(r.root), r.root)
	if workTree(r.root) != "" {
		r.remotes = remotesOf(ctx, r.top)
	}
	return r, r.readConfig()
}

// remotesOf returns nothing if git fails. A source with this repository's URL is then fetched.
func remotesOf(ctx context.Context, dir string) (urls []string) {
	settings, _ := gitcommand.Git{Dir: dir}.Run(ctx, "config", "--get-regexp", `^remote\..*\.url$`)
	for setting := range strings.Lines(settings) {
		_, url, _ := strings.Cut(strings.TrimSpace(setting), " ")
		urls = append(urls, url)
	}
	return urls
}

// readConfig reads the .sluice.yaml of the root, or else that of the work tree.
func (r *repository) readConfig() error {
	r.configDir = r.root
	if _, err := os.Lstat(filepath.Join(r.root, repoconfig.Name)); err != nil {
		r.configDir = r.top
	}
	file, err := r.configPath(repoconfig.Name)
	if errors.Is(err, os.ErrNotExist) {
		return nil
	}
	if err == nil {
		r.config, err = parseFile(file, repoconfig.Parse)
	}
	if err != nil {
		return usagef("%s: %w", repoconfig.Name, err)
	}
	return nil
}

// configPath resolves a path of .sluice.yaml. A pull request can edit that file, so it must not lead out of the repository.
func (r *repository) configPath(written string) (string, error) {
	found, err := existingPath(filepath.Join(r.configDir, written))
	switch {
	case errors.Is(err, os.ErrNotExist) && filepath.IsLocal(written):
		return "", fmt.Errorf("%s: %w", written, os.ErrNotExist)
	case filepath.IsAbs(written) || errors.Is(err, os.ErrNotExist) || (err == nil && pathWithin(r.top, found) == ""):
		return "", fmt.Errorf("%s is outside the repository, which only a flag can name", written)
	}
	return found, err
}

// configFolder is [repository.configPath] for a folder.
func (r *repository) configFolder(written string) (string, error) {
	found, err := r.configPath(written)
	if info, statErr := os.Stat(found); err == nil && statErr == nil && !info.IsDir() {
		return "", fmt.Errorf("%s is a file; name the folder that holds it", written)
	}
	return found, err
}
