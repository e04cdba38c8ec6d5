package filetree

// Lists and files are cut where their content says, and not at fixed offsets. So an edit or an insertion changes
// one part, and the store already has the others.

import (
	"hash/crc32"
	"slices"
)

// MaxPart bounds the entries of a part. A part has about twice minPart of them.
const (
	MaxPart = 256
	minPart = 64
)

// Cut divides a list into parts by the keys of its entries. A list of up to [MaxPart] entries stays whole.
func Cut[T any](entries []T, key func(T) string) (parts [][]T) {
	start := 0
	for i := 0; len(entries) > MaxPart && i < len(entries); i++ {
		size := i + 1 - start
		isBoundary := size >= minPart && crc32.ChecksumIEEE([]byte(key(entries[i])))%minPart == 0
		if isBoundary || size == MaxPart {
			parts = append(parts, entries[start:i+1])
			start = i + 1
		}
	}
	if start < len(entries) {
		parts = append(parts, entries[start:])
	}
	return parts
}

// FileParts returns the tree's files, as [Cut] divides them.
func (t Tree) FileParts() [][]File {
	return Cut(t.Files, func(file File) string { return file.Path })
}

// Split divides a large tree into trees that [Join] puts together again. A small tree is its own only part.
func (t Tree) Split() []Tree {
	if len(t.Files)+len(t.Omitted) <= MaxPart {
		return []Tree{t}
	}
	parts := []Tree{{ValuesFiles: t.ValuesFiles}}
	for _, files := range t.FileParts() {
		parts = append(parts, Tree{Files: files})
	}
	for _, omitted := range Cut(t.Omitted, func(omission Omission) string { return omission.Path }) {
		parts = append(parts, Tree{Omitted: omitted})
	}
	return parts
}

// Join is the inverse of [Tree.Split].
func Join(parts []Tree) (whole Tree) {
	if len(parts) == 1 {
		return parts[0]
	}
	files := make([][]File, len(parts))
	for i, part := range parts {
		files[i] = part.Files
		whole.Omitted = append(whole.Omitted, part.Omitted...)
		whole.ValuesFiles = append(whole.ValuesFiles, part.ValuesFiles...)
	}
	whole.Files = slices.Concat(files...)
	return whole
}

// The sizes of a file's pieces. A piece has about twice minPiece bytes.
const (
	pieceBits = 15
	minPiece  = 1 << pieceBits
	maxPiece  = 8 * minPiece
)

// CutPieces divides a file's content for [File.Pieces], by a rolling hash of the last 64 bytes.
func CutPieces(content []byte) (pieces [][]byte) {
	const spread = 0x9e3779b97f4a7c15 // an odd number with mixed bits
	var hash uint64
	start := 0
	for i, b := range content {
		hash = hash<<1 + (uint64(b)+1)*spread
		size := i + 1 - start
		isBoundary := size >= minPiece && hash>>(64-pieceBits) == 0
		if isBoundary || size == maxPiece || i == len(content)-1 {
			pieces = append(pieces, content[start:i+1])
			start = i + 1
		}
	}
	return pieces
}
