package commits

import (
	"cmp"
	"slices"
	"strings"
)

// Range is the commits between two revisions.
type Range struct {
	// Complete says that the commits lead from the first revision to the second, so that they made every change.
	Complete bool

	base, head string
	entries    []Entry
}

// Since returns the commits that the log's head has, and the commit base has not.
func (l Log) Since(base string) Range {
	reached := l.Ancestors(l.Head)
	old := l.Ancestors(base)
	entries := slices.DeleteFunc(slices.Clone(l.Entries), func(entry Entry) bool { return !reached[entry.Hash] || old[entry.Hash] })
	return Range{Complete: base != "" && reached[base], base: base, head: l.Head, entries: entries}
}

// Commits returns the range's commits, newest first.
func (r Range) Commits() (all []Commit) {
	for _, entry := range r.entries {
		all = append(all, entry.Commit)
	}
	return all
}

// Touching returns the commits that may have changed any of the files. A merge counts only for what it has changed itself.
func (r Range) Touching(paths ...string) (found []Commit) {
	for _, entry := range r.entries {
		if slices.ContainsFunc(paths, entry.touches) {
			found = append(found, entry.Commit)
		}
	}
	return found
}

func (e Entry) touches(path string) bool {
	for _, parent := range e.Parents {
		_, changed := parent.file(path)
		if !changed && !slices.ContainsFunc(parent.Files, func(file File) bool { return file.From == path }) {
			return false
		}
	}
	return true
}

// file returns how a file differs from the parent's, if it does.
func (p Parent) file(path string) (_ File, changed bool) {
	for _, file := range p.Files {
		if file.Path == path || strings.HasPrefix(path, file.Path+"/") { // a submodule stands for its files
			return file, true
		}
	}
	return File{Unlisted: true}, p.Unlisted
}

// Blame returns the commit that wrote a line of the second revision, if that is in the range. Lines count from 1.
func (r Range) Blame(path string, line int) (Commit, bool) {
	line--
	entry, inRange := find(r.entries, r.head)
	for inRange {
		var from string
		for _, parent := range entry.Parents {
			file, changed := parent.file(path)
			if changed && file.Unlisted {
				return Commit{}, false
			}
			if !changed {
				from = parent.Hash
				break
			}
			if old, kept := file.lineBefore(line); kept {
				from = parent.Hash
				path = cmp.Or(file.From, path)
				line = old
				break
			}
		}
		if from == "" {
			return entry.Commit, true
		}
		entry, inRange = find(r.entries, from)
	}
	return Commit{}, false
}

// lineBefore returns where a line was before the change, unless the change wrote it.
func (f File) lineBefore(line int) (old int, kept bool) {
	old = line
	for _, hunk := range f.Hunks {
		switch {
		case line >= hunk.New+hunk.Added:
			old += hunk.Removed - hunk.Added
		case line >= hunk.New:
			return 0, false
		}
	}
	return old, f.From != "" || len(f.Hunks) > 0
}

// Removal returns the commit that removed a line of the first revision, or else the last that rewrote it. If
// that is a merge, it returns the merged commits that changed the file.
func (r Range) Removal(path string, line int) (found []Commit) {
	line--
	for _, entry := range r.firstParents() {
		parent := entry.Parents[0]
		if moved := slices.IndexFunc(parent.Files, func(file File) bool { return file.From == path }); moved >= 0 {
			path = parent.Files[moved].Path
			if len(parent.Files[moved].Hunks) == 0 && !parent.Files[moved].Unlisted {
				continue
			}
		}
		file, changed := parent.file(path)
		if !changed {
			continue
		}
		if file.Unlisted {
			return nil
		}
		var fate lineFate
		line, fate = file.lineAfter(line)
		if fate != lineKept {
			found = Log{Head: entry.Hash, Entries: r.entries}.Since(parent.Hash).Touching(path)
		}
		if fate == lineRemoved {
			break
		}
	}
	return found
}

// firstParents returns the commits that lead from the first revision to the second by first parents, oldest first.
func (r Range) firstParents() (chain []Entry) {
	for hash := r.head; hash != r.base; {
		entry, inRange := find(r.entries, hash)
		if !inRange || len(entry.Parents) == 0 {
			return nil
		}
		chain = slices.Insert(chain, 0, entry)
		hash = entry.Parents[0].Hash
	}
	return chain
}

type lineFate int

const (
	lineKept lineFate = iota
	lineRewritten
	lineRemoved
)

// lineAfter returns where a line is after the change.
func (f File) lineAfter(line int) (int, lineFate) {
	if len(f.Hunks) == 0 {
		return 0, lineRemoved
	}
	now := line
	for _, hunk := range f.Hunks {
		switch {
		case line >= hunk.Old+hunk.Removed:
			now += hunk.Added - hunk.Removed
		case line >= hunk.Old && hunk.Added == hunk.Removed:
			return now, lineRewritten
		case line >= hunk.Old:
			return 0, lineRemoved
		}
	}
	return now, lineKept
}
