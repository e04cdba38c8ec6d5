package fetch

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
	"github.com/sluice-gitops/sluice/stages/kit/phrase"
	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
)

// concurrentPuts hides the round trips to the store.
const concurrentPuts = 8

// entry is a regular file of a source, or a path that is left out of its tree.
type entry struct {
	path string
	// omit is empty for a regular file.
	omit filetree.OmitReason

	size       int64
	executable bool
	// open may be called for several entries at once.
	open func() (io.ReadCloser, error)
	// version, if the source has one, changes whenever the content does.
	version string
	// digest is set if the store has the content already.
	digest string
}

// stored returns the entry of a file that the store has.
func (f *fetcher) stored(ctx context.Context, file filetree.File) entry {
	return entry{
		path: file.Path, size: file.Size, executable: file.Executable, digest: file.Digest,
		open: func() (io.ReadCloser, error) {
			content, err := f.payloads.Content.Get(ctx, file.Digest)
			return io.NopCloser(bytes.NewReader(content)), err
		},
	}
}

func (e entry) read() ([]byte, error) {
	reader, err := e.open()
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", e.path, err)
	}
	defer reader.Close()
	content, err := io.ReadAll(io.LimitReader(reader, e.size+1))
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", e.path, err)
	}
	if int64(len(content)) != e.size {
		return nil, fmt.Errorf("%s changed while it was read", e.path)
	}
	return content, nil
}

// listing is what a source holds.
type listing struct {
	// entries are in any order. Of two with one path, the later counts.
	entries []entry
	// filtered applies Flux's ignore rules, and those of ignore, which is spec.ignore.
	filtered bool
	ignore   *string
	details  sourcespec.SourceDetails
	// valuesFiles are a chart's, and are stored already.
	valuesFiles []filetree.File
	// concurrency, if set, is how many entries to read at once.
	concurrency int
}

// snapshot is a stored tree.
type snapshot struct {
	digest, revision string
	details          sourcespec.SourceDetails
	// versions are those of the tree's files, in their order.
	versions []string
	// unchanged marks one that came from the cache.
	unchanged bool
}

func (s snapshot) summary() string {
	summary := phrase.Count(len(s.versions), "file", "files")
	if s.unchanged {
		summary += ", unchanged"
	}
	return summary
}

// storeTree stores what the ignore rules leave of a listing.
func storeTree(ctx context.Context, content stages.Content, listed listing) (snapshot, error) {
	entries := listed.entries
	slices.Reverse(entries) // Compact keeps the first
	slices.SortStableFunc(entries, func(a, b entry) int { return strings.Compare(a.path, b.path) })
	entries = slices.CompactFunc(entries, func(a, b entry) bool { return a.path == b.path })
	rules, err := loadIgnoreRules(entries, listed)
	if err != nil {
		return snapshot{}, err
	}
	kept, omitted := rules.sift(entries)
	if err := checkSizes(kept); err != nil {
		return snapshot{}, err
	}
	files, err := storeFiles(ctx, content, kept, cmp.Or(listed.concurrency, concurrentPuts))
	if err != nil {
		return snapshot{}, err
	}
	tree := snapshot{details: listed.details, versions: make([]string, len(kept))}
	for i, file := range kept {
		tree.versions[i] = file.version
	}
	tree.digest, err = stages.PutTree(ctx, content, filetree.Tree{Files: files, Omitted: omitted, ValuesFiles: listed.valuesFiles})
	return tree, err
}

func storeFiles(ctx context.Context, content stages.Content, entries []entry, concurrency int) ([]filetree.File, error) {
	files := make([]filetree.File, len(entries))
	puts, putting := errgroup.WithContext(ctx)
	puts.SetLimit(concurrency)
	for i, file := range entries {
		if putting.Err() != nil {
			break
		}
		files[i] = filetree.File{Path: file.path, Size: file.size, Executable: file.executable, Digest: file.digest}
		if file.digest != "" {
			continue
		}
		puts.Go(func() error {
			value, err := file.read()
			if err != nil {
				return err
			}
			if files[i].Digest, err = content.Put(putting, value); err != nil {
				return fmt.Errorf("storing %s: %w", file.path, err)
			}
			return nil
		})
	}
	if err := puts.Wait(); err != nil {
		return nil, err
	}
	return files, ctx.Err()
}
