package git

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/object"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/fetch/internal/session"
	"github.com/sluice-gitops/sluice/stages/kit/commits"
)

// historyTimeout bounds the download of earlier commits, which the new revision waits for.
const historyTimeout = 10 * time.Second

// historyDepths returns how many generations of commits to download, one try after the other. Most pushes bring few.
func historyDepths() []int { return []int{8, commits.Limit + 1} }

// recordCommits returns the digest of the commit log for a source's new revision. Only a source's own run has one.
// Commits that the server does not send in time are left out, since the revision can be applied without them.
func (f *fetcher) recordCommits(ctx context.Context, from *remote, target target, keys session.Secret) (string, error) {
	earlier, err := stages.EarlierSlot.Get(ctx, f.Payloads)
	if errors.Is(err, stages.ErrEmptySlot) {
		return "", nil
	}
	if err != nil {
		return "", err
	}
	previous := commits.HashOf(earlier.Kept.Revision)
	log, err := stages.GetCommitLog(ctx, f.Payloads.Content, earlier.Kept.Commits)
	if err == nil && previous == target.commit.String() {
		return earlier.Kept.Commits, nil
	}
	// If the log is lost, a new one starts here.
	walk := commitWalk{mirror: from.mirror, head: target.commit, previous: previous, log: log}
	f.downloadHistory(ctx, from, target, walk)
	var entries []commits.Entry
	for _, commit := range walk.newCommits() {
		entries = append(entries, from.mirror.describe(commit, keys))
	}
	return stages.PutCommitLog(ctx, f.Payloads.Content, log.With(target.commit.String(), entries))
}

// downloadHistory downloads ever more commits, until the mirror has all that are new, or the server fails.
func (f *fetcher) downloadHistory(ctx context.Context, from *remote, target target, walk commitWalk) {
	ctx = f.WithTimeout(ctx, historyTimeout, "the time for the history")
	depths := historyDepths()
	if walk.previous == "" {
		depths = []int{1}
	}
	for _, depth := range depths {
		if _, complete := walk.all(); complete {
			return
		}
		_, headErr := from.mirror.commit(target.commit)
		if depth == 1 && headErr == nil {
			return
		}
		again, err := f.redial(ctx, from)
		if err != nil || again.deepen(ctx, target.wants, depth) != nil {
			return
		}
	}
}

// commitWalk finds the commits that a new revision has, and the previous one had not.
type commitWalk struct {
	mirror   *mirror
	head     plumbing.Hash
	previous string
	log      commits.Log
}

// newCommits returns them newest first. If the mirror lacks some, it follows only first parents, so that each merge stands for its branch.
func (w commitWalk) newCommits() []*object.Commit {
	if found, complete := w.all(); complete {
		return found
	}
	var chain []*object.Commit
	old := w.oldCommits()
	for hash := w.head; !old[hash.String()] && len(chain) < commits.Limit; {
		commit, err := w.mirror.commit(hash)
		if err != nil {
			break
		}
		commit.ParentHashes = commit.ParentHashes[:min(len(commit.ParentHashes), 1)]
		chain = append(chain, commit)
		if len(commit.ParentHashes) == 0 || w.previous == "" {
			break
		}
		hash = commit.ParentHashes[0]
	}
	return chain
}

// all returns the new commits, and whether the mirror has each of them with its parents.
func (w commitWalk) all() (found []*object.Commit, complete bool) {
	old := w.oldCommits()
	seen := map[plumbing.Hash]bool{}
	for queue := []plumbing.Hash{w.head}; len(queue) > 0; queue = queue[1:] {
		commit, err := w.mirror.commit(queue[0])
		if err != nil {
			return nil, false
		}
		if seen[commit.Hash] || old[commit.Hash.String()] {
			continue
		}
		if len(found) == commits.Limit {
			return nil, false
		}
		seen[commit.Hash] = true
		found = append(found, commit)
		queue = append(queue, commit.ParentHashes...)
	}
	slices.SortStableFunc(found[min(len(found), 1):], func(a, b *object.Commit) int { return b.Committer.When.Compare(a.Committer.When) })
	return found, true
}

// oldCommits returns the previous revision and its ancestors, as far as the log and the mirror know them.
func (w commitWalk) oldCommits() map[string]bool {
	const maxAncestors = 20 * commits.Limit
	old := w.log.Ancestors(w.previous)
	var queue []plumbing.Hash
	for hash := range old {
		queue = append(queue, plumbing.NewHash(hash))
	}
	for ; len(queue) > 0 && len(old) < maxAncestors; queue = queue[1:] {
		commit, err := w.mirror.commit(queue[0])
		if err != nil {
			continue
		}
		for _, parent := range commit.ParentHashes {
			if !old[parent.String()] {
				old[parent.String()] = true
				queue = append(queue, parent)
			}
		}
	}
	return old
}
