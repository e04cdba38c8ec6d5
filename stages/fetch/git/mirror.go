package git

import (
	"slices"
	"sync"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/object"

	"github.com/sluice-gitops/sluice/stages/fetch/internal/session"
	"github.com/sluice-gitops/sluice/stages/fetch/internal/spool"
)

const (
	// maxIdleMirrors and maxIdleBytes bound the mirrors that are kept for later fetches.
	maxIdleMirrors = 256
	maxIdleBytes   = 2 << 30
	// maxIdleObjects bounds those mirrors' indexes, which are in memory.
	maxIdleObjects = 1_000_000
	// growthAllowance is how far a mirror may grow beyond twice its first download before it is discarded.
	growthAllowance = 64 << 20
	// maxHaves is how many of its newest commits a mirror names to the server.
	maxHaves = 32
)

// mirror holds the objects downloaded from one repository in one scope, so that the next fetch downloads only new
// objects. One fetch uses a mirror at a time.
type mirror struct {
	objects
	scope session.Scope
	// complete has the commits and tags whose trees are all here. The value is true if their history is here too.
	complete map[plumbing.Hash]bool
	// commits are the commits in complete, oldest first.
	commits   []plumbing.Hash
	firstSize int64
	corrupt   bool
}

func (m *mirror) has(want plumbing.Hash, history bool) bool {
	withHistory, found := m.complete[want]
	if history {
		return withHistory
	}
	return found
}

// recordDownload records a download that succeeded.
func (m *mirror) recordDownload(wants []plumbing.Hash, history bool) error {
	if m.firstSize == 0 {
		m.firstSize = m.spool.Size
	}
	for _, want := range wants {
		peeled, err := m.peel(want)
		if err != nil {
			return err
		}
		m.complete[want] = history
		m.complete[peeled] = history || m.complete[peeled]
		if _, err := m.find(peeled, plumbing.CommitObject); err == nil {
			m.commits = append(m.commits, peeled)
		}
	}
	return nil
}

// haves returns the commits whose objects the server need not send.
func (m *mirror) haves(history bool) []plumbing.Hash {
	commits := slices.DeleteFunc(slices.Clone(m.commits), func(commit plumbing.Hash) bool { return !m.has(commit, history) })
	return commits[max(0, len(commits)-maxHaves):]
}

// peel follows annotated tags to what they point at.
func (m *mirror) peel(hash plumbing.Hash) (plumbing.Hash, error) {
	for m.index[hash] != nil && m.index[hash].kind == plumbing.TagObject {
		var tag object.Tag
		if err := m.decode(hash, plumbing.TagObject, &tag); err != nil {
			return hash, err
		}
		hash = tag.Target
	}
	return hash, nil
}

func (m *mirror) commit(hash plumbing.Hash) (*object.Commit, error) {
	commit := &object.Commit{}
	return commit, m.decode(hash, plumbing.CommitObject, commit)
}

// reaches reports whether wanted is in the history of tips.
func (m *mirror) reaches(tips []plumbing.Hash, wanted plumbing.Hash) (bool, error) {
	seen := map[plumbing.Hash]bool{}
	for queue := slices.Clone(tips); len(queue) > 0; queue = queue[1:] {
		hash, err := m.peel(queue[0])
		if err != nil || hash == wanted {
			return err == nil, err
		}
		// A tag can point at a tree or a blob, and the server's own history can be shallow.
		if _, err := m.find(hash, plumbing.CommitObject); err != nil || seen[hash] {
			continue
		}
		seen[hash] = true
		commit, err := m.commit(hash)
		if err != nil {
			return false, err
		}
		queue = append(queue, commit.ParentHashes...)
	}
	return false, nil
}

// mirrorPool keeps the mirrors that no fetch is using, least recently used first.
type mirrorPool struct {
	mutex sync.Mutex
	idle  []*mirror
}

// acquire takes the scope's mirror out of the pool, or returns an empty mirror.
func (s *mirrorPool) acquire(scope session.Scope) (*mirror, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if i := slices.IndexFunc(s.idle, func(m *mirror) bool { return m.scope == scope }); i >= 0 {
		found := s.idle[i]
		s.idle = slices.Delete(s.idle, i, i+1)
		return found, nil
	}
	spool, err := spool.New()
	if err != nil {
		return nil, err
	}
	return &mirror{objects: objects{spool, map[plumbing.Hash]*gitObject{}}, scope: scope, complete: map[plumbing.Hash]bool{}}, nil
}

// release returns a mirror to the pool, unless it is corrupt or too large, and evicts the oldest mirrors.
func (s *mirrorPool) release(m *mirror) {
	if m.corrupt || len(m.complete) == 0 || m.spool.Size > min(2*m.firstSize+growthAllowance, maxIdleBytes) || len(m.index) > maxIdleObjects {
		m.spool.Close()
		return
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.idle = append(s.idle, m)
	for s.overLimit() {
		s.idle[0].spool.Close()
		s.idle = slices.Delete(s.idle, 0, 1)
	}
}

func (s *mirrorPool) overLimit() bool {
	size := int64(0)
	objects := 0
	for _, m := range s.idle {
		size += m.spool.Size
		objects += len(m.index)
	}
	return len(s.idle) > maxIdleMirrors || size > maxIdleBytes || objects > maxIdleObjects
}
