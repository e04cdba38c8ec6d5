// Package commits is the record of a source's newest Git commits, and of the lines that each has changed.
// With it, a change can be traced to its commit long after the fetch. Start at [Log.Since].
package commits

import (
	"slices"
	"strings"
	"time"
)

const (
	// Limit is how many commits a log holds.
	Limit = 50
	// MaxFiles is how many changed files a log lists, for all its commits together.
	MaxFiles = 5000
)

// Commit is who made a commit, and why. Git does not check the author.
type Commit struct {
	Hash    string    `json:"hash"`
	Author  string    `json:"author"`
	Email   string    `json:"email,omitempty"`
	Time    time.Time `json:"time"`
	Subject string    `json:"subject"`
	Merge   bool      `json:"merge,omitempty"`
	// Signer is the key that the commit's signature names. Verified says that the source trusts that key, and
	// that the signature is good.
	Signer   string `json:"signer,omitempty"`
	Verified bool   `json:"verified,omitempty"`
}

// Log is the commits up to one revision.
type Log struct {
	// Head is the hash of that revision.
	Head string `json:"head"`
	// Entries has the last to arrive first. After a force push, some are no ancestors of Head.
	Entries []Entry `json:"entries"`
}

// Entry is a commit with its changes.
type Entry struct {
	Commit
	Parents []Parent `json:"parents,omitempty"`
}

// Parent is how a commit differs from one of its parents. After the first parent, only the files that also
// differ from the first are listed.
type Parent struct {
	Hash  string `json:"hash"`
	Files []File `json:"files,omitempty"`
	// Unlisted says that the changed files are unknown, or too many.
	Unlisted bool `json:"unlisted,omitempty"`
}

// File is a changed file or submodule. One with neither From, Hunks nor Unlisted was added or removed.
type File struct {
	Path string `json:"path"`
	// From is the old path of a renamed file. It is Path for a file whose lines are the same but for white space.
	From  string `json:"from,omitempty"`
	Hunks []Hunk `json:"hunks,omitempty"`
	// Unlisted says that the changed lines are unknown.
	Unlisted bool `json:"unlisted,omitempty"`
}

// Hunk replaces lines of a file. Lines count from 0.
type Hunk struct {
	Old     int `json:"old"`
	Removed int `json:"removed,omitempty"`
	New     int `json:"new"`
	Added   int `json:"added,omitempty"`
}

// HashOf returns the hash in a revision such as main@sha1:1f0c…, or "" if it names no commit.
func HashOf(revision string) string {
	const prefix = "sha1:"
	if at := strings.LastIndex(revision, prefix); at >= 0 {
		return revision[at+len(prefix):]
	}
	return ""
}

// With returns the log for a new head, which has brought the entries. The oldest entries give way.
func (l Log) With(head string, entries []Entry) Log {
	next := Log{Head: head}
	seen := map[string]bool{}
	files := 0
	for _, entry := range slices.Concat(entries, l.Entries) {
		if seen[entry.Hash] || len(next.Entries) == Limit {
			continue
		}
		seen[entry.Hash] = true
		entry.Parents = slices.Clone(entry.Parents)
		for i, parent := range entry.Parents {
			if files+len(parent.Files) > MaxFiles {
				entry.Parents[i] = Parent{Hash: parent.Hash, Unlisted: true}
			}
			files += len(entry.Parents[i].Files)
		}
		next.Entries = append(next.Entries, entry)
	}
	return next
}

// Ancestors returns a commit's hash, and the hashes of those before it that the log names.
func (l Log) Ancestors(hash string) map[string]bool {
	found := map[string]bool{}
	for queue := []string{hash}; len(queue) > 0; queue = queue[1:] {
		if found[queue[0]] {
			continue
		}
		found[queue[0]] = true
		entry, _ := find(l.Entries, queue[0])
		for _, parent := range entry.Parents {
			queue = append(queue, parent.Hash)
		}
	}
	return found
}

func find(entries []Entry, hash string) (Entry, bool) {
	i := slices.IndexFunc(entries, func(entry Entry) bool { return entry.Hash == hash })
	if i < 0 {
		return Entry{}, false
	}
	return entries[i], true
}
