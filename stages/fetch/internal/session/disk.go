package session

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/gob"
	"os"
	"slices"
	"sync"

	"github.com/rogpeppe/go-internal/cache"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/fetch/internal/snapshot"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
)

// diskFormat is part of each key. Change it with [diskEntry], or with what a fetch makes of a revision.
const diskFormat = "1"

// Disk keeps snapshots in a folder, between the calls of a command. It drops those that have not been used for five days.
// A folder that cannot be used only costs downloads, so its errors fail no fetch. A nil Disk keeps nothing.
type Disk struct {
	open func() (*cache.Cache, error)
}

// NewDisk returns a cache in dir, which is created when it is first needed. It returns nil for "".
func NewDisk(dir string) *Disk {
	if dir == "" {
		return nil
	}
	return &Disk{open: sync.OnceValues(func() (*cache.Cache, error) {
		if err := os.MkdirAll(dir, 0o700); err != nil { // it may hold private sources
			return nil, err
		}
		opened, err := cache.Open(dir)
		if err != nil {
			return nil, err
		}
		return opened, opened.Trim()
	})}
}

// diskEntry is a snapshot with all its content. Its digests are those of the store that it came from, whose key is gone.
type diskEntry struct {
	Snapshot snapshot.Snapshot
	Tree     filetree.Tree
	Contents map[string][]byte
}

func (k cacheKey) onDisk() cache.ActionID {
	return sha256.Sum256(slices.Concat([]byte(diskFormat), k.scope[:], k.content[:]))
}

// digests returns each place in the entry that names content.
func (e *diskEntry) digests() (places []*string) {
	for _, files := range [][]filetree.File{e.Tree.Files, e.Tree.ValuesFiles} {
		for i := range files {
			places = append(places, &files[i].Digest)
			for j := range files[i].Pieces {
				places = append(places, &files[i].Pieces[j])
			}
		}
	}
	places = append(places, &e.Snapshot.Details.Archive)
	return slices.DeleteFunc(places, func(place *string) bool { return *place == "" })
}

func (d *Disk) save(ctx context.Context, content stages.Content, key cacheKey, kept snapshot.Snapshot) error {
	if d == nil {
		return nil
	}
	tree, err := stages.GetTree(ctx, content, kept.Digest)
	if err != nil {
		return err
	}
	entry := diskEntry{Snapshot: kept, Tree: tree, Contents: map[string][]byte{}}
	for _, digest := range entry.digests() {
		entry.Contents[*digest], err = content.Get(ctx, *digest)
		if err != nil {
			return err
		}
	}
	var encoded bytes.Buffer
	if err := gob.NewEncoder(&encoded).Encode(entry); err != nil {
		return err
	}
	if folder, err := d.open(); err == nil {
		_ = folder.PutBytes(key.onDisk(), encoded.Bytes())
	}
	return nil
}

// load puts a saved snapshot into content.
func (d *Disk) load(ctx context.Context, content stages.Content, key cacheKey) (_ snapshot.Snapshot, found bool, err error) {
	entry, found := d.read(key)
	if !found {
		return snapshot.Snapshot{}, false, nil
	}
	for _, digest := range entry.digests() {
		*digest, err = content.Put(ctx, entry.Contents[*digest])
		if err != nil {
			return snapshot.Snapshot{}, false, err
		}
	}
	entry.Snapshot.Digest, err = stages.PutTree(ctx, content, entry.Tree)
	return entry.Snapshot, err == nil, err
}

func (d *Disk) read(key cacheKey) (entry diskEntry, found bool) {
	if d == nil {
		return entry, false
	}
	folder, err := d.open()
	if err != nil {
		return entry, false
	}
	encoded, _, err := folder.GetBytes(key.onDisk())
	found = err == nil && gob.NewDecoder(bytes.NewReader(encoded)).Decode(&entry) == nil
	return entry, found
}
