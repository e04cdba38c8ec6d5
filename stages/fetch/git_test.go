package fetch_test

import (
	"crypto/rand"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
	"github.com/sluice-gitops/sluice/test/kit/gitserver"
)

type ref = sourcev1.GitRepositoryRef

var onMain = ref{Branch: "main"}

func serve(t *testing.T, options gitserver.Options) (*gitserver.Server, *gitserver.Repository) {
	t.Helper()
	server, err := gitserver.Start(options)
	require.NoError(t, err)
	t.Cleanup(server.Close)
	repository, err := server.Create("fleet")
	require.NoError(t, err)
	return server, repository
}

func commit(t *testing.T, repository *gitserver.Repository, files map[string]string) string {
	t.Helper()
	hash, err := repository.Commit(gitserver.Change{Files: files})
	require.NoError(t, err)
	return hash
}

func gitSource(url string, reference ref) sourcespec.Source {
	return sourcespec.Source{Git: &sourcespec.Git{Namespace: "team", Spec: sourcev1.GitRepositorySpec{URL: url, Reference: &reference}}}
}

func TestReferences(t *testing.T) {
	_, repository := serve(t, gitserver.Options{})
	first := commit(t, repository, map[string]string{"at": "first"})
	require.NoError(t, repository.Tag("v1"))
	_, err := repository.Git("tag", "light", first)
	require.NoError(t, err)
	second := commit(t, repository, map[string]string{"at": "second"})
	require.NoError(t, repository.Branch("master"))
	third := commit(t, repository, map[string]string{"at": "third"})
	require.NoError(t, repository.Branch("release/1.x"))
	for name, hash := range map[string]string{"tags/v1.2.0": first, "tags/1.10.0": second, "tags/v2.0.0-rc.1": third, "tags/v3": third, "pull/7/head": second} {
		_, err := repository.Git("update-ref", "refs/"+name, hash)
		require.NoError(t, err)
	}
	f := newFetcher()

	for name, test := range map[string]struct {
		ref          ref
		revision, at string
	}{
		"none means master":          {ref{}, "master@sha1:" + third, "third"},
		"a branch":                   {ref{Branch: "main"}, "main@sha1:" + second, "second"},
		"a branch with a slash":      {ref{Branch: "release/1.x"}, "release/1.x@sha1:" + third, "third"},
		"an annotated tag":           {ref{Tag: "v1"}, "v1@sha1:" + first, "first"},
		"a tag outranks a branch":    {ref{Tag: "light", Branch: "main"}, "light@sha1:" + first, "first"},
		"a commit outranks a tag":    {ref{Commit: second, Tag: "v1"}, "sha1:" + second, "second"},
		"a commit below every tip":   {ref{Commit: first}, "sha1:" + first, "first"},
		"a range":                    {ref{SemVer: ">=1.0.0"}, "1.10.0@sha1:" + second, "second"},
		"a range with prereleases":   {ref{SemVer: ">=1.0.0-0"}, "v2.0.0-rc.1@sha1:" + third, "third"},
		"a range outranks a branch":  {ref{SemVer: "1.2.x", Branch: "main"}, "v1.2.0@sha1:" + first, "first"},
		"a tag outranks a range":     {ref{SemVer: "1.10.x", Tag: "v1"}, "v1@sha1:" + first, "first"},
		"the name of a pull request": {ref{Name: "refs/pull/7/head"}, "refs/pull/7/head@sha1:" + second, "second"},
		"the name of a tag":          {ref{Name: "refs/tags/v1"}, "refs/tags/v1@sha1:" + first, "first"},
		"a name outranks a tag":      {ref{Name: "refs/heads/main", Tag: "v1"}, "refs/heads/main@sha1:" + second, "second"},
		"a commit outranks a name":   {ref{Name: "refs/heads/main", Commit: first}, "refs/heads/main@sha1:" + first, "first"},
		"a commit on a branch":       {ref{Commit: first, Branch: "main"}, "main@sha1:" + first, "first"},
	} {
		t.Run(name, func(t *testing.T) {
			got := f.fetch(t, gitSource(repository.URL, test.ref))
			require.Equal(t, test.revision, got.Revision)
			require.Equal(t, map[string]string{"at": test.at}, got.files)
		})
	}
	for message, missing := range map[string]ref{
		`no branch "gone"`:         {Branch: "gone"},
		`no tag "main"`:            {Tag: "main"},
		`"main" has no commit`:     {Commit: third, Branch: "main"},
		"none of its branches has": {Commit: strings.Repeat("a", 40)},
		`no reference "main"`:      {Name: "main"},
		"no tag is in the range":   {SemVer: "3.x"},
		"spec.ref.semver":          {SemVer: "newest"},
		"must be a full hash":      {Commit: first[:7]},
	} {
		t.Run("fails with "+message, func(t *testing.T) {
			f.refused(t, gitSource(repository.URL, missing), "GitOperationFailed", message)
		})
	}
}

