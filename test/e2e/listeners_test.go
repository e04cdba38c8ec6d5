package e2e

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/fluxcd/pkg/apis/meta"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/sluice-gitops/sluice/test/kit/program"
)

// listenerOf returns the URL of the server's listener of that name.
func listenerOf(t *testing.T, server *program.Server, name string) string {
	t.Helper()
	line, err := server.AwaitLine(`"name":"` + name + `"`)
	must(t, err)
	var listening struct{ Addr string }
	must(t, json.Unmarshal([]byte(line), &listening))
	return "http://" + listening.Addr
}

func send(t *testing.T, method, url, body string, header http.Header) (int, []byte) {
	t.Helper()
	request, err := http.NewRequestWithContext(patience(t), method, url, strings.NewReader(body))
	must(t, err)
	request.Header = header
	response, err := http.DefaultClient.Do(request)
	must(t, err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	must(t, err)
	return response.StatusCode, answer
}

// download checks an artifact against its digest and size, and returns its files.
func download(t *testing.T, artifact *meta.Artifact) files {
	t.Helper()
	status, packed := send(t, http.MethodGet, artifact.URL, "", nil)
	require.Equal(t, http.StatusOK, status)
	require.Equal(t, artifact.Digest, fmt.Sprintf("sha256:%x", sha256.Sum256(packed)))
	require.Len(t, packed, int(*artifact.Size))
	unpacked, err := gzip.NewReader(bytes.NewReader(packed))
	must(t, err)
	content := files{}
	for archive := tar.NewReader(unpacked); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return content
		}
		must(t, err)
		text, err := io.ReadAll(archive)
		must(t, err)
		content[header.Name] = string(text)
	}
}

func (e *team) awaitArtifact() *meta.Artifact {
	e.t.Helper()
	source := e.source()
	e.await(source, func() bool { return source.Status.Artifact.HasRevision(e.revision) })
	return source.Status.Artifact
}

func TestOnlyCurrentArtifactsAreServed(t *testing.T) {
	team := newTeam(t, shared, files{"a.txt": "1", "deep/b.txt": "2"})
	first := team.awaitArtifact()
	require.Equal(t, files{"a.txt": "1", "deep/b.txt": "2"}, download(t, first))
	team.push(nil, "deep")
	second := team.awaitArtifact()
	require.Equal(t, files{"a.txt": "1"}, download(t, second))
	awaitProbe(t, first.URL, http.StatusNotFound)
	awaitProbe(t, second.URL[:strings.LastIndex(second.URL, "/")+1], http.StatusNotFound)
	team.remove(team.source())
	awaitProbe(t, second.URL, http.StatusNotFound)
}

func TestWebhook(t *testing.T) {
	team := newTeam(t, shared, files{"a.txt": "1"})
	address := listenerOf(t, team.server, "webhook")
	const body = `{"ref": "refs/heads/main"}`
	post := func(name, body, header, prefix, token string) (int, []byte) {
		mac := hmac.New(sha256.New, []byte(token))
		mac.Write([]byte(body))
		url := address + "/hook/gitrepository/" + team.namespace + "/" + name
		return send(t, http.MethodPost, url, body, http.Header{header: {fmt.Sprintf("%s%x", prefix, mac.Sum(nil))}})
	}
	team.awaitArtifact()
	status, unknown := post("absent", body, "X-Signature", "sha256=", "")
	require.Equal(t, http.StatusUnauthorized, status)
	wantRefusal := func(why, token string) {
		status, answer := post("repo", body, "X-Signature", "sha256=", token)
		require.Equal(t, http.StatusUnauthorized, status, why)
		require.Equal(t, unknown, answer, why)
	}
	wantRefusal("not opted in", "")
	secret := &corev1.Secret{ObjectMeta: team.named("hook")}
	must(t, team.Client.Create(t.Context(), secret))
	team.patch(team.source(), "metadata: {annotations: {sluice.gitops/webhook-secret: hook}}")
	wantRefusal("an empty token", "")
	team.patch(secret, "stringData: {token: right}")
	wantRefusal("a wrong token", "wrong")
	status, _ = post("repo", strings.Repeat(" ", 25<<20+1), "X-Signature", "sha256=", "right")
	require.Equal(t, http.StatusRequestEntityTooLarge, status)
	source := team.source()
	team.exists(source)
	require.NotContains(t, source.Annotations, meta.ReconcileRequestAnnotation)

	for header, prefix := range map[string]string{"X-Hub-Signature-256": "sha256=", "X-Gitea-Signature": "", "X-Hub-Signature": "sha256=", "X-Signature": "sha256="} {
		team.commit(files{"a.txt": header})
		status, _ := post("repo", body, header, prefix, "right")
		require.Equal(t, http.StatusAccepted, status, header)
		team.awaitArtifact()
	}
	for token, want := range map[string]int{"right": http.StatusAccepted, "wrong": http.StatusUnauthorized, "": http.StatusUnauthorized} {
		status, _ := send(t, http.MethodPost, address+"/hook/gitrepository/"+team.namespace+"/repo", body, http.Header{"X-Gitlab-Token": {token}})
		require.Equal(t, want, status, "GitLab with the token %q", token)
	}
}
