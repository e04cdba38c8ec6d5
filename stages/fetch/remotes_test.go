package fetch_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/build"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
	"github.com/sluice-gitops/sluice/test/kit/fetchtest"
	"github.com/sluice-gitops/sluice/test/kit/gitserver"
)

const configMap = "{apiVersion: v1, kind: ConfigMap, metadata: {name: %s}}"

// kustomization returns the job of a Kustomization whose source has files.
func kustomization(t *testing.T, f *fetchtest.Fetcher, spec stages.Spec, files map[string]string) *stages.Job {
	t.Helper()
	artifact := &filetree.Artifact{Tree: f.Fetch(t, fetchtest.Folder(fetchtest.WriteFolder(t, files))).Digest}
	job := &stages.Job{Namespace: "team", Payloads: stages.NewPayloads(f.Content, nil)}
	require.NoError(t, stages.SourceSlot.Put(t.Context(), job.Payloads, sourcespec.Source{Artifact: artifact}))
	require.NoError(t, stages.SpecSlot.Put(t.Context(), job.Payloads, spec))
	return job
}

func runWith(t *testing.T, f *fetchtest.Fetcher, spec stages.Spec, resource string) error {
	t.Helper()
	_, err := f.Run(t.Context(), kustomization(t, f, spec, map[string]string{"kustomization.yaml": fmt.Sprintf("resources: [%q]", resource)}))
	return err
}

func TestRemotesArePinnedForTheBuild(t *testing.T) {
	server, repository := fetchtest.ServeGit(t, gitserver.Options{Username: "reader", Password: "sesame"})
	hash := fetchtest.Commit(t, repository, map[string]string{"app/kustomization.yaml": "resources: [a.yaml]", "app/a.yaml": fmt.Sprintf(configMap, "cloned")})
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintf(w, configMap, "downloaded") }))
	var spec stages.Spec
	spec.Kustomization.Path, spec.Kustomization.Components = "./generated", []string{"../component"}
	f := fetchtest.New()
	job := kustomization(t, f, spec, map[string]string{
		"generated/base/kustomization.yaml": "resources: [" + strings.Replace(repository.URL, "://", "://reader:sesame@", 1) + "//app]",
		"component/kustomization.yaml":      "kind: Component\nresources: [" + web.URL + "/b.yaml]",
		"unused/kustomization.yaml":         "resources: [" + web.URL + "/unused.yaml]",
	})
	_, err := f.Run(t.Context(), job)
	require.NoError(t, err)
	remotes, err := stages.RemotesSlot.Get(t.Context(), job.Payloads)
	require.NoError(t, err)
	require.Len(t, remotes.Pins, 2)
	require.Equal(t, "HEAD@sha1:"+hash, remotes.Pins[repository.URL+"?ref=HEAD"].Revision)
	require.Regexp(t, "^sha256:", remotes.Pins[web.URL+"/b.yaml"].Revision)

	t.Run("the cache gives no way around the password", func(t *testing.T) {
		require.ErrorContains(t, runWith(t, f, stages.Spec{}, repository.URL+"//app"), "authentication required")
	})

	server.Close()
	web.Close()
	result, err := build.Stage{}.Run(t.Context(), job)
	require.NoError(t, err)
	require.Equal(t, "2 objects", result.Summary)
}

func TestRefusedRemotes(t *testing.T) {
	server, repository := fetchtest.ServeGit(t, gitserver.Options{})
	fetchtest.Commit(t, repository, map[string]string{"kustomization.yaml": "resources: []"})
	for message, test := range map[string]struct {
		spec     stages.Spec
		resource string
	}{
		"--no-remote-bases forbids": {stages.Spec{NoRemoteBases: true}, strings.Replace(repository.URL, "://", "://reader:sesame@", 1)},
		"on the worker's disk":      {stages.Spec{}, "file://" + t.TempDir()},
		"needs an SSH key":          {stages.Spec{}, repository.SSH},
	} {
		t.Run(message, func(t *testing.T) {
			err := runWith(t, fetchtest.New(), test.spec, test.resource)
			require.ErrorContains(t, err, "kustomization.yaml:1: resources[0]: ")
			require.ErrorContains(t, err, message)
			require.NotContains(t, err.Error(), "sesame")
			failure, _ := errors.AsType[*stages.Failure](err)
			require.Equal(t, "BuildFailed", failure.Reason)
			require.Zero(t, server.Sent())
		})
	}
	t.Run("a server that is down is tried again", func(t *testing.T) {
		down := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) }))
		defer down.Close()
		err := runWith(t, fetchtest.New(), stages.Spec{}, down.URL+"/org/repo/a.yaml")
		require.ErrorContains(t, err, "502")
		_, permanent := errors.AsType[*stages.Failure](err)
		require.False(t, permanent)
	})
	t.Run("SSH is for the user's own keys", func(t *testing.T) {
		keys := fetchtest.SSHSecret(t, server)
		t.Setenv("HOME", fetchtest.WriteFolder(t, map[string]string{".ssh/id_ed25519": keys["identity"], ".ssh/known_hosts": keys["known_hosts"]}))
		t.Setenv("SSH_AUTH_SOCK", "")
		f := fetchtest.New()
		require.ErrorContains(t, runWith(t, f, stages.Spec{}, repository.SSH), "needs an SSH key")
		f.UserCredentials = true
		require.NoError(t, runWith(t, f, stages.Spec{}, repository.SSH))
	})
}
