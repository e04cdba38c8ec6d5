package snapshot

import (
	"context"
	"crypto/sha256"

	"github.com/sluice-gitops/sluice/stages"
)

// Memo is what one [Store] has learned, so that the next of the same source need not read or store it again. It holds
// only while the store has all of that snapshot. The zero value knows nothing.
type Memo struct {
	// files has the files that were kept, by path.
	files map[string]memoFile
	// rules is a hash of the ignore rules that kept them.
	rules [sha256.Size]byte
	// parts has the digests of the tree's parts, by the hash of their bytes.
	parts map[[sha256.Size]byte]string
}

type memoFile struct {
	version, digest string
	hasPolicy       bool
}

func (f memoFile) mark(entry *Entry) {
	entry.Digest = f.digest
	entry.HasPolicy = f.hasPolicy
}

// markStored sets the digest of each entry whose version is known, even under another path.
func (m Memo) markStored(entries []Entry) {
	var byVersion map[string]memoFile
	for i, entry := range entries {
		if entry.Version == "" {
			continue
		}
		known, found := m.files[entry.Path]
		if found && known.version == entry.Version {
			known.mark(&entries[i])
		}
		if found {
			continue
		}
		if byVersion == nil {
			byVersion = make(map[string]memoFile, len(m.files))
			for _, file := range m.files {
				byVersion[file.version] = file
			}
		}
		byVersion[entry.Version].mark(&entries[i])
	}
}

// partStore puts only the parts of a tree that are not known, and records all.
type partStore struct {
	stages.Content
	known, all map[[sha256.Size]byte]string
}

func (s partStore) Put(ctx context.Context, part []byte) (digest string, err error) {
	hash := sha256.Sum256(part)
	digest, found := s.known[hash]
	if !found {
		digest, err = s.Content.Put(ctx, part)
	}
	s.all[hash] = digest
	return digest, err
}
