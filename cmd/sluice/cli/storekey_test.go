package cli

import (
	"archive/zip"
	"bytes"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/store"
)

// usedFolder returns a data folder that serve has written.
func usedFolder(t *testing.T) string {
	t.Helper()
	archive, err := zip.OpenReader("../../../test/format1/testdata/data.zip")
	require.NoError(t, err)
	defer archive.Close()
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, archive))
	return dir
}

// restoredCopy returns a new data folder, from a backup of dir.
func restoredCopy(t *testing.T, dir string) string {
	t.Helper()
	backup, restored := filepath.Join(t.TempDir(), "backup"), t.TempDir()
	require.NoError(t, call(t, "store backup "+backup+" --data-dir "+dir))
	require.NoError(t, call(t, "store restore "+backup+" --data-dir "+restored))
	return restored
}

func call(t *testing.T, arguments string) error {
	root := newRootCommand()
	root.SetOut(io.Discard)
	root.SetErr(io.Discard)
	root.SetArgs(strings.Fields(arguments))
	return root.ExecuteContext(t.Context())
}

func TestNoKeyIsMadeForAFolderWithPayloads(t *testing.T) {
	dir := restoredCopy(t, usedFolder(t))
	for _, command := range []string{"verify", "replay --all", "log --changes", "tree --run 18", "store trim --keep-days 0 --keep-runs 0", "store rotate-key"} {
		require.ErrorIs(t, call(t, command+" --data-dir "+dir), store.ErrNoKey, command)
	}
	_, err := hostWith(t, "--data-dir", dir)
	require.ErrorIs(t, err, store.ErrNoKey)
	require.NoFileExists(t, filepath.Join(dir, "key"))
}

func TestRestoreLeavesTheOldKeysEnvelopesBehind(t *testing.T) {
	dir := usedFolder(t)
	old, err := store.FolderKey(dir)
	require.NoError(t, err)
	hasOldEnvelopes := func(dir string) (found bool) {
		require.NoError(t, filepath.WalkDir(filepath.Join(dir, "jetstream"), func(path string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			content, err := os.ReadFile(path)
			found = found || bytes.Contains(content, []byte(old.ID))
			return err
		}))
		return found
	}
	require.NoError(t, call(t, "store rotate-key --data-dir "+dir))
	require.True(t, hasOldEnvelopes(dir), "docs/guides/retention.md says so")
	restored := restoredCopy(t, dir)
	require.False(t, hasOldEnvelopes(restored))
	require.NoError(t, call(t, "verify --data-dir "+restored+" --key-file "+filepath.Join(dir, "key")))
}
