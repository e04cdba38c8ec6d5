package filetree

import (
	"maps"
	"slices"
)

// Change is a file that differs between two trees.
type Change struct {
	Path    string
	Added   bool
	Removed bool
}

// Compare returns the files that were added, edited or removed.
func Compare(before, after Tree) (changes []Change) {
	digests := make(map[string]string, len(before.Files))
	for _, file := range before.Files {
		digests[file.Path] = file.Digest
	}
	for _, file := range after.Files {
		if digests[file.Path] != file.Digest {
			changes = append(changes, Change{Path: file.Path, Added: digests[file.Path] == ""})
		}
		delete(digests, file.Path)
	}
	for _, name := range slices.Sorted(maps.Keys(digests)) {
		changes = append(changes, Change{Path: name, Removed: true})
	}
	return changes
}
