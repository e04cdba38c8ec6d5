package filetree

import (
	"crypto/sha256"
	"encoding/binary"
	"slices"
	"strconv"
)

// Reads are the questions that a render put to its tree, each list in order.
// It holds no answer, so it stays the same from one commit to the next.
type Reads struct {
	// Files were read or looked for, present or not.
	Files []string `json:"files,omitempty"`
	// Folders were looked for, and Listings listed with all below them.
	Folders  []string `json:"folders,omitempty"`
	Listings []string `json:"listings,omitempty"`
}

// Noting returns the tree, but that it adds each question to reads. It is for one goroutine.
func (t Tree) Noting(reads *Reads) Tree {
	t.reads = reads
	return t
}

// With returns the questions of both, in order and each once.
func (r Reads) With(more Reads) Reads {
	unite := func(a, b []string) []string { return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b)))) }
	return Reads{unite(r.Files, more.Files), unite(r.Folders, more.Folders), unite(r.Listings, more.Listings)}
}

// Add appends the questions of more, as they are.
func (r *Reads) Add(more Reads) {
	r.Files, r.Folders, r.Listings = append(r.Files, more.Files...), append(r.Folders, more.Folders...), append(r.Listings, more.Listings...)
}

// Since returns the questions that were noted after r was copied to earlier.
func (r Reads) Since(earlier Reads) Reads {
	return Reads{}.With(Reads{r.Files[len(earlier.Files):], r.Folders[len(earlier.Folders):], r.Listings[len(earlier.Listings):]})
}

// Fingerprint is a hash of questions and a tree's answers to them.
type Fingerprint [sha256.Size]byte

// Answers puts the questions to a tree, which does not note them.
func (r Reads) Answers(tree Tree) Fingerprint {
	tree.reads = nil
	var all []byte
	say := func(words ...string) {
		for _, word := range words {
			all = append(binary.AppendUvarint(all, uint64(len(word))), word...)
		}
	}
	for _, path := range r.Files {
		file, _ := tree.File(path)
		say("file", path, file.Digest)
	}
	for _, dir := range r.Folders {
		say("folder", dir, strconv.FormatBool(tree.HasFolder(dir)))
	}
	for _, dir := range r.Listings {
		for file := range tree.Below(dir) {
			say("below", dir, file.Path)
		}
	}
	return sha256.Sum256(all)
}

// Agree reports whether two trees give the same answers, so that a render of one is a render of the other.
// That holds only for a render that succeeded: an error may also tell why a file is missing.
func (r Reads) Agree(a, b Tree) bool { return r.Answers(a) == r.Answers(b) }
