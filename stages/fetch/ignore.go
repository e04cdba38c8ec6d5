package fetch

import (
	"bytes"
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/fluxcd/pkg/sourceignore"
	"github.com/fluxcd/pkg/sourceignore/gitignore"

	"github.com/sluice-gitops/sluice/stages/kit/filetree"
)

// ignoreRules are Flux's. Unlike Git's, they judge each file on its own, so a
// negation brings a file back even from an excluded folder.
type ignoreRules struct{ gitignore.Matcher }

// loadIgnoreRules reads every .sourceignore, also those in excluded folders.
// A deeper file outranks the ones above it, and spec.ignore outranks all.
func loadIgnoreRules(entries []entry, listed listing) (ignoreRules, error) {
	if !listed.filtered {
		return ignoreRules{sourceignore.NewMatcher(nil)}, nil
	}
	var files []entry
	for _, file := range entries {
		if file.omit == "" && path.Base(file.path) == sourceignore.IgnoreFile {
			files = append(files, file)
		}
	}
	if err := checkSizes(files); err != nil {
		return ignoreRules{}, err
	}
	slices.SortStableFunc(files, func(a, b entry) int {
		return cmp.Compare(strings.Count(a.path, "/"), strings.Count(b.path, "/"))
	})
	var patterns []gitignore.Pattern
	for _, file := range files {
		text, err := file.read()
		if err != nil {
			return ignoreRules{}, err
		}
		names := strings.Split(file.path, "/")
		patterns = append(patterns, sourceignore.ReadPatterns(bytes.NewReader(text), names[:len(names)-1])...)
	}
	patterns = append(patterns, specPatterns(listed.ignore)...)
	if len(patterns) == 0 {
		patterns = sourceignore.DefaultPatterns(nil)
	}
	return ignoreRules{sourceignore.NewMatcher(append(sourceignore.VCSPatterns(nil), patterns...))}, nil
}

func specPatterns(ignore *string) []gitignore.Pattern {
	if ignore == nil {
		return nil
	}
	return sourceignore.ReadPatterns(strings.NewReader(*ignore), nil)
}

// sift parts entries into the files to keep and the topmost paths left out.
func (r ignoreRules) sift(entries []entry) (kept []entry, omitted []filetree.Omission) {
	var dropped []entry
	inUse := map[string]bool{}
	for _, file := range entries {
		if file.omit == "" && r.Match(strings.Split(file.path, "/"), false) {
			file.omit = filetree.OmitIgnored
		}
		if file.omit != "" {
			dropped = append(dropped, file)
			continue
		}
		kept = append(kept, file)
		for folder := path.Dir(file.path); !inUse[folder]; folder = path.Dir(folder) {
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
func (r ignoreRules) topmost(file entry, inUse map[string]bool) filetree.Omission {
	names := strings.Split(file.path, "/")
	for depth := 1; depth < len(names); depth++ {
		if folder := strings.Join(names[:depth], "/"); !inUse[folder] && r.Match(names[:depth], true) {
			return filetree.Omission{Path: folder, Why: filetree.OmitIgnored}
		}
	}
	return filetree.Omission{Path: file.path, Why: file.omit}
}
