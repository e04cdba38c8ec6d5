package git

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/go-git/go-git/v5/config"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/object"

	"github.com/sluice-gitops/sluice/stages/fetch/internal/failure"
	"github.com/sluice-gitops/sluice/stages/fetch/internal/limits"
	"github.com/sluice-gitops/sluice/stages/fetch/internal/snapshot"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
)

// checkout lists what git checkout would write. Nothing is written.
type checkout struct {
	*fetcher
	recurse bool
	// sparse is spec.sparseCheckout.
	sparse []string

	entries    []snapshot.Entry
	walked     limits.Budget
	submodules int
	unpacked   int64
	// missingSparse are the folders of sparse that the walk has not reached yet.
	missingSparse []string
}

// module is the repository or a submodule, and the folder that it fills.
type module struct {
	*remote
	folder string
	tree   plumbing.Hash
}

// list returns the entries of a commit. They can be read until the fetch ends.
func (c *checkout) list(ctx context.Context, from *remote, commit *object.Commit) ([]snapshot.Entry, error) {
	c.missingSparse = slices.Clone(c.sparse)
	if err := c.walk(ctx, module{remote: from, tree: commit.TreeHash}, "", commit.TreeHash); err != nil {
		from.mirror.corrupt = true
		return nil, err
	}
	if len(c.missingSparse) > 0 {
		return nil, operationFailure("spec.sparseCheckout names %q, which the commit does not have", c.missingSparse[0])
	}
	return c.entries, nil
}

func (c *checkout) walk(ctx context.Context, in module, folder string, hash plumbing.Hash) error {
	var tree object.Tree
	if err := in.mirror.decode(hash, plumbing.TreeObject, &tree); err != nil {
		return err
	}
	seen := make(map[string]bool, len(tree.Entries))
	for _, item := range tree.Entries {
		name := item.Name
		if seen[name] || !isValidName(name) {
			return failure.Newf(sourcev1.InvalidPathReason, "the commit has an entry %q in %q, which no checkout can have", name, path.Clean(folder))
		}
		seen[item.Name] = true
		if err := c.walked.Visit(path.Join(folder, item.Name)); err != nil {
			return err
		}
	}
	if len(c.entries)+len(tree.Entries) > cap(c.entries) { // append would copy a long list for each further quarter
		c.entries = slices.Grow(c.entries, len(c.entries)+len(tree.Entries))
	}
	// All entries are counted before the walk descends, since they stay in memory during the descent.
	for _, item := range tree.Entries {
		if err := c.add(ctx, in, path.Join(folder, item.Name), item); err != nil {
			return err
		}
	}
	return context.Cause(ctx)
}

// isValidName reports whether git checkout would write a tree entry of this name.
func isValidName(name string) bool {
	return name == path.Base(name) && !slices.Contains([]string{".", "..", "/", snapshot.GitFolder}, name)
}

func (c *checkout) add(ctx context.Context, in module, name string, item object.TreeEntry) error {
	c.missingSparse = slices.DeleteFunc(c.missingSparse, func(folder string) bool { return path.Clean(folder) == name || path.Clean(folder) == "." })
	omit := func(why filetree.OmitReason) error {
		c.entries = append(c.entries, snapshot.Entry{Path: name, Omit: why})
		return nil
	}
	switch {
	case !c.inSparse(name):
		return omit(filetree.OmitSparse)
	case item.Mode == filemode.Dir:
		return c.walk(ctx, in, name, item.Hash)
	case item.Mode == filemode.Symlink:
		return omit(filetree.OmitSymlink)
	case item.Mode == filemode.Submodule:
		address, err := c.submoduleURL(in, name)
		if err != nil || address == "" {
			return errors.Join(err, omit(filetree.OmitSubmodule))
		}
		if err := c.addSubmodule(ctx, in, name, address, item.Hash); err != nil {
			return fmt.Errorf("the submodule %s: %w", name, err)
		}
		return nil
	}
	objects := &in.mirror.objects // all that each entry's Open must keep
	blob, err := objects.find(item.Hash, plumbing.BlobObject)
	if err != nil {
		return err
	}
	c.entries = append(c.entries, snapshot.Entry{
		Path: name, Size: blob.size, Executable: item.Mode == filemode.Executable, Version: string(item.Hash[:]),
		Open: func() (io.ReadCloser, error) { return objects.open(blob) },
	})
	return nil
}

// inSparse matches by prefix as Flux does, so "app" also takes "apps".
func (c *checkout) inSparse(name string) bool {
	return len(c.sparse) == 0 || slices.ContainsFunc(c.sparse, func(folder string) bool {
		folder = strings.TrimPrefix(folder, "./")
		return strings.HasPrefix(name, folder) || strings.HasPrefix(folder, name+"/")
	})
}

// submoduleURL returns "" for a submodule that is not to be fetched, or that .gitmodules does not list.
func (c *checkout) submoduleURL(in module, name string) (string, error) {
	if !c.recurse {
		return "", nil
	}
	var root object.Tree
	if err := in.mirror.decode(in.tree, plumbing.TreeObject, &root); err != nil {
		return "", err
	}
	i := slices.IndexFunc(root.Entries, func(item object.TreeEntry) bool { return item.Name == ".gitmodules" })
	if i < 0 {
		return "", nil
	}
	blob, err := in.mirror.find(root.Entries[i].Hash, plumbing.BlobObject)
	if err != nil {
		return "", err
	}
	text, err := in.mirror.content(blob)
	if err != nil {
		return "", err
	}
	modules := config.NewModules()
	if modules.Unmarshal(text) != nil {
		return "", operationFailure("%s is invalid", path.Join(in.folder, ".gitmodules"))
	}
	for _, declared := range modules.Submodules {
		if path.Join(in.folder, declared.Path) == name {
			return declared.URL, nil
		}
	}
	return "", nil
}

func (c *checkout) addSubmodule(ctx context.Context, parent module, name, address string, hash plumbing.Hash) error {
	c.submodules++
	if c.submodules > limits.MaxSubmodules {
		return limits.Errorf("the source has over %d submodules", limits.MaxSubmodules)
	}
	access, err := c.submoduleEndpoint(parent.endpoint, address)
	if err != nil {
		return err
	}
	remote, err := c.dial(ctx, access)
	if err != nil {
		return classify(access, err)
	}
	commit, err := remote.commit(ctx, remote.resolveHash(hash))
	if err != nil {
		return classify(access, err)
	}
	c.unpacked += remote.mirror.spool.Size
	if c.unpacked > limits.MaxUnpacked {
		return limits.Exceeded("the size of the submodules", limits.MaxUnpacked)
	}
	return c.walk(ctx, module{remote, name, commit.TreeHash}, name, commit.TreeHash)
}
