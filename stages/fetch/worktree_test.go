package fetch_test

import (
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/stages/kit/filetree"
	"github.com/sluice-gitops/sluice/test/kit/fetchtest"
	"github.com/sluice-gitops/sluice/test/kit/gitserver"
)

func git(t *testing.T, dir string, args ...string) {
	t.Helper()
	command := exec.CommandContext(t.Context(), "git", args...)
	command.Dir, command.Env = dir, gitserver.Environment()
	output, err := command.CombinedOutput()
	require.NoError(t, err, "%s", output)
}

func TestWorkTree(t *testing.T) {
	checkout := fetchtest.WriteFolder(t, map[string]string{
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
		fetchtest.WriteFiles(t, dir, map[string]string{
			"apps/new.yaml": "", "apps/key.local": "", "apps/build/deep/out.yaml": "", "build/out.yaml": "",
			"guest/deep/a.local": "", "apps/build/.sourceignore": "",
		})
	}

	for name, dir := range map[string]string{"a checkout": checkout, "a linked work tree": linked} {
		t.Run(name+" loses only what is untracked and ignored", func(t *testing.T) {
			got := fetchtest.New().Fetch(t, fetchtest.Folder(dir))
			require.Equal(t, map[string]string{"apps/app.yaml": "", "apps/forced.local": "", "apps/new.yaml": "", "build/forced.yaml": ""}, got.Files)
			require.Equal(t, map[string]filetree.OmitReason{
				".gitignore": "ignored", "apps/key.local": "untracked", "apps/build": "untracked", "build/out.yaml": "untracked", "guest": "untracked",
			}, got.Omitted)
		})
	}
	t.Run("a folder obeys the rules above it, also from a Git hook", func(t *testing.T) {
		t.Setenv("GIT_DIR", ".git")
		t.Setenv("GIT_INDEX_FILE", ".git/index")
		got := fetchtest.New().Fetch(t, fetchtest.Folder(filepath.Join(checkout, "apps")))
		require.Equal(t, map[string]string{"app.yaml": "", "forced.local": "", "new.yaml": ""}, got.Files)
	})
	t.Run("an ignored folder is read whole", func(t *testing.T) {
		require.Equal(t, map[string]string{"deep/a.local": ""}, fetchtest.New().Fetch(t, fetchtest.Folder(filepath.Join(checkout, "guest"))).Files)
		require.Equal(t, map[string]string{"a.local": ""}, fetchtest.New().Fetch(t, fetchtest.Folder(filepath.Join(checkout, "guest/deep"))).Files)
	})
	t.Run("a machine without git reads it whole", func(t *testing.T) {
		t.Setenv("PATH", t.TempDir())
		require.Contains(t, fetchtest.New().Fetch(t, fetchtest.Folder(checkout)).Files, "apps/key.local")
	})
}
