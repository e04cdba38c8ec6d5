package preview_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/internal/preview"
	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/internal/provenance/findings"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/test/kit/gitserver"
	"github.com/sluice-gitops/sluice/test/kit/registry"
	"github.com/sluice-gitops/sluice/test/kit/rendertest"
	"github.com/sluice-gitops/sluice/test/kit/s3"
	"github.com/sluice-gitops/sluice/test/kit/suite"
)

const app = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: app\ndata:\n  key: value\n"

func folderWith(t *testing.T, name, content string) string {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	return dir
}

func object(apiVersion, kind, name, fields string) string {
	return fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: %s, namespace: team}, %s}", apiVersion, kind, name, fields)
}

func source(kind, name, spec string, args ...any) string {
	return object("source.toolkit.fluxcd.io/v1", kind, name, "spec: {"+fmt.Sprintf(spec, args...)+"}")
}

// renderFrom renders a Kustomization whose source is the one named app among objects.
func renderFrom(t *testing.T, kind string, objects ...string) *provenance.Run {
	t.Helper()
	objects = append(objects, object("kustomize.toolkit.fluxcd.io/v1", "Kustomization", "app", "spec: {sourceRef: {kind: "+kind+", name: app}}"))
	runs, err := rendertest.Start(t).Render(t.Context(), preview.Options{Root: folderWith(t, "all.yaml", strings.Join(objects, "\n---\n")), Path: "."})
	require.NoError(t, err)
	require.Empty(t, runs[0].Error)
	return runs[1]
}

func requireApp(t *testing.T, run *provenance.Run) {
	t.Helper()
	require.Empty(t, run.Error)
	require.Len(t, run.Objects, 1)
	require.Equal(t, "app", run.Objects[0].GetName())
}

func serveGit(t *testing.T, options gitserver.Options, files map[string]string) string {
	server, err := gitserver.Start(options)
	require.NoError(t, err)
	t.Cleanup(server.Close)
	repository, err := server.Create("app")
	require.NoError(t, err)
	_, err = repository.Commit(gitserver.Change{Files: files})
	require.NoError(t, err)
	return repository.URL
}

func TestGitSources(t *testing.T) {
	private := serveGit(t, gitserver.Options{Username: "reader", Password: "sesame"}, map[string]string{"deploy/app.yaml": app})
	public := serveGit(t, gitserver.Options{}, map[string]string{"README.md": "text"})
	git := func(name, url, more string) string {
		return source("GitRepository", name, "url: '%s', ref: {branch: main}, %s", url, more)
	}
	login := func(password string) string {
		return object("v1", "Secret", "login", "data: {username: cmVhZGVy}, stringData: {password: '"+password+"'}")
	}
	const withLogin = "secretRef: {name: login}"

	t.Run("a Secret in the clear is used", func(t *testing.T) {
		requireApp(t, renderFrom(t, "GitRepository", git("app", private, withLogin), login("sesame")))
	})
	t.Run("an encrypted one is done without", func(t *testing.T) {
		sealed := login("ENC[AES256_GCM,data:x]")
		require.Empty(t, renderFrom(t, "GitRepository", git("app", public, withLogin), sealed).Error)
		failure := renderFrom(t, "GitRepository", git("app", private, withLogin), sealed).Error
		require.Contains(t, failure, "tried without the Secret team/login")
		require.Contains(t, failure, "--source GitRepository/team/app=DIR")
	})
	t.Run("an include has credentials of its own", func(t *testing.T) {
		including := git("app", public, "include: [{repository: {name: other}, fromPath: deploy}]")
		requireApp(t, renderFrom(t, "GitRepository", including, git("other", private, withLogin), login("sesame")))
	})
	t.Run("a cycle of includes fails", func(t *testing.T) {
		run := renderFrom(t, "GitRepository", git("app", public, "include: [{repository: {name: other}}]"), git("other", public, "include: [{repository: {name: app}}]"))
		require.Contains(t, run.Error, "GitRepository/team/app includes itself")
	})
	t.Run("what cannot be verified is rendered with a note", func(t *testing.T) {
		run := renderFrom(t, "GitRepository", git("app", private, withLogin+", verify: {secretRef: {name: keys}}"), login("sesame"))
		requireApp(t, run)
		require.Equal(t, stages.SourceUnverified, run.Notes[0].Code)
		require.Contains(t, run.Notes[0].Message, "its signature needs the Secret team/keys")
	})
	t.Run("keys that are at hand are used", func(t *testing.T) {
		run := renderFrom(t, "GitRepository", git("app", public, "verify: {secretRef: {name: keys}}"), object("v1", "Secret", "keys", "stringData: {a.asc: x}"))
		require.NotEmpty(t, run.Error)
	})
	t.Run("a provider's login is done without", func(t *testing.T) {
		run := renderFrom(t, "GitRepository", git("app", public, "provider: github"))
		require.Empty(t, run.Error)
		require.Contains(t, run.Notes[0].Message, "without the login of the provider github")
	})
}

