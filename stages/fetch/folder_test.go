package fetch_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
	"github.com/sluice-gitops/sluice/test/kit/fetchtest"
)

func TestFolder(t *testing.T) {
	t.Run("follows no symlink and opens no special file", func(t *testing.T) {
		outside := fetchtest.WriteFolder(t, map[string]string{"private.yaml": "private", "rules": "*.yaml"})
		dir := fetchtest.WriteFolder(t, map[string]string{"a/b.yaml": "b", "a-z.yaml": "z", "empty": ""})
		require.NoError(t, os.Symlink(outside, filepath.Join(dir, "out")))
		require.NoError(t, os.Symlink("b.yaml", filepath.Join(dir, "a/in.yaml")))
		require.NoError(t, os.Symlink(filepath.Join(outside, "rules"), filepath.Join(dir, ".sourceignore")))
		require.NoError(t, syscall.Mkfifo(filepath.Join(dir, "pipe.yaml"), 0o600))

		got := fetchtest.New().Fetch(t, fetchtest.Folder(dir))
		require.Equal(t, map[string]string{"a/b.yaml": "b", "a-z.yaml": "z", "empty": ""}, got.Files)
		require.Equal(t, map[string]filetree.OmitReason{"out": "symlink", "a/in.yaml": "symlink", ".sourceignore": "symlink"}, got.Omitted)
	})
	t.Run("is refused where folders are not allowed", func(t *testing.T) {
		f := fetchtest.New()
		f.Folders = false
		f.Refused(t, fetchtest.Folder(t.TempDir()), "Unsupported", "does not read folders")
	})
	t.Run("is named when it is missing", func(t *testing.T) {
		fetchtest.New().Refused(t, fetchtest.Folder(filepath.Join(t.TempDir(), "gone")), "InvalidPath", "gone")
	})
}

// removingContent removes a folder when it is given a file.
type removingContent struct {
	stages.Content
	dir string
}

func (c removingContent) Put(ctx context.Context, value []byte) (string, error) {
	digest, err := c.Content.Put(ctx, value)
	return digest, errors.Join(err, os.RemoveAll(c.dir))
}

func TestAFileThatGoesAfterItIsListedIsWorthAnotherTry(t *testing.T) {
	files := map[string]string{"a.yaml": "a"}
	for i := range 100 { // more than are read at once
		files[fmt.Sprintf("scratch/%d", i)] = "text"
	}
	dir, f := fetchtest.WriteFolder(t, files), fetchtest.New()
	payloads := stages.NewPayloads(f.Content, nil)
	require.NoError(t, stages.SourceSlot.Put(t.Context(), payloads, fetchtest.Folder(dir)))
	payloads.Content = removingContent{f.Content, filepath.Join(dir, "scratch")}

	_, err := f.Run(t.Context(), &stages.Job{Payloads: payloads})
	require.ErrorContains(t, err, "reading scratch/")
	require.NotErrorAs(t, err, new(*stages.Failure))
	require.Equal(t, map[string]string{"a.yaml": "a"}, f.Fetch(t, fetchtest.Folder(dir)).Files)
}

func TestLimits(t *testing.T) {
	sparse := func(count int, size int64) sourcespec.Source {
		dir := t.TempDir()
		for i := range count {
			name := fmt.Sprintf("dump-%d.sql", i)
			fetchtest.WriteFiles(t, dir, map[string]string{name: ""})
			require.NoError(t, os.Truncate(filepath.Join(dir, name), size))
		}
		return fetchtest.Folder(dir)
	}
	t.Run("a huge file is named, and counts only if it is kept", func(t *testing.T) {
		source := sparse(1, 1<<30)
		fetchtest.New().Refused(t, source, "ArchiveOperationFailed", "dump-0.sql is over the limit")
		source.Folder.Ignore = new("*.sql")
		require.Empty(t, fetchtest.New().Fetch(t, source).Files)
	})
	t.Run("a huge tree is refused before any of it is stored", func(t *testing.T) {
		f := fetchtest.New()
		f.Refused(t, sparse(11, 100<<20), "ArchiveOperationFailed", "1100 MiB")
		require.EqualValues(t, 1, f.Content.Puts.Load(), "only the source itself")
	})
}
