package gitserver_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/test/kit/gitserver"
)

func TestGitClonesWhatWasCommitted(t *testing.T) {
	server, err := gitserver.Start(gitserver.Options{Username: "reader", Password: "sesame"})
	require.NoError(t, err)
	defer server.Close()
	repository, err := server.Create("fleet")
	require.NoError(t, err)
	_, err = repository.Commit(gitserver.Change{Files: map[string]string{"old/a": "a", `odd "name"`: "kept"}})
	require.NoError(t, err)
	require.NoError(t, repository.Branch("next"))
	_, err = repository.Commit(gitserver.Change{Delete: []string{"old"}, Symlinks: map[string]string{"link": `odd "name"`}})
	require.NoError(t, err)
	require.NoError(t, repository.Tag("v1"))

	clone := func(url, ref string) (string, error) {
		dir := t.TempDir()
		command := exec.CommandContext(t.Context(), "git", "clone", "--branch", ref, url, dir)
		command.Env = gitserver.Environment()
		return dir, command.Run()
	}
	_, err = clone(repository.URL, "main")
	require.Error(t, err, "a clone without the password")

	url := strings.Replace(repository.URL, "://", "://reader:sesame@", 1)
	main, err := clone(url, "main")
	require.NoError(t, err)
	require.FileExists(t, filepath.Join(main, "old/a"))
	tagged, err := clone(url, "v1")
	require.NoError(t, err)
	require.NoDirExists(t, filepath.Join(tagged, "old"))
	linked, err := os.ReadFile(filepath.Join(tagged, "link"))
	require.NoError(t, err)
	require.Equal(t, "kept", string(linked))
}
