package store

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/renameio/v2"
)

// The keys of a data folder. The old one is there only during a rotation.
const (
	keyFile    = "key"
	oldKeyFile = "key.old"
)

// hostKeysFile lists the ids of the keys that the folder's last serve had.
const hostKeysFile = "key.ids"

// ErrNoKey means that a data folder keeps no key.
var ErrNoKey = errors.New("the sealing key is missing")

// FolderKey returns the key that a data folder keeps. The caller has the folder open.
func FolderKey(dir string) (Key, error) {
	path := filepath.Join(dir, keyFile)
	key, err := ReadKey(path)
	old, oldErr := ReadKey(filepath.Join(dir, oldKeyFile))
	switch missing, rotating := errors.Is(err, fs.ErrNotExist), !errors.Is(oldErr, fs.ErrNotExist); {
	case missing && rotating: // it stopped before there was a new one
		return old, oldErr
	case missing:
		return Key{}, fmt.Errorf("%w: there is no %s", ErrNoKey, path)
	case err != nil || !rotating:
		return key, err
	}
	return key.AlsoReading(old), oldErr
}

// MakeFolderKey is [FolderKey] for a folder whose payloads need no earlier key: it makes one that is missing.
func MakeFolderKey(dir string) (Key, error) {
	path := filepath.Join(dir, keyFile)
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		if err := renameio.WriteFile(path, randomBytes(), 0o600); err != nil {
			return Key{}, fmt.Errorf("writing the sealing key: %w", err)
		}
	}
	return FolderKey(dir)
}

// RenewFolderKey gives a data folder a new key, unless a rotation is unfinished.
// [FolderKey] reads with the old one too, until [RetireFolderKey].
func RenewFolderKey(dir string) (Key, error) {
	old := filepath.Join(dir, oldKeyFile)
	if _, err := os.Stat(old); errors.Is(err, fs.ErrNotExist) {
		if err := os.Rename(filepath.Join(dir, keyFile), old); err != nil {
			return Key{}, fmt.Errorf("setting the sealing key aside: %w", err)
		}
	}
	return MakeFolderKey(dir)
}

// RetireFolderKey ends a rotation. It returns where it has left the old key,
// which earlier backups still need.
func RetireFolderKey(dir string) (string, error) {
	path := filepath.Join(dir, oldKeyFile)
	old, err := ReadKey(path)
	if err != nil {
		return "", err
	}
	retired := filepath.Join(dir, "key.retired-"+old.ID)
	return retired, os.Rename(path, retired)
}

// NoteHostKeys records, for [HostLacksKey], which keys the process that hosts a data folder reads with.
func NoteHostKeys(dir string, key Key) error {
	var ids []byte
	for _, reader := range key.ring() {
		ids = fmt.Appendln(ids, reader.ID)
	}
	path := filepath.Join(dir, hostKeysFile)
	if noted, _ := os.ReadFile(path); slices.Equal(noted, ids) {
		return nil // a restart needs no room on the disk
	}
	return renameio.WriteFile(path, ids, 0o600)
}

// HostLacksKey reports whether the process that hosts a data folder is known not to read what key seals.
func HostLacksKey(dir string, key Key) bool {
	ids, err := os.ReadFile(filepath.Join(dir, hostKeysFile))
	return err == nil && !slices.Contains(strings.Fields(string(ids)), key.ID)
}