func TestCommitContent(t *testing.T) {
	_, repository := serve(t, gitserver.Options{})
	large := strings.Repeat("0123456789abcdef\n", 200_000)
	files := map[string]string{"a/large": large, "a/alike": large + "!", "empty": ""}
	_, err := repository.Commit(gitserver.Change{
		Files:       map[string]string{"a/large": large, "a/alike": large + "!"},
		Executables: map[string]string{"empty": ""},
		Symlinks:    map[string]string{"link": "a/large"},
		Submodules:  map[string]string{"vendor/lib": strings.Repeat("b", 40)},
	})
	require.NoError(t, err)

	got := newFetcher().fetch(t, gitSource(repository.URL, ref{Branch: "main"}))
	require.Equal(t, files, got.files)
	require.Equal(t, []string{"empty"}, got.executables)
	require.Equal(t, map[string]filetree.OmitReason{"link": "symlink", "vendor/lib": "submodule"}, got.omitted)
}

func TestOnlyChangesAreFetched(t *testing.T) {
	server, repository := serve(t, gitserver.Options{})
	commit(t, repository, map[string]string{"a": "a", "b": "b", "c": "c"})
	source := gitSource(repository.URL, ref{Branch: "main"})
	f := newFetcher()
	first := f.fetch(t, source)

	require.Equal(t, first.digest, f.fetch(t, source).digest)
	require.Equal(t, 1, server.Downloads(), "an unchanged revision is not downloaded")

	commit(t, repository, map[string]string{"b": "changed"})
	f.content.puts.Store(0)
	require.Equal(t, map[string]string{"a": "a", "b": "changed", "c": "c"}, f.fetch(t, source).files)
	require.EqualValues(t, 3, f.content.puts.Load(), "the source, one file and the tree")

	source.Git.Spec.Ignore = new("c")
	require.NotContains(t, f.fetch(t, source).files, "c", "new ignore rules give a new tree")

	f.content = &countingContent{}
	require.Len(t, f.fetch(t, source).files, 2, "what the store has lost is fetched again")
}

func TestNewestBuildOfAVersionWins(t *testing.T) {
	server, repository := serve(t, gitserver.Options{})
	for build, committed := range map[string]int64{"a": 100, "b": 300, "c": 200} {
		_, err := repository.Commit(gitserver.Change{Files: map[string]string{"build": build}, Time: time.Unix(committed, 0)})
		require.NoError(t, err)
		require.NoError(t, repository.Tag("1.0.0+"+build))
	}
	f := newFetcher()
	require.Equal(t, "b", f.fetch(t, f.withSecret(repository.SSH, ref{SemVer: "1.x"}, sshSecret(t, server))).files["build"])
}

// noise returns text that does not compress.
func noise(lines int) string {
	var text strings.Builder
	for range lines {
		text.WriteString(rand.Text() + "\n")
	}
	return text.String()
}

