package engine

import (
	"hash/maphash"
	"sync/atomic"
)

// seenDigests guesses, in a fixed amount of memory, which payloads the store has. A wrong guess costs one request.
type seenDigests struct {
	seed maphash.Seed
	// marks has the upper half of a digest's hash, at the place that the lower half gives.
	marks [1 << 16]atomic.Uint32
}

func newSeenDigests() *seenDigests { return &seenDigests{seed: maphash.MakeSeed()} }

func (s *seenDigests) placeOf(digest string) (place *atomic.Uint32, mark uint32) {
	hash := maphash.String(s.seed, digest)
	return &s.marks[hash%uint64(len(s.marks))], uint32(hash >> 32)
}

func (s *seenDigests) add(digest string) {
	place, mark := s.placeOf(digest)
	place.Store(mark)
}

func (s *seenDigests) has(digest string) bool {
	place, mark := s.placeOf(digest)
	return place.Load() == mark
}
