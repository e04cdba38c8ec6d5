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

// The key files of a data folder. The old key exists only during a rotation.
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
	missing := errors.Is(err, fs.ErrNotExist)
	rotating := !errors.Is(oldErr, fs.ErrNotExist)
	switch {
	case missing && rotating: // the rotation stopped before it wrote the new key
		return old, oldErr
	case missing:
		return Key{}, fmt.Errorf("%w: there is no %s", ErrNoKey, path)
	case err != nil || !rotating:
		return key, err
	}
	return key.AlsoReading(old), oldErr
}

// MakeFolderKey is like [FolderKey], but creates a missing key. Use it only if no payload needs an earlier key.
func MakeFolderKey(dir string) (Key, error) {
	path := filepath.Join(dir, keyFile)
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		if err := renameio.WriteFile(path, randomBytes(), 0o600); err != nil {
			return Key{}, fmt.Errorf("writing the sealing key: %w", err)
		}
	}
	return FolderKey(dir)
}

// RenewFolderKey starts a rotation with a new key, or resumes an unfinished rotation. [FolderKey] also
// reads with the old key until [RetireFolderKey].
func RenewFolderKey(dir string) (Key, error) {
	old := filepath.Join(dir, oldKeyFile)
	if _, err := os.Stat(old); errors.Is(err, fs.ErrNotExist) {
		if err := os.Rename(filepath.Join(dir, keyFile), old); err != nil {
			return Key{}, fmt.Errorf("setting the sealing key aside: %w", err)
		}
	}
	return MakeFolderKey(dir)
}

// RetireFolderKey ends a rotation. It returns the new path of the old key, which earlier backups still need.
func RetireFolderKey(dir string) (string, error) {
	path := filepath.Join(dir, oldKeyFile)
	old, err := ReadKey(path)
	if err != nil {
		return "", err
	}
	retired := filepath.Join(dir, "key.retired-"+old.ID)
	return retired, os.Rename(path, retired)
}

// RecordHostKeys records, for [HostLacksKey], which keys the process that hosts a data folder reads with.
func RecordHostKeys(dir string, key Key) error {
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

// HostLacksKey reports whether the process that hosts a data folder is known to lack key.
func HostLacksKey(dir string, key Key) bool {
	ids, err := os.ReadFile(filepath.Join(dir, hostKeysFile))
	return err == nil && !slices.Contains(strings.Fields(string(ids)), key.ID)
}