func TestOnlyNewObjectsAreTransferred(t *testing.T) {
	for _, protocol := range []string{"HTTPS", "SSH"} {
		t.Run(protocol, func(t *testing.T) {
			server, repository := serve(t, gitserver.Options{TLS: true})
			files := map[string]string{"still/large": noise(20_000), "edited": noise(5_000)}
			first := commit(t, repository, files)
			f, data := newFetcher(), sshSecret(t, server)
			data["ca.crt"] = string(server.CA())
			source := f.withSecret(map[string]string{"HTTPS": repository.URL, "SSH": repository.SSH}[protocol], onMain, data)
			transferred := func() int {
				before := server.Sent()
				require.Equal(t, files, f.fetch(t, source).files)
				return server.Sent() - before
			}
			require.Greater(t, transferred(), 400_000)

			for range 12 { // more than a chain of deltas holds
				for range 2 {
					files["edited"] += noise(1)
					commit(t, repository, map[string]string{"edited": files["edited"]})
				}
				require.Less(t, transferred(), 4_000)
			}

			_, err := repository.Git("update-ref", "refs/heads/main", first)
			require.NoError(t, err)
			files["edited"] = "rewritten"
			commit(t, repository, map[string]string{"edited": "rewritten"})
			_, err = repository.Git("gc", "--prune=now")
			require.NoError(t, err)
			require.Less(t, transferred(), 4_000, "after a forced push")

			f.secrets["git"]["note"] = "another tenant's Secret"
			require.Greater(t, transferred(), 300_000, "other credentials start afresh")
		})
	}
}

func TestCommitMustStillBeOnItsBranch(t *testing.T) {
	_, repository := serve(t, gitserver.Options{})
	commit(t, repository, map[string]string{"a": "reviewed"})
	require.NoError(t, repository.Branch("draft"))
	draft := commit(t, repository, map[string]string{"a": "unreviewed"})
	f := newFetcher()
	f.fetch(t, gitSource(repository.URL, ref{Branch: "draft"}))
	f.refused(t, gitSource(repository.URL, ref{Branch: "main", Commit: draft}), "GitOperationFailed", `"main" has no commit`)
}

func TestBadRemotes(t *testing.T) {
	_, empty := serve(t, gitserver.Options{})
	passing := func(t *testing.T, source sourcespec.Source, message string) {
		t.Helper()
		_, err := newFetcher().try(t, source)
		require.ErrorContains(t, err, message)
		_, permanent := errors.AsType[*stages.Failure](err)
		require.False(t, permanent)
	}
	t.Run("an empty repository fails", func(t *testing.T) {
		newFetcher().refused(t, gitSource(empty.URL, ref{}), "EmptyGitRepository", empty.URL)
	})
	t.Run("a missing repository fails", func(t *testing.T) {
		newFetcher().refused(t, gitSource(empty.URL+"-gone", ref{}), "GitOperationFailed", "not found")
	})
	t.Run("a local path is no URL", func(t *testing.T) {
		newFetcher().refused(t, gitSource("file://"+t.TempDir(), ref{}), "URLInvalid", "spec.url")
	})
	t.Run("a server that is down is tried again", func(t *testing.T) {
		down := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) }))
		passing(t, gitSource(down.URL, ref{}), "502")
		down.Close()
		passing(t, gitSource(down.URL, ref{}), "connection refused")
	})
	t.Run("a silent server meets spec.timeout", func(t *testing.T) {
		silent := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }))
		defer silent.Close()
		source := gitSource(silent.URL, ref{})
		source.Git.Spec.Timeout = &metav1.Duration{Duration: 20 * time.Millisecond}
		passing(t, source, "spec.timeout (20ms)")
	})
}

func TestUnsupportedFieldsAreRefusedByName(t *testing.T) {
	for field, spec := range map[string]sourcev1.GitRepositorySpec{
		"spec.include":            {Include: []sourcev1.GitRepositoryInclude{{}}},
		"spec.provider":           {Provider: "github"},
		"spec.serviceAccountName": {ServiceAccountName: "reader"},
	} {
		t.Run(field, func(t *testing.T) {
			newFetcher().refused(t, sourcespec.Source{Git: &sourcespec.Git{Spec: spec}}, "Unsupported", field)
		})
	}
}
