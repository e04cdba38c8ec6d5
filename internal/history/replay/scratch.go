package replay

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"sync"
)

// scratch is the content of one replay: the record below, and above it what the
// stages write, in memory. Its digests are its own, since a bundle lacks the key
// of the recorded ones. So payloads are compared by their bytes.
type scratch struct {
	record Record

	mu      sync.Mutex
	written map[string][]byte
	read    map[string]bool
	// fault is the first failure to read the record, and lacked that payload's digest.
	fault  error
	lacked string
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
		s.fault, s.lacked = cmp.Or(s.fault, err), cmp.Or(s.lacked, digest)
		return nil, err
	}
	s.read[digest] = true
	return value, nil
}

// forgiving is content for explanations, which can do without a file that a bundle leaves out.
type forgiving struct{ *scratch }

func (f forgiving) Get(ctx context.Context, digest string) ([]byte, error) {
	value, err := f.scratch.Get(ctx, digest)
	if err != nil {
		return nil, fmt.Errorf("%w (%w)", err, fs.ErrNotExist)
	}
	return value, nil
}