func TestOCISource(t *testing.T) {
	suite.NeedsPrograms(t)
	server := registry.Start(registry.Options{Username: "reader", Password: "sesame"})
	defer server.Close()
	_, err := server.Push(t.Context(), "team/app:latest", folderWith(t, "app.yaml", app))
	require.NoError(t, err)
	requireApp(t, renderFrom(t, "OCIRepository",
		source("OCIRepository", "app", "url: '%s', insecure: true, serviceAccountName: puller", server.Repository("team/app")),
		object("v1", "ServiceAccount", "puller", "imagePullSecrets: [{name: absent}, {name: pull}]"),
		object("v1", "Secret", "pull", "stringData: {.dockerconfigjson: '"+server.DockerConfig(server.Address())+"'}"),
	))

	keyless := renderFrom(t, "OCIRepository",
		source("OCIRepository", "app", "url: '%s', insecure: true, secretRef: {name: pull}, verify: {provider: cosign}", server.Repository("team/app")),
		object("v1", "Secret", "pull", "stringData: {.dockerconfigjson: '"+server.DockerConfig(server.Address())+"'}"),
	)
	requireApp(t, keyless)
	require.Contains(t, keyless.Notes[0].Message, "a keyless signature is verified only in a cluster")
}

func TestBucketSource(t *testing.T) {
	suite.NeedsPrograms(t)
	server, err := s3.Start(t.Context(), t.TempDir())
	require.NoError(t, err)
	defer server.Close()
	require.NoError(t, server.Put(t.Context(), "fleet", map[string]string{"app.yaml": app}))
	requireApp(t, renderFrom(t, "Bucket",
		source("Bucket", "app", "endpoint: '%s', bucketName: fleet, insecure: true, secretRef: {name: keys}", server.Plain.Address()),
		object("v1", "Secret", "keys", "stringData: {accesskey: "+s3.AccessKey+", secretkey: "+s3.SecretKey+"}"),
	))
}

func TestRemoteBase(t *testing.T) {
	url := serveGit(t, gitserver.Options{}, map[string]string{
		"base/app.yaml":           app,
		"base/kustomization.yaml": "resources: [app.yaml]\npatches:\n- target: {name: absent}\n  patch: '- {op: remove, path: /data}'\n",
	})
	options := preview.Options{Root: folderWith(t, "kustomization.yaml", "resources: ['"+url+"//base?ref=main']"), Path: "."}
	sluice := rendertest.Start(t)

	t.Run("is the source of what is written in it", func(t *testing.T) {
		runs, err := sluice.Render(t.Context(), options)
		require.NoError(t, err)
		requireApp(t, runs[0])
		require.Equal(t, stages.Position{Source: url + "?ref=main", File: "base/app.yaml", Line: 6}, runs[0].Rendered()[0].Position("/data/key"))
		report, err := findings.Explain(runs, findings.Options{})
		require.NoError(t, err)
		finding := report.Runs[0].Findings[0]
		require.Equal(t, stages.PatchUnmatched, finding.Code)
		require.Equal(t, []string{url + "?ref=main", "base/kustomization.yaml:3"}, []string{finding.Source, finding.At})
	})
	t.Run("is skipped when offline", func(t *testing.T) {
		options.Offline = true
		runs, err := sluice.Render(t.Context(), options)
		require.NoError(t, err)
		require.Empty(t, runs[0].Error)
		require.True(t, runs[0].Skipped)
		require.Equal(t, stages.RunSkipped, runs[0].Notes[0].Code)
		_, err = findings.Explain(runs, findings.Options{})
		require.NoError(t, err)
	})
}
