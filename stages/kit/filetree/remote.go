package filetree

import (
	"errors"
	"path"
	"strings"
)

// ErrNotPinned means that an entry is remote, and is not among a run's [Remotes].
var ErrNotPinned = errors.New("fetch did not find it by following the kustomizations")

// Remotes is what a run's kustomizations name outside its source.
//
// A remote's name is its URL without credentials. A repository's name ends in a query, as in
// "https://host/org/repo?ref=v1", and its files have paths such as
// "https://host/org/repo?ref=v1//apps/web.yaml". The path of a single remote file is its URL. No path
// in the source itself has two slashes in a row.
type Remotes struct {
	// Bases and Files map an entry, as it was written, to its path.
	Bases map[string]string `json:"bases,omitempty"`
	Files map[string]string `json:"files,omitempty"`
	// Pins holds what was fetched, by name. A revision is a commit, or a file's digest.
	Pins map[string]Artifact `json:"pins"`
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
