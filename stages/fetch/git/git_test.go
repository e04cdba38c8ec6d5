package git_test

import (
	"crypto/rand"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	gogit "github.com/go-git/go-git/v5"
	"github.com/go-git/go-git/v5/plumbing/format/pktline"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/transport"
	"github.com/go-git/go-git/v5/plumbing/transport/server"
	"github.com/go-git/go-git/v5/storage/memory"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
	"github.com/sluice-gitops/sluice/test/kit/fetchtest"
	"github.com/sluice-gitops/sluice/test/kit/gitserver"
	"github.com/sluice-gitops/sluice/test/kit/loopback"
)

func TestReferences(t *testing.T) {
	_, repository := fetchtest.ServeGit(t, gitserver.Options{})
	first := fetchtest.Commit(t, repository, map[string]string{"at": "first"})
	require.NoError(t, repository.Tag("v1"))
	_, err := repository.Git("tag", "light", first)
	require.NoError(t, err)
	second := fetchtest.Commit(t, repository, map[string]string{"at": "second"})
	require.NoError(t, repository.Branch("master"))
	third := fetchtest.Commit(t, repository, map[string]string{"at": "third"})
	require.NoError(t, repository.Branch("release/1.x"))
	for name, hash := range map[string]string{"tags/v1.2.0": first, "tags/1.10.0": second, "tags/v2.0.0-rc.1": third, "tags/v3": third, "pull/7/head": second} {
		_, err := repository.Git("update-ref", "refs/"+name, hash)
		require.NoError(t, err)
	}
	f := fetchtest.New()

	for name, test := range map[string]struct {
		ref          fetchtest.GitRef
		revision, at string
	}{
		"none means master":          {fetchtest.GitRef{}, "master@sha1:" + third, "third"},
		"a branch":                   {fetchtest.GitRef{Branch: "main"}, "main@sha1:" + second, "second"},
		"a branch with a slash":      {fetchtest.GitRef{Branch: "release/1.x"}, "release/1.x@sha1:" + third, "third"},
		"an annotated tag":           {fetchtest.GitRef{Tag: "v1"}, "v1@sha1:" + first, "first"},
		"a tag outranks a branch":    {fetchtest.GitRef{Tag: "light", Branch: "main"}, "light@sha1:" + first, "first"},
		"a commit outranks a tag":    {fetchtest.GitRef{Commit: second, Tag: "v1"}, "sha1:" + second, "second"},
		"a commit below every tip":   {fetchtest.GitRef{Commit: first}, "sha1:" + first, "first"},
		"a range":                    {fetchtest.GitRef{SemVer: ">=1.0.0"}, "1.10.0@sha1:" + second, "second"},
		"a range with prereleases":   {fetchtest.GitRef{SemVer: ">=1.0.0-0"}, "v2.0.0-rc.1@sha1:" + third, "third"},
		"a range outranks a branch":  {fetchtest.GitRef{SemVer: "1.2.x", Branch: "main"}, "v1.2.0@sha1:" + first, "first"},
		"a tag outranks a range":     {fetchtest.GitRef{SemVer: "1.10.x", Tag: "v1"}, "v1@sha1:" + first, "first"},
		"the name of a pull request": {fetchtest.GitRef{Name: "refs/pull/7/head"}, "refs/pull/7/head@sha1:" + second, "second"},
		"the name of a tag":          {fetchtest.GitRef{Name: "refs/tags/v1"}, "refs/tags/v1@sha1:" + first, "first"},
		"a name outranks a tag":      {fetchtest.GitRef{Name: "refs/heads/main", Tag: "v1"}, "refs/heads/main@sha1:" + second, "second"},
		"a commit outranks a name":   {fetchtest.GitRef{Name: "refs/heads/main", Commit: first}, "refs/heads/main@sha1:" + first, "first"},
		"a commit on a branch":       {fetchtest.GitRef{Commit: first, Branch: "main"}, "main@sha1:" + first, "first"},
	} {
		t.Run(name, func(t *testing.T) {
			got := f.Fetch(t, fetchtest.GitSource(repository.URL, test.ref))
			require.Equal(t, test.revision, got.Revision)
			require.Equal(t, map[string]string{"at": test.at}, got.Files)
		})
	}
	for message, missing := range map[string]fetchtest.GitRef{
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
			f.Refused(t, fetchtest.GitSource(repository.URL, missing), "GitOperationFailed", message)
		})
	}
}

