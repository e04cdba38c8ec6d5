package filetree

import (
	"context"
	"fmt"
	"io/fs"
	"iter"
	"path"
	"slices"
	"strings"
)

// resolve returns the tree that holds a path, the name of that tree's remote, and the path within that tree.
func (t Tree) resolve(name string) (tree Tree, remote, within string) {
	remote, within = SplitRemote(name)
	if remote != "" {
		t = t.mounts[remote]
	}
	return t, remote, within
}

// Below yields the files in and under the folder dir, which is "." for the root.
func (t Tree) Below(dir string) iter.Seq[File] {
	if t.reads != nil {
		t.reads.Listings = append(t.reads.Listings, dir)
	}
	return t.below(dir)
}

func (t Tree) below(dir string) iter.Seq[File] {
	t, remote, dir := t.resolve(dir)
	prefix := strings.TrimPrefix(dir+"/", "./")
	first, _ := t.search(prefix)
	return func(yield func(File) bool) {
		for _, file := range t.Files[first:] {
			if !strings.HasPrefix(file.Path, prefix) {
				return
			}
			file.Path = JoinRemote(remote, file.Path)
			if !yield(file) {
				return
			}
		}
	}
}

// File returns the file at name, if there is one.
func (t Tree) File(name string) (File, bool) {
	if t.reads != nil {
		t.reads.Files = append(t.reads.Files, name)
	}
	t, _, within := t.resolve(name)
	i, found := t.search(within)
	if !found {
		return File{}, false
	}
	file := t.Files[i]
	file.Path = name
	return file, true
}

// HasFile reports whether name is a file of the tree.
func (t Tree) HasFile(name string) bool {
	_, found := t.File(name)
	return found
}

// HasFolder reports whether dir is a folder, even one whose files were all left out.
func (t Tree) HasFolder(dir string) bool {
	if t.reads != nil {
		t.reads.Folders = append(t.reads.Folders, dir)
	}
	t, _, dir = t.resolve(dir)
	for range t.below(dir) {
		return true
	}
	return dir == "." || slices.ContainsFunc(t.Omitted, func(o Omission) bool {
		isEmptyFolder := o.Why == OmitEmpty && o.Path == dir
		return isEmptyFolder || strings.HasPrefix(o.Path, dir+"/")
	})
}

// Read returns a file's bytes. For a missing file, the error wraps [fs.ErrNotExist].
func (t Tree) Read(ctx context.Context, content Content, name string) ([]byte, error) {
	file, found := t.File(name)
	if !found {
		return nil, t.Missing(name)
	}
	if len(file.Pieces) == 0 {
		return content.Get(ctx, file.Digest)
	}
	pieces := make([][]byte, len(file.Pieces))
	for i, digest := range file.Pieces {
		piece, err := content.Get(ctx, digest)
		if err != nil {
			return nil, err
		}
		pieces[i] = piece
	}
	return slices.Concat(pieces...), nil
}

// Missing returns an error that says why name is not in the tree.
func (t Tree) Missing(name string) error {
	if mounted, remote, within := t.resolve(name); remote != "" {
		return fmt.Errorf("in %s, %w", remote, mounted.Missing(within))
	}
	for _, omission := range t.Omitted {
		if omission.Covers(name) {
			return missingError(fmt.Sprintf("%s is not in the source: %s", name, omission.Explain()))
		}
	}
	if t.HasFolder(name) {
		return missingError(name + " is a folder, not a file")
	}
	for file := range t.Below(path.Dir(name)) {
		if strings.EqualFold(file.Path, name) {
			return missingError(fmt.Sprintf("%s does not exist, but %s does", name, file.Path))
		}
	}
	return missingError(name + " does not exist")
}

// Covers reports whether the source may have a file at name that the tree lacks.
func (o Omission) Covers(name string) bool {
	return o.Why != OmitEmpty && strings.HasPrefix(name+"/", o.Path+"/")
}

// Explain says why the path was left out.
func (o Omission) Explain() string {
	switch o.Why {
	case OmitSymlink:
		return o.Path + " is a symbolic link, and those are never followed"
	case OmitSubmodule:
		return o.Path + " is a Git submodule that was not fetched"
	case OmitSparse:
		return "spec.sparseCheckout leaves out " + o.Path
	case OmitEmpty:
		return o.Path + " is an empty folder"
	case OmitUntracked:
		return "Git ignores " + o.Path
	default:
		return "the source's ignore rules leave out " + o.Path
	}
}

func (t Tree) search(name string) (int, bool) {
	return slices.BinarySearchFunc(t.Files, name, func(file File, name string) int { return strings.Compare(file.Path, name) })
}

type missingError string

func (e missingError) Error() string { return string(e) }

func (missingError) Unwrap() error { return fs.ErrNotExist }
