package snapshot

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/fluxcd/pkg/sourceignore"
	"github.com/fluxcd/pkg/sourceignore/gitignore"

	"github.com/sluice-gitops/sluice/stages/kit/filetree"
)

// IgnoreRules are Flux's. Unlike Git's, they match each file on its own, so a negation brings a file back even
// from an excluded folder.
type IgnoreRules struct {
	gitignore.Matcher
	// hash is equal for equal rules. kept has paths that such rules have kept before.
	hash [sha256.Size]byte
	kept map[string]memoFile
}

// loadIgnoreRules reads every .sourceignore, also those in excluded folders.
// A deeper file outranks the ones above it, and spec.ignore outranks all.
func loadIgnoreRules(entries []Entry, listed Listing) (IgnoreRules, error) {
	if !listed.Filtered {
		return IgnoreRules{Matcher: sourceignore.NewMatcher(nil)}, nil
	}
	var files []Entry
	for _, file := range entries {
		if file.Omit == "" && path.Base(file.Path) == sourceignore.IgnoreFile {
			files = append(files, file)
		}
	}
	if err := CheckSizes(files); err != nil {
		return IgnoreRules{}, err
	}
	slices.SortStableFunc(files, func(a, b Entry) int {
		return cmp.Compare(strings.Count(a.Path, "/"), strings.Count(b.Path, "/"))
	})
	var patterns []gitignore.Pattern
	hash := sha256.New()
	for _, file := range files {
		text, err := file.Read()
		if err != nil {
			return IgnoreRules{}, err
		}
		fmt.Fprintf(hash, "%q %q ", file.Path, text)
		names := strings.Split(file.Path, "/")
		patterns = append(patterns, sourceignore.ReadPatterns(bytes.NewReader(text), names[:len(names)-1])...)
	}
	if listed.Ignore != nil {
		fmt.Fprintf(hash, "%q", *listed.Ignore)
	}
	patterns = append(patterns, SpecPatterns(listed.Ignore)...)
	if len(patterns) == 0 {
		patterns = sourceignore.DefaultPatterns(nil)
	}
	return IgnoreRules{Matcher: sourceignore.NewMatcher(append(sourceignore.VCSPatterns(nil), patterns...)), hash: [sha256.Size]byte(hash.Sum(nil))}, nil
}

// SpecPatterns parses spec.ignore.
func SpecPatterns(ignore *string) []gitignore.Pattern {
	if ignore == nil {
		return nil
	}
	return sourceignore.ReadPatterns(strings.NewReader(*ignore), nil)
}

// partition splits entries into the files to keep and the topmost paths that are left out. It overwrites entries.
func (r IgnoreRules) partition(entries []Entry) (kept []Entry, omitted []filetree.Omission) {
	kept = entries[:0]
	var dropped []Entry
	inUse := map[string]bool{}
	for _, file := range entries {
		_, wasKept := r.kept[file.Path]
		if file.Omit == "" && !wasKept && r.Match(strings.Split(file.Path, "/"), false) {
			file.Omit = filetree.OmitIgnored
		}
		if file.Omit == filetree.OmitEmpty && r.Match(strings.Split(file.Path, "/"), true) {
			file.Omit = filetree.OmitIgnored
		}
		if file.Omit != "" {
			dropped = append(dropped, file)
			continue
		}
		kept = append(kept, file)
		for folder := path.Dir(file.Path); !inUse[folder]; folder = path.Dir(folder) {
			inUse[folder] = true
		}
	}
	for _, file := range dropped {
		omitted = append(omitted, r.topmost(file, inUse))
	}
	slices.SortFunc(omitted, func(a, b filetree.Omission) int { return strings.Compare(a.Path, b.Path) })
	return kept, slices.Compact(omitted)
}

// topmost returns the highest excluded folder above file from which nothing is
// kept, or else file itself.
func (r IgnoreRules) topmost(file Entry, inUse map[string]bool) filetree.Omission {
	names := strings.Split(file.Path, "/")
	for depth := 1; depth < len(names); depth++ {
		if folder := strings.Join(names[:depth], "/"); !inUse[folder] && r.Match(names[:depth], true) {
			return filetree.Omission{Path: folder, Why: filetree.OmitIgnored}
		}
	}
	return filetree.Omission{Path: file.Path, Why: file.Omit}
}
