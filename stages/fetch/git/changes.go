package git

import (
	"errors"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff/lcs"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/object"

	"github.com/sluice-gitops/sluice/stages/kit/commits"
)

// These bound the comparison of a commit with one parent.
const (
	maxChangedFiles     = 1000
	maxChangedFolders   = 4000
	maxComparedBytes    = 4 << 20
	maxHunks            = 100
	maxRenameCandidates = 100
)

var errTooManyChanges = errors.New("too many changes")

// changedBlob is a path's content before and after a commit. A hash is zero if there is no such file.
type changedBlob struct {
	path          string
	before, after plumbing.Hash
}

func (m *mirror) compareWithParents(commit *object.Commit) (parents []commits.Parent) {
	var first map[string]bool
	for _, hash := range commit.ParentHashes {
		comparison := &treeComparison{mirror: m}
		parent, err := m.commit(hash)
		if err == nil {
			err = comparison.walk("", parent.TreeHash, commit.TreeHash)
		}
		if err != nil {
			return append(parents, commits.Parent{Hash: hash.String(), Unlisted: true})
		}
		if first == nil {
			first = map[string]bool{}
			for _, blob := range comparison.changed {
				first[blob.path] = true
			}
		}
		parents = append(parents, commits.Parent{Hash: hash.String(), Files: comparison.files(first)})
	}
	return parents
}

// treeComparison lists the files in which two trees differ.
type treeComparison struct {
	mirror  *mirror
	changed []changedBlob
	folders int
	bytes   int64
}

func (c *treeComparison) walk(folder string, before, after plumbing.Hash) error {
	if before == after {
		return nil
	}
	c.folders++
	was, wasErr := c.entries(before)
	is, isErr := c.entries(after)
	if err := errors.Join(wasErr, isErr); err != nil {
		return err
	}
	both := maps.Clone(was)
	maps.Copy(both, is)
	for _, name := range slices.Sorted(maps.Keys(both)) {
		if len(c.changed) > maxChangedFiles || c.folders > maxChangedFolders {
			return errTooManyChanges
		}
		oldFolder, oldBlob := splitByMode(was[name])
		newFolder, newBlob := splitByMode(is[name])
		if oldBlob != newBlob {
			c.changed = append(c.changed, changedBlob{path.Join(folder, name), oldBlob, newBlob})
		}
		if err := c.walk(path.Join(folder, name), oldFolder, newFolder); err != nil {
			return err
		}
	}
	return nil
}

func splitByMode(entry object.TreeEntry) (folder, blob plumbing.Hash) {
	if entry.Mode == filemode.Dir {
		return entry.Hash, plumbing.ZeroHash
	}
	return plumbing.ZeroHash, entry.Hash
}

func (c *treeComparison) entries(hash plumbing.Hash) (map[string]object.TreeEntry, error) {
	byName := map[string]object.TreeEntry{}
	if hash.IsZero() {
		return byName, nil
	}
	var tree object.Tree
	err := c.mirror.decode(hash, plumbing.TreeObject, &tree)
	for _, entry := range tree.Entries {
		byName[entry.Name] = entry
	}
	return byName, err
}

// files returns the changed files that are wanted.
func (c *treeComparison) files(wanted map[string]bool) (files []commits.File) {
	removed := slices.DeleteFunc(slices.Clone(c.changed), func(blob changedBlob) bool { return !blob.after.IsZero() })
	var added []int
	for _, blob := range c.changed {
		if !wanted[blob.path] {
			continue
		}
		file := commits.File{Path: blob.path}
		switch {
		case blob.before.IsZero():
			added = append(added, len(files))
		case !blob.after.IsZero():
			file.Hunks, file.Unlisted = c.hunks(blob)
			if len(file.Hunks) == 0 && !file.Unlisted {
				file.From = file.Path
			}
		}
		files = append(files, file)
	}
	for _, i := range added { // last, since the search for renames must not use up the limit
		blob := c.changed[slices.IndexFunc(c.changed, func(blob changedBlob) bool { return blob.path == files[i].Path })]
		if from, isRenamed := c.originOf(blob, removed); isRenamed {
			files[i].From = from.path
			if from.before != blob.after {
				files[i].Hunks, files[i].Unlisted = c.hunks(changedBlob{before: from.before, after: blob.after})
			}
		}
	}
	return files
}

// originOf returns the removed file that an added one is a rename of. As in Git, they must be at least half the same.
func (c *treeComparison) originOf(added changedBlob, removed []changedBlob) (origin changedBlob, found bool) {
	if i := slices.IndexFunc(removed, func(blob changedBlob) bool { return blob.before == added.after }); i >= 0 {
		return removed[i], true
	}
	if len(removed) == 0 {
		return origin, false
	}
	after, hasAfter := c.lines(added.after)
	best := 0.5
	for i := 0; hasAfter && i < min(len(removed), maxRenameCandidates); i++ {
		before, _ := c.lines(removed[i].before)
		if share := sharedLines(before, after); share > best || (share == best && !found) {
			best = share
			origin = removed[i]
			found = true
		}
	}
	return origin, found
}

// sharedLines returns the share of the longer text that the other has too, in any order.
func sharedLines(before, after []string) float64 {
	unmatched := map[string]int{}
	for _, line := range before {
		unmatched[line]++
	}
	shared := 0
	for _, line := range after {
		if unmatched[line] > 0 {
			unmatched[line]--
			shared++
		}
	}
	return float64(shared) / float64(max(len(before), len(after), 1))
}

// hunks lists none for a submodule, or past a limit.
func (c *treeComparison) hunks(blob changedBlob) (hunks []commits.Hunk, unlisted bool) {
	before, hasBefore := c.lines(blob.before)
	after, hasAfter := c.lines(blob.after)
	if !hasBefore || !hasAfter {
		return nil, true
	}
	for _, change := range lcs.DiffLines(before, after) {
		hunks = append(hunks, commits.Hunk{Old: change.Start, Removed: change.End - change.Start, New: change.ReplStart, Added: change.ReplEnd - change.ReplStart})
	}
	if len(hunks) > maxHunks {
		return nil, true
	}
	return hunks, false
}

// lines trims each line, so that a commit which only indents a line or changes its ending is not blamed for it.
func (c *treeComparison) lines(hash plumbing.Hash) (lines []string, found bool) {
	blob, err := c.mirror.find(hash, plumbing.BlobObject)
	if err != nil || c.bytes+blob.size > maxComparedBytes {
		return nil, false
	}
	c.bytes += blob.size
	content, err := c.mirror.content(blob)
	for line := range strings.Lines(string(content)) {
		lines = append(lines, strings.TrimSpace(line))
	}
	return lines, err == nil
}
