package filetree

import (
	"crypto/sha256"
	"encoding/binary"
	"slices"
	"strconv"
)

// Reads lists the paths that a render read or looked for. It holds no content, so it usually stays the
// same from one commit to the next.
type Reads struct {
	// Files were read or looked for, present or not.
	Files []string `json:"files,omitempty"`
	// Folders were checked for existence. Listings were listed recursively.
	Folders  []string `json:"folders,omitempty"`
	Listings []string `json:"listings,omitempty"`
}

// Recording returns a copy of the tree that records each access in reads. The copy is not safe for concurrent use.
func (t Tree) Recording(reads *Reads) Tree {
	t.reads = reads
	return t
}

// With returns the union of both, sorted and without duplicates.
func (r Reads) With(more Reads) Reads {
	union := func(a, b []string) []string { return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b)))) }
	return Reads{union(r.Files, more.Files), union(r.Folders, more.Folders), union(r.Listings, more.Listings)}
}

// Add appends the paths of more, without sorting.
func (r *Reads) Add(more Reads) {
	r.Files = append(r.Files, more.Files...)
	r.Folders = append(r.Folders, more.Folders...)
	r.Listings = append(r.Listings, more.Listings...)
}

// Since returns the paths that were recorded after r was copied to earlier.
func (r Reads) Since(earlier Reads) Reads {
	return Reads{}.With(Reads{r.Files[len(earlier.Files):], r.Folders[len(earlier.Folders):], r.Listings[len(earlier.Listings):]})
}

// Fingerprint is a hash of some paths and of what a tree has at those paths.
type Fingerprint [sha256.Size]byte

// Fingerprint hashes what tree has at r's paths. It records no access.
func (r Reads) Fingerprint(tree Tree) Fingerprint {
	tree.reads = nil
	var all []byte
	write := func(fields ...string) {
		for _, field := range fields {
			all = append(binary.AppendUvarint(all, uint64(len(field))), field...)
		}
	}
	for _, path := range r.Files {
		file, _ := tree.File(path)
		write("file", path, file.Digest)
	}
	for _, dir := range r.Folders {
		write("folder", dir, strconv.FormatBool(tree.HasFolder(dir)))
	}
	for _, dir := range r.Listings {
		for file := range tree.Below(dir) {
			write("below", dir, file.Path)
		}
	}
	return sha256.Sum256(all)
}

// Unchanged reports whether two trees are equal at r's paths, so that both give the same render. That
// holds only for a render that succeeded, since an error may also say why a file is missing.
func (r Reads) Unchanged(a, b Tree) bool { return r.Fingerprint(a) == r.Fingerprint(b) }
