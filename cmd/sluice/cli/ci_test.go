package cli

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/test/kit/rendertest"
	"github.com/sluice-gitops/sluice/test/kit/treegen"
)

type forgeUser struct {
	ID   int    `json:"id"`
	Type string `json:"type,omitempty"`
}

type forgeComment struct {
	ID   int    `json:"id"`
	Body string `json:"body"`
	// GitHub has User, and GitLab has Author.
	User   *forgeUser `json:"user,omitempty"`
	Author *forgeUser `json:"author,omitempty"`
}

// forge stands in for the comments of one pull request, on GitHub or on GitLab.
type forge struct {
	isGitLab bool
	mu       sync.Mutex
	comments []forgeComment
}

func (f *forge) add(user forgeUser, body string) {
	comment := forgeComment{ID: len(f.comments) + 1, Body: body, User: &user}
	if f.isGitLab {
		comment = forgeComment{ID: comment.ID, Body: body, Author: &user}
	}
	f.comments = append(f.comments, comment)
}

func (f *forge) handler() http.Handler {
	ours := forgeUser{ID: 7, Type: "Bot"}
	list := "/repos/org/fleet/issues/5/comments"
	update := "PATCH /repos/org/fleet/issues/comments/{id}"
	mux := http.NewServeMux()
	if f.isGitLab {
		list = "/projects/9/merge_requests/5/notes"
		update = "PUT " + list + "/{id}"
		mux.HandleFunc("GET /user", func(w http.ResponseWriter, _ *http.Request) { _ = json.NewEncoder(w).Encode(ours) })
	}
	bodyOf := func(r *http.Request) string {
		var sent forgeComment
		_ = json.NewDecoder(r.Body).Decode(&sent) // the test then finds an empty comment
		return sent.Body
	}
	mux.HandleFunc("GET "+list, func(w http.ResponseWriter, r *http.Request) {
		size, _ := strconv.Atoi(r.FormValue("per_page"))
		page, _ := strconv.Atoi(r.FormValue("page"))
		_ = json.NewEncoder(w).Encode(f.comments[min((page-1)*size, len(f.comments)):min(page*size, len(f.comments))])
	})
	mux.HandleFunc("POST "+list, func(_ http.ResponseWriter, r *http.Request) { f.add(ours, bodyOf(r)) })
	mux.HandleFunc(update, func(_ http.ResponseWriter, r *http.Request) {
		id, _ := strconv.Atoi(r.PathValue("id"))
		f.comments[id-1].Body = bodyOf(r)
	})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		f.mu.Lock()
		defer f.mu.Unlock()
		if r.Header.Get("Authorization") != "Bearer sesame" {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		mux.ServeHTTP(w, r)
	})
}

// bodiesFrom returns the comments from an index on.
func (f *forge) bodiesFrom(index int) (bodies []string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, comment := range f.comments[index:] {
		bodies = append(bodies, comment.Body)
	}
	return bodies
}

// runIn runs a program with this test's sluice on PATH.
func runIn(t *testing.T, dir string, env []string, args ...string) (output string, status int) {
	t.Helper()
	command := exec.CommandContext(t.Context(), args[0], args[1:]...)
	command.Dir = dir
	command.Env = append(append(os.Environ(), "no_proxy=127.0.0.1", "GORACE=atexit_sleep_ms=0"), env...)
	printed, err := command.CombinedOutput()
	require.NotNil(t, command.ProcessState, err)
	return string(printed), command.ProcessState.ExitCode()
}

