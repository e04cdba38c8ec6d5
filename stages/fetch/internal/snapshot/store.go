package snapshot

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/fetch/internal/limits"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
)

// CheckSizes refuses a tree by its listing, before any of it is read.
func CheckSizes(files []Entry) error {
	if len(files) > limits.MaxFiles {
		return limits.Errorf("the source has %d files, and the limit is %d: %s", len(files), limits.MaxFiles, limits.IgnoreAdvice)
	}
	var total int64
	for _, file := range files {
		if file.Size > limits.MaxFileSize {
			return limits.Errorf("%s is over the limit of %d MiB for a file: %s", file.Path, limits.MaxFileSize>>20, limits.IgnoreAdvice)
		}
		total += file.Size
	}
	if total > limits.MaxTreeSize {
		return limits.Errorf("the source has %d MiB of files, and the limit is %d: %s", total>>20, limits.MaxTreeSize>>20, limits.IgnoreAdvice)
	}
	return nil
}

// concurrentPuts hides the round trips to the store.
const concurrentPuts = 8

// Store stores what the ignore rules leave of a listing, and returns the memo for the next call.
func Store(ctx context.Context, content stages.Content, listed Listing, last Memo) (Snapshot, Memo, error) {
	entries := listed.Entries
	slices.Reverse(entries) // Compact keeps the first
	slices.SortStableFunc(entries, func(a, b Entry) int { return strings.Compare(a.Path, b.Path) })
	entries = slices.CompactFunc(entries, func(a, b Entry) bool { return a.Path == b.Path })
	rules, err := loadIgnoreRules(entries, listed)
	if err != nil {
		return Snapshot{}, Memo{}, err
	}
	if rules.hash == last.rules {
		rules.kept = last.files
	}
	kept, omitted := rules.partition(entries)
	last.markStored(kept)
	if err := CheckSizes(kept); err != nil {
		return Snapshot{}, Memo{}, err
	}
	files, err := storeFiles(ctx, content, kept, cmp.Or(listed.Concurrency, concurrentPuts))
	if err != nil {
		return Snapshot{}, Memo{}, err
	}
	next := Memo{files: make(map[string]memoFile, len(kept)), rules: rules.hash, parts: map[[sha256.Size]byte]string{}}
	for i, file := range kept {
		next.files[file.Path] = memoFile{file.Version, files[i].Digest, files[i].HasPolicy}
	}
	tree := Snapshot{Details: listed.Details, Files: len(files)}
	tree.Digest, err = stages.PutTree(ctx, partStore{content, last.parts, next.parts}, filetree.Tree{Files: files, Omitted: omitted, ValuesFiles: listed.ValuesFiles})
	return tree, next, err
}

func storeFiles(ctx context.Context, content stages.Content, entries []Entry, concurrency int) ([]filetree.File, error) {
	files := make([]filetree.File, len(entries))
	puts, putting := errgroup.WithContext(ctx)
	puts.SetLimit(concurrency)
	for i, file := range entries {
		if putting.Err() != nil {
			break
		}
		files[i] = filetree.File{Path: file.Path, Size: file.Size, Executable: file.Executable, Digest: file.Digest, Pieces: file.Pieces, HasPolicy: file.HasPolicy}
		if file.Digest != "" || file.Pieces != nil {
			continue
		}
		puts.Go(func() error {
			value, err := file.Read()
			if err != nil {
				return err
			}
			files[i].HasPolicy = filetree.HasPolicy(value)
			files[i].Digest, err = content.Put(putting, value)
			if err != nil {
				return fmt.Errorf("storing %s: %w", file.Path, err)
			}
			return nil
		})
	}
	if err := puts.Wait(); err != nil {
		return nil, err
	}
	return files, ctx.Err()
}
