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
