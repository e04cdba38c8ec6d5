package stages

import (
	"iter"
	"slices"
	"strings"
)

// ReadsSlot is an output of build, and of each later stage that reads more of the tree.
const ReadsSlot Slot[Reads] = "reads"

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

// Agree reports whether two trees give the same answers, so that a render of one is a render of the other.
func (r Reads) Agree(a, b Tree) bool {
	return !slices.ContainsFunc(r.Files, func(path string) bool {
		inA, _ := a.File(path)
		inB, _ := b.File(path)
		return inA.Digest != inB.Digest
	}) && !slices.ContainsFunc(r.Folders, func(dir string) bool {
		return a.HasFolder(dir) != b.HasFolder(dir)
	}) && !slices.ContainsFunc(r.Listings, func(dir string) bool {
		return !slices.Equal(pathsOf(a.Below(dir)), pathsOf(b.Below(dir)))
	})
}

func pathsOf(files iter.Seq[File]) (paths []string) {
	for file := range files {
		paths = append(paths, file.Path)
	}
	return paths
}

// IsRenderOutput reports whether a later run needs a slot to take a render over.
// It leaves out the inputs, and what only passes from one rendering stage to the next.
func IsRenderOutput(slot string) bool {
	outputs := []string{string(ObjectsSlot), string(PostBuiltSlot), string(LiveTextsSlot), string(DecryptionSlot), string(ReadsSlot)}
	return slices.Contains(outputs, slot) || strings.HasPrefix(slot, string(TraceSlot("")))
}
