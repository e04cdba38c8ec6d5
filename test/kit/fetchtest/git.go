package fetchtest

import (
	"testing"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
	"github.com/sluice-gitops/sluice/test/kit/gitserver"
)

// SSHSecret returns the data of a Secret that the server accepts.
func SSHSecret(t *testing.T, server *gitserver.Server) map[string]string {
	t.Helper()
	identity, err := server.Identity("")
	require.NoError(t, err)
	return map[string]string{"identity": identity, "known_hosts": server.KnownHosts()}
}

// GitRef is a GitRepository's spec.ref.
type GitRef = sourcev1.GitRepositoryRef

// OnMain refers to the default branch of a test repository.
var OnMain = GitRef{Branch: "main"}

// ServeGit starts a Git server with one empty repository. It needs the git program.
func ServeGit(t *testing.T, options gitserver.Options) (*gitserver.Server, *gitserver.Repository) {
	t.Helper()
	server, err := gitserver.Start(options)
	require.NoError(t, err)
	t.Cleanup(server.Close)
	repository, err := server.Create("fleet")
	require.NoError(t, err)
	return server, repository
}

// Commit commits files, and returns the hash.
func Commit(t *testing.T, repository *gitserver.Repository, files map[string]string) string {
	t.Helper()
	hash, err := repository.Commit(gitserver.Change{Files: files})
	require.NoError(t, err)
	return hash
}

// GitSource returns a GitRepository in the namespace team.
func GitSource(url string, reference GitRef) sourcespec.Source {
	return sourcespec.Source{Git: &sourcespec.Git{Namespace: "team", Spec: sourcev1.GitRepositorySpec{URL: url, Reference: &reference}}}
}
