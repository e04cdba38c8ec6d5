// Package snapshot turns the [Listing] of a source into a stored tree, after the ignore rules and the size
// limits. Start at [Store].
package snapshot

import (
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
	"github.com/sluice-gitops/sluice/stages/kit/phrase"
	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
)

// Entry is a regular file of a source, or a path that is left out of its tree.
type Entry struct {
	Path string
	// Omit is empty for a regular file.
	Omit filetree.OmitReason

	Size       int64
	Executable bool
	// Open may be called for several entries at once.
	Open func() (io.ReadCloser, error)
	// Version, if the source has one, changes whenever the content does.
	Version string
	// Digest or Pieces is set if the store has the content already.
	Digest string
	Pieces []string
	// HasPolicy goes with Digest.
	HasPolicy bool
}

// Read returns the file's content, and fails if its size is not the listed one.
func (e Entry) Read() ([]byte, error) {
	reader, err := e.Open()
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", e.Path, err)
	}
	defer reader.Close()
	content, err := io.ReadAll(io.LimitReader(reader, e.Size+1))
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", e.Path, err)
	}
	if int64(len(content)) != e.Size {
		return nil, fmt.Errorf("%s changed while it was read", e.Path)
	}
	return content, nil
}

// Listing is what a source holds.
type Listing struct {
	// Entries are in any order. Of two entries with the same path, the later one wins.
	Entries []Entry
	// Filtered applies Flux's ignore rules, and those of ignore, which is spec.ignore.
	Filtered bool
	Ignore   *string
	Details  sourcespec.SourceDetails
	// ValuesFiles are a chart's, and are stored already.
	ValuesFiles []filetree.File
	// Concurrency, if set, is how many entries to read at once.
	Concurrency int
}

// Snapshot is a stored tree.
type Snapshot struct {
	Digest, Revision string
	Details          sourcespec.SourceDetails
	// Files counts the tree's files.
	Files int
	// Unchanged is set if the snapshot came from the cache.
	Unchanged bool
}

// Summary returns the stage's summary, such as "3 files, unchanged".
func (s Snapshot) Summary() string {
	summary := phrase.Count(s.Files, "file", "files")
	if signer := s.Details.Verification.Signer; signer != "" {
		summary += ", signed by " + signer
	}
	if s.Unchanged {
		summary += ", unchanged"
	}
	return summary
}

// IsComplete reports whether the store still has the tree and every file in it.
func (s Snapshot) IsComplete(ctx context.Context, content stages.Content) bool {
	tree, err := stages.GetTree(ctx, content, s.Digest)
	if err == nil {
		_, err = stages.TreeParts(ctx, content, s.Digest)
	}
	if err == nil && s.Details.Archive != "" {
		_, err = content.Get(ctx, s.Details.Archive)
	}
	var digests []string
	for _, file := range slices.Concat(tree.Files, tree.ValuesFiles) {
		digests = append(digests, file.Digests()...)
	}
	for i := 0; err == nil && i < len(digests); i++ {
		_, err = content.Get(ctx, digests[i])
	}
	return err == nil
}
