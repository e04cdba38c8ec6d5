package fetch_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
	"github.com/sluice-gitops/sluice/test/kit/gitserver"
)

func folder(dir string) sourcespec.Source {
	return sourcespec.Source{Folder: &sourcespec.Folder{Path: dir}}
}

func writeFolder(t *testing.T, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	writeFiles(t, dir, files)
	return dir
}

func writeFiles(t *testing.T, dir string, files map[string]string) {
	t.Helper()
	for name, content := range files {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
}

func git(t *testing.T, dir string, args ...string) {
	t.Helper()
	command := exec.CommandContext(t.Context(), "git", args...)
	command.Dir, command.Env = dir, gitserver.Environment()
	output, err := command.CombinedOutput()
	require.NoError(t, err, "%s", output)
}

func TestFolder(t *testing.T) {
	t.Run("follows no symlink and opens no special file", func(t *testing.T) {
		outside := writeFolder(t, map[string]string{"private.yaml": "private", "rules": "*.yaml"})
		dir := writeFolder(t, map[string]string{"a/b.yaml": "b", "a-z.yaml": "z", "empty": ""})
		require.NoError(t, os.Symlink(outside, filepath.Join(dir, "out")))
		require.NoError(t, os.Symlink("b.yaml", filepath.Join(dir, "a/in.yaml")))
		require.NoError(t, os.Symlink(filepath.Join(outside, "rules"), filepath.Join(dir, ".sourceignore")))
		require.NoError(t, syscall.Mkfifo(filepath.Join(dir, "pipe.yaml"), 0o600))

		got := newFetcher().fetch(t, folder(dir))
		require.Equal(t, map[string]string{"a/b.yaml": "b", "a-z.yaml": "z", "empty": ""}, got.files)
		require.Equal(t, map[string]filetree.OmitReason{"out": "symlink", "a/in.yaml": "symlink", ".sourceignore": "symlink"}, got.omitted)
	})
	t.Run("is refused where folders are not allowed", func(t *testing.T) {
		f := newFetcher()
		f.Folders = false
		f.refused(t, folder(t.TempDir()), "Unsupported", "does not read folders")
	})
	t.Run("is named when it is missing", func(t *testing.T) {
		newFetcher().refused(t, folder(filepath.Join(t.TempDir(), "gone")), "InvalidPath", "gone")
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
	dir, f := writeFolder(t, files), newFetcher()
	payloads := stages.NewPayloads(f.content, nil)
	require.NoError(t, stages.SourceSlot.Put(t.Context(), payloads, folder(dir)))
	payloads.Content = removingContent{f.content, filepath.Join(dir, "scratch")}

	_, err := f.Run(t.Context(), &stages.Job{Payloads: payloads})
	require.ErrorContains(t, err, "reading scratch/")
	require.NotErrorAs(t, err, new(*stages.Failure))
	require.Equal(t, map[string]string{"a.yaml": "a"}, f.fetch(t, folder(dir)).files)
}

func TestLimits(t *testing.T) {
	sparse := func(count int, size int64) sourcespec.Source {
		dir := t.TempDir()
		for i := range count {
			name := fmt.Sprintf("dump-%d.sql", i)
			writeFiles(t, dir, map[string]string{name: ""})
			require.NoError(t, os.Truncate(filepath.Join(dir, name), size))
		}
		return folder(dir)
	}
	t.Run("a huge file is named, and counts only if it is kept", func(t *testing.T) {
		source := sparse(1, 1<<30)
		newFetcher().refused(t, source, "ArchiveOperationFailed", "dump-0.sql is over the limit")
		source.Folder.Ignore = new("*.sql")
		require.Empty(t, newFetcher().fetch(t, source).files)
	})
	t.Run("a huge tree is refused before any of it is stored", func(t *testing.T) {
		f := newFetcher()
		f.refused(t, sparse(11, 100<<20), "ArchiveOperationFailed", "1100 MiB")
		require.EqualValues(t, 1, f.content.puts.Load(), "only the source itself")
	})
}

func TestWorkTree(t *testing.T) {
	checkout := writeFolder(t, map[string]string{
		".gitignore":        "*.local\nbuild/\n/guest/\n",
		"apps/app.yaml":     "",
		"apps/forced.local": "",
		"build/forced.yaml": "",
	})
	git(t, checkout, "init")
	git(t, checkout, "add", "--force", ".")
	git(t, checkout, "commit", "--message=first")
	linked := filepath.Join(t.TempDir(), "linked")
	git(t, checkout, "worktree", "add", linked)
	for _, dir := range []string{checkout, linked} {
		writeFiles(t, dir, map[string]string{
			"apps/new.yaml": "", "apps/key.local": "", "apps/build/deep/out.yaml": "", "build/out.yaml": "",
			"guest/deep/a.local": "", "apps/build/.sourceignore": "",
		})
	}

	for name, dir := range map[string]string{"a checkout": checkout, "a linked work tree": linked} {
		t.Run(name+" loses only what is untracked and ignored", func(t *testing.T) {
			got := newFetcher().fetch(t, folder(dir))
			require.Equal(t, map[string]string{"apps/app.yaml": "", "apps/forced.local": "", "apps/new.yaml": "", "build/forced.yaml": ""}, got.files)
			require.Equal(t, map[string]filetree.OmitReason{
				".gitignore": "ignored", "apps/key.local": "untracked", "apps/build": "untracked", "build/out.yaml": "untracked", "guest": "untracked",
			}, got.omitted)
		})
	}
	t.Run("a folder obeys the rules above it, also from a Git hook", func(t *testing.T) {
		t.Setenv("GIT_DIR", ".git")
		t.Setenv("GIT_INDEX_FILE", ".git/index")
		got := newFetcher().fetch(t, folder(filepath.Join(checkout, "apps")))
		require.Equal(t, map[string]string{"app.yaml": "", "forced.local": "", "new.yaml": ""}, got.files)
	})
	t.Run("an ignored folder is read whole", func(t *testing.T) {
		require.Equal(t, map[string]string{"deep/a.local": ""}, newFetcher().fetch(t, folder(filepath.Join(checkout, "guest"))).files)
		require.Equal(t, map[string]string{"a.local": ""}, newFetcher().fetch(t, folder(filepath.Join(checkout, "guest/deep"))).files)
	})
	t.Run("a machine without git reads it whole", func(t *testing.T) {
		t.Setenv("PATH", t.TempDir())
		require.Contains(t, newFetcher().fetch(t, folder(checkout)).files, "apps/key.local")
	})
}
