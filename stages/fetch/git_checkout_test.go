package fetch_test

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
	server, repository := serve(t, gitserver.Options{Username: "reader", Password: "sesame"})
	_, public := serve(t, gitserver.Options{})
	library, err := server.Create("library")
	require.NoError(t, err)
	inner := commit(t, public, map[string]string{"inner": "public"})
	commit(t, library, map[string]string{"lib.yaml": "pinned"})
	pinned := addSubmodule(t, library, "nested", public.URL, inner)
	commit(t, library, map[string]string{"lib.yaml": "newer"})
	f, data := newFetcher(), sshSecret(t, server)
	data["username"], data["password"] = "reader", "sesame"
	recursive := func(url string) sourcespec.Source {
		source := f.withSecret(url, onMain, data)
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
			require.Equal(t, want, f.fetch(t, recursive(urls[0])).files)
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
		f.refused(t, recursive(repository.URL), "AuthenticationFailed", "the submodule vendor/lib")
		require.Empty(t, <-seen)

		addSubmodule(t, repository, "vendor/lib", public.SSH, inner)
		f.refused(t, recursive(repository.SSH), "AuthenticationFailed", "no SSH identity for this server")
	})
	t.Run("the worker's disk is no server", func(t *testing.T) {
		for _, url := range []string{t.TempDir(), "file://" + t.TempDir()} {
			addSubmodule(t, repository, "vendor/lib", url, pinned)
			f.refused(t, recursive(repository.URL), "GitOperationFailed", "its URL must be")
		}
	})
}

func TestSparseCheckout(t *testing.T) {
	_, repository := serve(t, gitserver.Options{})
	commit(t, repository, map[string]string{"apps/web/a": "a", "apps/db/b": "b", "charts/c": "c", "docs/d": "d", "top": "top"})
	f, source := newFetcher(), gitSource(repository.URL, onMain)
	require.Len(t, f.fetch(t, source).files, 5)

	source.Git.Spec.SparseCheckout = []string{"./apps/web", "charts/"}
	got := f.fetch(t, source)
	require.Equal(t, map[string]string{"apps/web/a": "a", "charts/c": "c"}, got.files)
	require.Equal(t, map[string]filetree.OmitReason{"apps/db": "sparse", "docs": "sparse", "top": "sparse"}, got.omitted)

	source.Git.Spec.SparseCheckout = []string{"apps/cache"}
	f.refused(t, source, "GitOperationFailed", `"apps/cache", which the commit does not have`)
}

func TestInclude(t *testing.T) {
	_, repository := serve(t, gitserver.Options{})
	commit(t, repository, map[string]string{"own/a": "a", "top": "own"})
	f := newFetcher()
	other := f.fetch(t, folder(writeFolder(t, map[string]string{"deploy/b": "b", "deploy/c.md": "c", "deployed": "d", ".keep": "e"}))).digest
	including := func(from, to string) sourcespec.Source {
		source := gitSource(repository.URL, onMain)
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
		t.Run(name, func(t *testing.T) { require.Equal(t, test.files, f.fetch(t, including(test.from, test.to)).files) })
	}
	t.Run("a change of the included tree alone is seen", func(t *testing.T) {
		other = f.fetch(t, folder(writeFolder(t, map[string]string{"deploy/b": "changed"}))).digest
		require.Equal(t, "changed", f.fetch(t, including("./deploy/", "base/app")).files["base/app/b"])
	})
	for paths, message := range map[string]string{"gone app": "gone does not exist", "deploy own": "already has files at own"} {
		t.Run("fails with "+message, func(t *testing.T) {
			from, to, _ := strings.Cut(paths, " ")
			f.refused(t, including(from, to), "CopyFailure", message)
		})
	}
}