func TestCommitContent(t *testing.T) {
	_, repository := fetchtest.ServeGit(t, gitserver.Options{})
	large := strings.Repeat("0123456789abcdef\n", 200_000)
	files := map[string]string{"a/large": large, "a/alike": large + "!", "empty": ""}
	_, err := repository.Commit(gitserver.Change{
		Files:       map[string]string{"a/large": large, "a/alike": large + "!"},
		Executables: map[string]string{"empty": ""},
		Symlinks:    map[string]string{"link": "a/large"},
		Submodules:  map[string]string{"vendor/lib": strings.Repeat("b", 40)},
	})
	require.NoError(t, err)

	got := fetchtest.New().Fetch(t, fetchtest.GitSource(repository.URL, fetchtest.GitRef{Branch: "main"}))
	require.Equal(t, files, got.Files)
	require.Equal(t, []string{"empty"}, got.Executables)
	require.Equal(t, map[string]filetree.OmitReason{"link": "symlink", "vendor/lib": "submodule"}, got.Omitted)
}

func TestOnlyChangesAreFetched(t *testing.T) {
	server, repository := fetchtest.ServeGit(t, gitserver.Options{})
	fetchtest.Commit(t, repository, map[string]string{"a": "a", "b": "b", "c": "c"})
	source := fetchtest.GitSource(repository.URL, fetchtest.GitRef{Branch: "main"})
	f := fetchtest.New()
	first := f.Fetch(t, source)

	require.Equal(t, first.Digest, f.Fetch(t, source).Digest)
	require.Equal(t, 1, server.Downloads(), "an unchanged revision is not downloaded")

	fetchtest.Commit(t, repository, map[string]string{"b": "changed"})
	f.Content.Puts.Store(0)
	require.Equal(t, map[string]string{"a": "a", "b": "changed", "c": "c"}, f.Fetch(t, source).Files)
	require.EqualValues(t, 3, f.Content.Puts.Load(), "the source, one file and the tree")

	source.Git.Spec.Ignore = new("c")
	require.NotContains(t, f.Fetch(t, source).Files, "c", "new ignore rules give a new tree")

	f.Content = &fetchtest.CountingContent{}
	require.Len(t, f.Fetch(t, source).Files, 2, "what the store has lost is fetched again")
}

func TestNewestBuildOfAVersionWins(t *testing.T) {
	server, repository := fetchtest.ServeGit(t, gitserver.Options{})
	for build, committed := range map[string]int64{"a": 100, "b": 300, "c": 200} {
		_, err := repository.Commit(gitserver.Change{Files: map[string]string{"build": build}, Time: time.Unix(committed, 0)})
		require.NoError(t, err)
		require.NoError(t, repository.Tag("1.0.0+"+build))
	}
	f := fetchtest.New()
	require.Equal(t, "b", f.Fetch(t, withSecret(f, repository.SSH, fetchtest.GitRef{SemVer: "1.x"}, fetchtest.SSHSecret(t, server))).Files["build"])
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
			server, repository := fetchtest.ServeGit(t, gitserver.Options{TLS: true})
			files := map[string]string{"still/large": noise(20_000), "edited": noise(5_000)}
			first := fetchtest.Commit(t, repository, files)
			f, data := fetchtest.New(), fetchtest.SSHSecret(t, server)
			data["ca.crt"] = string(server.CA())
			source := withSecret(f, map[string]string{"HTTPS": repository.URL, "SSH": repository.SSH}[protocol], fetchtest.OnMain, data)
			transferred := func() int {
				before := server.Sent()
				require.Equal(t, files, f.Fetch(t, source).Files)
				return server.Sent() - before
			}
			require.Greater(t, transferred(), 400_000)

			for range 12 { // more than a chain of deltas holds
				for range 2 {
					files["edited"] += noise(1)
					fetchtest.Commit(t, repository, map[string]string{"edited": files["edited"]})
				}
				require.Less(t, transferred(), 4_000)
			}

			_, err := repository.Git("update-ref", "refs/heads/main", first)
			require.NoError(t, err)
			files["edited"] = "rewritten"
			fetchtest.Commit(t, repository, map[string]string{"edited": "rewritten"})
			_, err = repository.Git("gc", "--prune=now")
			require.NoError(t, err)
			require.Less(t, transferred(), 4_000, "after a forced push")

			f.SecretData["git"]["note"] = "another tenant's Secret"
			require.Greater(t, transferred(), 300_000, "other credentials start afresh")
		})
	}
}

