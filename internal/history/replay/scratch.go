package replay

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"sync"
)

// scratch is the content of one replay. It reads from the record, and keeps what the stages write in
// memory. A bundle lacks the store's digest key, so new payloads get digests of another kind, and
// can be compared with recorded payloads only by their bytes.
type scratch struct {
	record Record

	mu      sync.Mutex
	written map[string][]byte
	read    map[string]bool
	// readErr is the first failure to read the record, and unreadDigest names that payload.
	readErr      error
	unreadDigest string
}

func newScratch(record Record) *scratch {
	return &scratch{record: record, written: map[string][]byte{}, read: map[string]bool{}}
}

func (s *scratch) Put(_ context.Context, value []byte) (string, error) {
	digest := fmt.Sprintf("replayed:%x", sha256.Sum256(value))
	s.mu.Lock()
	defer s.mu.Unlock()
	s.written[digest] = value
	return digest, nil
}

func (s *scratch) Get(ctx context.Context, digest string) ([]byte, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if value, ok := s.written[digest]; ok {
		return value, nil
	}
	value, err := s.record.Get(ctx, digest)
	if err != nil {
		s.readErr = cmp.Or(s.readErr, err)
		s.unreadDigest = cmp.Or(s.unreadDigest, digest)
		return nil, err
	}
	s.read[digest] = true
	return value, nil
}

// partialContent reports an unreadable payload as a missing file. Explanations can do without the
// files that a bundle leaves out.
type partialContent struct{ *scratch }

func (p partialContent) Get(ctx context.Context, digest string) ([]byte, error) {
	value, err := p.scratch.Get(ctx, digest)
	if err != nil {
		return nil, fmt.Errorf("%w (%w)", err, fs.ErrNotExist)
	}
	return value, nil
}
