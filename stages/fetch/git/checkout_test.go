package git_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/stages/kit/filetree"
	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
	"github.com/sluice-gitops/sluice/test/kit/fetchtest"
	"github.com/sluice-gitops/sluice/test/kit/gitserver"
)

func addSubmodule(t *testing.T, repository *gitserver.Repository, path, url, hash string) string {
	t.Helper()
	modules := fmt.Sprintf("[submodule \"lib\"]\npath = %s\nurl = %s\n", path, url)
	hash, err := repository.Commit(gitserver.Change{Files: map[string]string{".gitmodules": modules}, Submodules: map[string]string{path: hash}})
	require.NoError(t, err)
	return hash
}

func TestSubmodules(t *testing.T) {
	server, repository := fetchtest.ServeGit(t, gitserver.Options{Username: "reader", Password: "sesame"})
	_, public := fetchtest.ServeGit(t, gitserver.Options{})
	library, err := server.Create("library")
	require.NoError(t, err)
	inner := fetchtest.Commit(t, public, map[string]string{"inner": "public"})
	fetchtest.Commit(t, library, map[string]string{"lib.yaml": "pinned"})
	pinned := addSubmodule(t, library, "nested", public.URL, inner)
	fetchtest.Commit(t, library, map[string]string{"lib.yaml": "newer"})
	f, data := fetchtest.New(), fetchtest.SSHSecret(t, server)
	data["username"], data["password"] = "reader", "sesame"
	recursive := func(url string) sourcespec.Source {
		source := withSecret(f, url, fetchtest.OnMain, data)
		source.Git.Spec.RecurseSubmodules = true
		return source
	}

	for name, urls := range map[string][2]string{
		"a relative URL":     {repository.URL, "../library.git"},
		"the same server":    {repository.URL, library.URL},
		"the same SSH host":  {repository.SSH, library.SSH},
		"a relative SSH URL": {repository.SSH, "../library.git"},
	} {
		t.Run(name+" gets the credentials, and the pinned commit", func(t *testing.T) {
			addSubmodule(t, repository, "vendor/lib", urls[1], pinned)
			want := map[string]string{"vendor/lib/lib.yaml": "pinned", "vendor/lib/nested/inner": "public"}
			require.Equal(t, want, f.Fetch(t, recursive(urls[0])).Files)
		})
	}
	t.Run("another server gets no credentials", func(t *testing.T) {
		seen := make(chan string, 1)
		other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			seen <- r.Header.Get("Authorization")
			w.WriteHeader(http.StatusUnauthorized)
		}))
		defer other.Close()
		addSubmodule(t, repository, "vendor/lib", other.URL+"/library.git", pinned)
		f.Refused(t, recursive(repository.URL), "AuthenticationFailed", "the submodule vendor/lib")
		require.Empty(t, <-seen)

		addSubmodule(t, repository, "vendor/lib", public.SSH, inner)
		f.Refused(t, recursive(repository.SSH), "AuthenticationFailed", "no SSH identity for this server")
	})
	t.Run("the worker's disk is no server", func(t *testing.T) {
		for _, url := range []string{t.TempDir(), "file://" + t.TempDir()} {
			addSubmodule(t, repository, "vendor/lib", url, pinned)
			f.Refused(t, recursive(repository.URL), "GitOperationFailed", "its URL must be")
		}
	})
}

func TestSparseCheckout(t *testing.T) {
	_, repository := fetchtest.ServeGit(t, gitserver.Options{})
	fetchtest.Commit(t, repository, map[string]string{"apps/web/a": "a", "apps/db/b": "b", "charts/c": "c", "docs/d": "d", "top": "top"})
	f, source := fetchtest.New(), fetchtest.GitSource(repository.URL, fetchtest.OnMain)
	require.Len(t, f.Fetch(t, source).Files, 5)

	source.Git.Spec.SparseCheckout = []string{"./apps/web", "charts/"}
	got := f.Fetch(t, source)
	require.Equal(t, map[string]string{"apps/web/a": "a", "charts/c": "c"}, got.Files)
	require.Equal(t, map[string]filetree.OmitReason{"apps/db": "sparse", "docs": "sparse", "top": "sparse"}, got.Omitted)

	source.Git.Spec.SparseCheckout = []string{"apps/cache"}
	f.Refused(t, source, "GitOperationFailed", `"apps/cache", which the commit does not have`)
}

func TestInclude(t *testing.T) {
	_, repository := fetchtest.ServeGit(t, gitserver.Options{})
	fetchtest.Commit(t, repository, map[string]string{"own/a": "a", "top": "own"})
	f := fetchtest.New()
	other := f.Fetch(t, fetchtest.Folder(fetchtest.WriteFolder(t, map[string]string{"deploy/b": "b", "deploy/c.md": "c", "deployed": "d", ".keep": "e"}))).Digest
	including := func(from, to string) sourcespec.Source {
		source := fetchtest.GitSource(repository.URL, fetchtest.OnMain)
		entry := sourcev1.GitRepositoryInclude{GitRepositoryRef: meta.LocalObjectReference{Name: "other"}, FromPath: from, ToPath: to}
		source.Git.Spec.Include, source.Git.Includes = []sourcev1.GitRepositoryInclude{entry}, []sourcespec.Include{sourcespec.ResolveInclude(entry, other)}
		source.Git.Spec.Ignore = new("*.md\n/own")
		return source
	}
	for name, test := range map[string]struct {
		from, to string
		files    map[string]string
	}{
		"all goes under its name": {"", "", map[string]string{"top": "own", "other/deploy/b": "b", "other/deployed": "d", "other/.keep": "e"}},
		"a folder is moved":       {"./deploy/", "base/app", map[string]string{"top": "own", "base/app/b": "b"}},
		"a file replaces a file":  {"deployed", "top", map[string]string{"top": "d"}},
		"no path leads out":       {"../deploy", "../../app", map[string]string{"top": "own", "app/b": "b"}},
	} {
		t.Run(name, func(t *testing.T) { require.Equal(t, test.files, f.Fetch(t, including(test.from, test.to)).Files) })
	}
	t.Run("a change of the included tree alone is seen", func(t *testing.T) {
		other = f.Fetch(t, fetchtest.Folder(fetchtest.WriteFolder(t, map[string]string{"deploy/b": "changed"}))).Digest
		require.Equal(t, "changed", f.Fetch(t, including("./deploy/", "base/app")).Files["base/app/b"])
	})
	for paths, message := range map[string]string{"gone app": "gone does not exist", "deploy own": "already has files at own"} {
		t.Run("fails with "+message, func(t *testing.T) {
			from, to, _ := strings.Cut(paths, " ")
			f.Refused(t, including(from, to), "CopyFailure", message)
		})
	}
}