func TestCommitMustStillBeOnItsBranch(t *testing.T) {
	_, repository := fetchtest.ServeGit(t, gitserver.Options{})
	fetchtest.Commit(t, repository, map[string]string{"a": "reviewed"})
	require.NoError(t, repository.Branch("draft"))
	draft := fetchtest.Commit(t, repository, map[string]string{"a": "unreviewed"})
	f := fetchtest.New()
	f.Fetch(t, fetchtest.GitSource(repository.URL, fetchtest.GitRef{Branch: "draft"}))
	f.Refused(t, fetchtest.GitSource(repository.URL, fetchtest.GitRef{Branch: "main", Commit: draft}), "GitOperationFailed", `"main" has no commit`)
}

func TestBadRemotes(t *testing.T) {
	_, empty := fetchtest.ServeGit(t, gitserver.Options{})
	passing := func(t *testing.T, source sourcespec.Source, message string) {
		t.Helper()
		_, err := fetchtest.New().Try(t, source)
		require.ErrorContains(t, err, message)
		_, permanent := errors.AsType[*stages.Failure](err)
		require.False(t, permanent)
	}
	t.Run("an empty repository fails", func(t *testing.T) {
		fetchtest.New().Refused(t, fetchtest.GitSource(empty.URL, fetchtest.GitRef{}), "EmptyGitRepository", empty.URL)
	})
	t.Run("a missing repository fails", func(t *testing.T) {
		fetchtest.New().Refused(t, fetchtest.GitSource(empty.URL+"-gone", fetchtest.GitRef{}), "GitOperationFailed", "not found")
	})
	t.Run("a local path is no URL", func(t *testing.T) {
		fetchtest.New().Refused(t, fetchtest.GitSource("file://"+t.TempDir(), fetchtest.GitRef{}), "URLInvalid", "spec.url")
	})
	t.Run("a server that is down is tried again", func(t *testing.T) {
		down := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) }))
		passing(t, fetchtest.GitSource(down.URL, fetchtest.GitRef{}), "502")
		down.Close()
		passing(t, fetchtest.GitSource(down.URL, fetchtest.GitRef{}), "connection refused")
	})
	t.Run("a silent server meets spec.timeout", func(t *testing.T) {
		silent := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }))
		defer silent.Close()
		source := fetchtest.GitSource(silent.URL, fetchtest.GitRef{})
		source.Git.Spec.Timeout = &metav1.Duration{Duration: 20 * time.Millisecond}
		passing(t, source, "spec.timeout (20ms)")
	})
}

// go-git's own server offers few capabilities, and refuses a client that asks for others.
func TestAGitServerWithFewCapabilities(t *testing.T) {
	_, repository := fetchtest.ServeGit(t, gitserver.Options{})
	fetchtest.Commit(t, repository, map[string]string{"at": "first"})
	copied, err := gogit.Clone(memory.NewStorage(), nil, &gogit.CloneOptions{URL: repository.URL})
	require.NoError(t, err)
	endpoint := &transport.Endpoint{Path: "/"}
	plain := loopback.Serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		session, _ := server.NewServer(server.MapLoader{endpoint.String(): copied.Storer}).NewUploadPackSession(endpoint, nil)
		if r.Method == http.MethodGet {
			refs, _ := session.AdvertisedReferencesContext(r.Context())
			refs.Prefix = [][]byte{[]byte("# service=git-upload-pack"), pktline.Flush}
			assert.NoError(t, refs.Encode(w))
			return
		}
		request := packp.NewUploadPackRequest()
		assert.NoError(t, request.Decode(r.Body))
		if response, err := session.UploadPack(r.Context(), request); assert.NoError(t, err) {
			assert.NoError(t, response.Encode(w))
		}
	}), false, nil)
	defer plain.Close()
	require.Equal(t, "first", fetchtest.New().Fetch(t, fetchtest.GitSource(plain.URL+"/app", fetchtest.GitRef{Branch: gitserver.DefaultBranch})).Files["at"])
}
