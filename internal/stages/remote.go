package stages

import (
	"context"
	"errors"
	"path"
	"strings"
)

// RemotesSlot is fetch's output for a Kustomization with remote bases or files
// by URL, and is empty for any other. With it, a render needs no network.
const RemotesSlot Slot[Remotes] = "remotes"

// OfflineReason is the [Failure] reason of a run that needs a remote, and has [Spec.Offline].
const OfflineReason = "Offline"

// ErrNotPinned means that an entry is remote, and is not among a run's [Remotes].
var ErrNotPinned = errors.New("fetch did not find it by following the kustomizations")

// Remotes is what a run's kustomizations name outside its source.
//
// A remote is named by its URL without credentials, and a repository's ends in a
// query: "https://host/org/repo?ref=v1". Its files have paths such as
// "https://host/org/repo?ref=v1//apps/web.yaml", and a file by URL has the URL for
// its path. No path of the source itself has two slashes in a row.
type Remotes struct {
	// Bases and Files map an entry, as it was written, to its path.
	Bases map[string]string `json:"bases,omitempty"`
	Files map[string]string `json:"files,omitempty"`
	// Pins holds what was fetched, by name. A revision is a commit, or a file's digest.
	Pins map[string]Artifact `json:"pins"`
}

// ReadTree returns a run's tree, through which its remotes can be read too.
func ReadTree(ctx context.Context, payloads *Payloads) (Tree, error) {
	tree, err := GetTree(ctx, payloads.Content, TreeSlot.Digest(payloads))
	if err != nil || RemotesSlot.Digest(payloads) == "" {
		return tree, err
	}
	tree.Remotes, err = RemotesSlot.Get(ctx, payloads)
	for name, pin := range tree.Remotes.Pins {
		remote, getErr := GetTree(ctx, payloads.Content, pin.Tree)
		tree.Mount(name, remote)
		err = errors.Join(err, getErr)
	}
	return tree, err
}

// Mount makes the files of a remote readable through t.
func (t *Tree) Mount(name string, remote Tree) {
	if t.mounts == nil {
		t.mounts = map[string]Tree{}
	}
	t.mounts[name] = remote
}

// SplitRemote returns the remote that a path is in, which is "" for the source itself, and the path within it.
func SplitRemote(name string) (remote, within string) {
	if !strings.Contains(name, "://") {
		return "", name
	}
	address, rest, isRepository := strings.Cut(name, "?")
	if !isRepository {
		return name, path.Base(name)
	}
	query, within, _ := strings.Cut(rest, "//")
	return address + "?" + query, within
}

// JoinRemote is the inverse of [SplitRemote].
func JoinRemote(remote, within string) string {
	switch {
	case remote == "":
		return within
	case strings.Contains(remote, "?"):
		return remote + "//" + within
	}
	return remote
}

// At returns the position of a line in the file at a path. A remote is its Source.
func At(file string, line int) Position {
	remote, within := SplitRemote(file)
	return Position{Source: remote, File: within, Line: line}
}

// Path is the inverse of [At].
func (p Position) Path() string {
	if strings.Contains(p.Source, "://") {
		return JoinRemote(p.Source, p.File)
	}
	return p.File
}
