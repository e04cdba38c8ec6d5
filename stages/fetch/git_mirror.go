package fetch

import (
	"slices"
	"sync"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/object"
)

const (
	// keptMirrors and keptBytes bound the mirrors that wait for another fetch.
	keptMirrors = 256
	keptBytes   = 2 << 30
	// keptObjects bounds their indexes, which are in memory.
	keptObjects = 1_000_000
	// slack is how far a mirror may grow beyond twice its first download, before it starts afresh.
	slack = 64 << 20
	// offeredCommits is how many of its newest commits a mirror names to the server.
	offeredCommits = 32
)

// mirror is what earlier downloads brought of one repository, under one grant,
// so that the next needs only what is new. One fetch has it at a time.
type mirror struct {
	objects
	grant grant
	// held has the commits and tags that came with their trees, and says whether also with their history.
	held map[plumbing.Hash]bool
	// commits are those of held, oldest first.
	commits   []plumbing.Hash
	firstSize int64
	spoilt    bool
}

func (m *mirror) holds(want plumbing.Hash, history bool) bool {
	withHistory, held := m.held[want]
	return held && (withHistory || !history)
}

// note records a download that succeeded.
func (m *mirror) note(wants []plumbing.Hash, history bool) error {
	if m.firstSize == 0 {
		m.firstSize = m.spool.size
	}
	for _, want := range wants {
		peeled, err := m.peel(want)
		if err != nil {
			return err
		}
		m.held[want], m.held[peeled] = history, history || m.held[peeled]
		if _, err := m.find(peeled, plumbing.CommitObject); err == nil {
			m.commits = append(m.commits, peeled)
		}
	}
	return nil
}

// offer returns the commits whose objects the server need not send.
func (m *mirror) offer(history bool) []plumbing.Hash {
	commits := slices.DeleteFunc(slices.Clone(m.commits), func(commit plumbing.Hash) bool { return !m.holds(commit, history) })
	return commits[max(0, len(commits)-offeredCommits):]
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
		// A tag can point at what is no commit, and a server's own history can be cut short.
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

// mirrors keeps the mirrors that no fetch is using, least recently used first.
type mirrors struct {
	mutex sync.Mutex
	idle  []*mirror
}

// borrow returns the mirror of a grant, or an empty one.
func (s *mirrors) borrow(by grant) (*mirror, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if i := slices.IndexFunc(s.idle, func(m *mirror) bool { return m.grant == by }); i >= 0 {
		found := s.idle[i]
		s.idle = slices.Delete(s.idle, i, i+1)
		return found, nil
	}
	spool, err := newSpool()
	if err != nil {
		return nil, err
	}
	return &mirror{objects: objects{spool, map[plumbing.Hash]*gitObject{}}, grant: by, held: map[plumbing.Hash]bool{}}, nil
}

func (s *mirrors) giveBack(m *mirror) {
	if m.spoilt || len(m.held) == 0 || m.spool.size > min(2*m.firstSize+slack, keptBytes) || len(m.index) > keptObjects {
		m.spool.close()
		return
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for s.idle = append(s.idle, m); s.overfull(); s.idle = slices.Delete(s.idle, 0, 1) {
		s.idle[0].spool.close()
	}
}

func (s *mirrors) overfull() bool {
	size, objects := int64(0), 0
	for _, m := range s.idle {
		size, objects = size+m.spool.size, objects+len(m.index)
	}
	return len(s.idle) > keptMirrors || size > keptBytes || objects > keptObjects
}