func TestTheReviewScriptKeepsOneComment(t *testing.T) {
	script, err := filepath.Abs("../../../deploy/ci/review.sh")
	require.NoError(t, err)
	settings := func(fields string) treegen.Tree {
		return treegen.Tree{"app/a.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a, namespace: shop}\n" + fields + "\n"}
	}
	for _, name := range []string{"github", "gitlab"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const others = 120 // more than a page
			api := &forge{isGitLab: name == "gitlab"}
			for range others {
				api.add(forgeUser{ID: 8, Type: "User"}, "<!-- sluice review --> by someone else")
			}
			server := httptest.NewServer(api.handler())
			defer server.Close()
			dir := t.TempDir()
			summary := filepath.Join(t.TempDir(), "summary")
			base := settings("data: {k: one}")
			base["cluster/app.yaml"] = rendertest.App()
			require.NoError(t, base.Write(dir))
			_, status := runIn(t, dir, nil, "sh", "-c", "git init -q && git add . && git -c user.name=test -c user.email=test@example.com commit -qm first")
			require.Zero(t, status)
			review := func(token, fields string) (string, int) {
				require.NoError(t, settings(fields).Write(dir))
				return runIn(t, dir, []string{
					"SLUICE_REF=HEAD", "SLUICE_ARGS=--reconciler flux\n--offline", "SLUICE_FORGE_TOKEN=" + token,
					"GITHUB_API_URL=" + server.URL, "GITHUB_REPOSITORY=org/fleet", "PULL_REQUEST=5", "GITHUB_STEP_SUMMARY=" + summary,
					"CI_API_V4_URL=" + server.URL, "CI_MERGE_REQUEST_PROJECT_ID=9", "CI_MERGE_REQUEST_IID=5",
				}, script, name)
			}

			output, status := review("sesame", "date: {k: two}")
			require.Equal(t, 1, status, output)
			require.Len(t, api.bodiesFrom(others), 1)
			require.Contains(t, api.bodiesFrom(others)[0], "The check fails")
			if api.isGitLab {
				require.Contains(t, read(t, filepath.Join(dir, "sluice-code-quality.json")), `"path": "app/a.yaml"`)
			} else {
				require.Contains(t, output, "::warning file=app/a.yaml,line=4,title=key-unknown::")
				require.Contains(t, read(t, summary), "Rendered changes")
			}

			output, status = review("sesame", "data: {k: '$(three) \"'}")
			require.Zero(t, status, output)
			require.Len(t, api.bodiesFrom(others), 1)
			require.Contains(t, api.bodiesFrom(others)[0], `+  k: $(three) "`)
			require.NotContains(t, api.bodiesFrom(others)[0], "The check fails")
			require.Equal(t, "<!-- sluice review --> by someone else", api.bodiesFrom(0)[0])

			output, status = review("only-reads", "data: {k: four}")
			require.Zero(t, status, output)
			require.Contains(t, output, "could not write the comment")
			require.NotContains(t, output, "only-reads")
		})
	}
}

func TestTheInstallScriptChecksTheArchive(t *testing.T) {
	var archive bytes.Buffer
	zipped := gzip.NewWriter(&archive)
	files := tar.NewWriter(zipped)
	require.NoError(t, files.AddFS(fstest.MapFS{"sluice": {Data: []byte("the program"), Mode: 0o755}}))
	require.NoError(t, errors.Join(files.Close(), zipped.Close()))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		version := strings.TrimPrefix(path.Dir(r.URL.Path), "/v")
		name := fmt.Sprintf("sluice_%s_%s_%s.tar.gz", version, runtime.GOOS, runtime.GOARCH)
		switch path.Base(r.URL.Path) {
		case name:
			_, _ = w.Write(archive.Bytes())
		case "sluice_1.2.3_checksums.txt":
			fmt.Fprintf(w, "%x  %s\n", sha256.Sum256(archive.Bytes()), name)
		default:
			fmt.Fprintf(w, "%x  %s\n", sha256.Sum256(nil), name)
		}
	}))
	defer server.Close()
	for version, want := range map[string]string{"v1.2.3": "", "v1.2.4": "does not match its checksum", "main": "want the version of a release"} {
		dir := filepath.Join(t.TempDir(), "bin")
		output, status := runIn(t, ".", []string{"SLUICE_RELEASES=" + server.URL}, "../../../deploy/ci/install.sh", version, dir)
		require.Contains(t, output, want)
		if want == "" {
			require.Zero(t, status, output)
			require.Equal(t, "the program", read(t, filepath.Join(dir, "sluice")))
		} else {
			require.NotZero(t, status)
			require.NoDirExists(t, dir)
		}
	}
}
