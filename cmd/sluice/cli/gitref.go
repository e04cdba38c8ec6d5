package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/sluice-gitops/sluice/internal/preview"
	"github.com/sluice-gitops/sluice/stages/kit/gitcommand"
)

// revision is a copy of a repository's files at a commit, in a temporary folder.
type revision struct {
	// top is the work tree, and files its copy within scratch.
	top, scratch, files string
}

// exportRevision copies the files of the commit that ref names. Call remove when they are no longer needed.
func exportRevision(ctx context.Context, top, ref string) (*revision, error) {
	if workTree(top) == "" {
		return nil, usagef("%s is in no Git repository, so there is no %s to compare with", top, ref)
	}
	commit, err := resolveRef(ctx, gitcommand.Git{Dir: top}, ref)
	if err != nil {
		return nil, err
	}
	scratch, err := os.MkdirTemp("", "sluice-ref-")
	if err != nil {
		return nil, err
	}
	exported := &revision{top: top, scratch: scratch, files: filepath.Join(scratch, "files")}
	// Unlike git archive, an index of its own keeps the files that are marked export-ignore.
	git := gitcommand.Git{Dir: top, Env: []string{"GIT_INDEX_FILE=" + filepath.Join(scratch, "index")}}
	err = os.Mkdir(exported.files, 0o700)
	if err == nil {
		_, err = git.Run(ctx, "-c", "core.splitIndex=false", "-c", "core.sparseCheckout=false", "read-tree", commit)
	}
	if err == nil {
		_, err = git.Run(ctx, "-c", "core.sparseCheckout=false", "checkout-index", "--all", "--prefix="+exported.files+"/")
	}
	if err != nil {
		exported.remove()
		return nil, fmt.Errorf("reading the files of %s: %w", ref, err)
	}
	return exported, nil
}

// resolveRef returns the commit that ref names. As for git diff, A...B names the commit at which B has left A.
func resolveRef(ctx context.Context, git gitcommand.Git, ref string) (string, error) {
	args := []string{"rev-parse", "--verify", "--quiet", "--end-of-options", ref + "^{commit}"}
	if from, to, isRange := strings.Cut(ref, "..."); isRange {
		args = []string{"merge-base", "--end-of-options", cmp.Or(from, "HEAD"), cmp.Or(to, "HEAD")}
	}
	commit, err := git.Run(ctx, args...)
	if err == nil {
		return strings.TrimSpace(commit), nil
	}
	shallow, shallowErr := git.Run(ctx, "rev-parse", "--is-shallow-repository")
	switch {
	case shallowErr != nil:
		return "", fmt.Errorf("--ref %s: %w", ref, shallowErr)
	case strings.TrimSpace(shallow) == "true":
		return "", usagef("--ref %s names no commit of this shallow clone; fetch more of its history, as with git fetch --unshallow", ref)
	}
	return "", usagef("--ref %s names no commit", ref)
}

func (r *revision) remove() { _ = os.RemoveAll(r.scratch) }

// at returns the copy of a file or a folder of the work tree. It returns "" if the commit lacks that, or has a symbolic link on the way.
func (r *revision) at(name string) string {
	relative := pathWithin(r.top, name)
	files, filesErr := existingPath(r.files)
	found, err := existingPath(filepath.Join(r.files, relative))
	if relative == "" || errors.Join(filesErr, err) != nil || pathWithin(files, found) != relative {
		return ""
	}
	return found
}

// of returns the cluster as it was at the commit, or nil if its folder did not exist. A stand-in that the commit lacks stays as it is.
func (r *revision) of(now *cluster) *cluster {
	folder := cmp.Or(now.earlierFolder, now.folder)
	if r.at(folder) == "" || pathWithin(now.Options.Root, folder) == "" {
		return nil
	}
	then := *now
	then.Repository = r.at(r.top)
	then.Options = r.optionsOf(now.Options)
	then.Options.Path = pathWithin(now.Options.Root, folder)
	return &then
}

func (r *revision) optionsOf(options preview.Options) preview.Options {
	moved := func(paths map[string]string) map[string]string {
		copies := map[string]string{}
		for key, name := range paths {
			copies[key] = cmp.Or(r.at(name), name)
		}
		return copies
	}
	options.Root = r.at(options.Root)
	options.Folders = moved(options.Folders)
	options.Bases = moved(options.Bases)
	return options
}
