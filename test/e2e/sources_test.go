package e2e

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice-gitops/sluice/test/kit/gitserver"
	"github.com/sluice-gitops/sluice/test/kit/registry"
	"github.com/sluice-gitops/sluice/test/kit/s3"
)

// reading is a Kustomization of the whole of a source that is named "repo".
func reading(kind, name string) string {
	return fmt.Sprintf(`{apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, metadata: {name: %s, namespace: NS},
  spec: {interval: 1h, prune: true, sourceRef: {kind: %s, name: repo}}}`, name, kind)
}

func TestOCIRepository(t *testing.T) {
	team, images, dir := newTeam(t, shared, nil), registry.Start(registry.Options{Username: "puller", Password: "pull-password"}), t.TempDir()
	t.Cleanup(images.Close)
	must(t, os.WriteFile(filepath.Join(dir, "a.yaml"), []byte(team.expand(configMap("a", "1"))), 0o600))
	digest, err := images.Push(t.Context(), "app:v1", dir)
	must(t, err)
	key, err := registry.NewKey(t.Context(), t.TempDir())
	must(t, err)
	must(t, team.Client.Create(t.Context(), &corev1.Secret{ObjectMeta: team.named("keys"), StringData: map[string]string{"cosign.pub": key.Public}}))
	must(t, team.Client.Create(t.Context(), &corev1.Secret{
		ObjectMeta: team.named("pull"), Type: corev1.SecretTypeDockerConfigJson,
		StringData: map[string]string{corev1.DockerConfigJsonKey: images.DockerConfig(images.Address())},
	}))
	team.create("{apiVersion: v1, kind: ServiceAccount, metadata: {name: puller, namespace: NS}, imagePullSecrets: [{name: pull}]}")
	team.create(fmt.Sprintf(`{apiVersion: source.toolkit.fluxcd.io/v1, kind: OCIRepository, metadata: {name: repo, namespace: NS},
  spec: {interval: 1h, url: %q, ref: {tag: v1}, insecure: true, serviceAccountName: puller, verify: {provider: cosign, secretRef: {name: keys}}}}`, images.Repository("app")))
	team.create(reading("OCIRepository", "app"))

	source := &sourcev1.OCIRepository{ObjectMeta: team.named("repo")}
	team.await(source, func() bool {
		return condition(source.Status.Conditions, sourcev1.SourceVerifiedCondition).Status == metav1.ConditionFalse
	})
	require.Nil(t, source.Status.Artifact, "of an unsigned push")

	must(t, images.Sign(t.Context(), "app@"+digest, key, registry.Bundle))
	team.request(source)
	team.revision = "v1@" + digest
	require.Equal(t, registry.Revision, team.awaitReady("app").Status.LastAppliedOriginRevision)
	team.wantConfigMaps("a=1")
	team.await(source, func() bool { return isTrue(source.Status.Conditions, sourcev1.SourceVerifiedCondition) })
	require.Equal(t, registry.Source, source.Status.Artifact.Metadata["org.opencontainers.image.source"])
	require.Contains(t, team.flux("trace", "configmap", "a"), registry.Revision)

	// A chart is served as it was pushed.
	team.patch(source, "spec: {layerSelector: {operation: copy}}")
	team.await(source, func() bool { return source.Status.ObservedLayerSelector != nil })
	require.Contains(t, download(t, source.Status.Artifact), "a.yaml")
	require.Equal(t, source.Status.Artifact.URL, source.Status.URL)
}

func TestBucket(t *testing.T) {
	team := newTeam(t, shared, nil)
	server, err := s3.Start(t.Context(), t.TempDir())
	must(t, err)
	t.Cleanup(server.Close)
	must(t, server.Put(t.Context(), "fleet", map[string]string{"a.yaml": team.expand(configMap("a", "1")), "b.yaml": "not: [yaml"}))
	must(t, team.Client.Create(t.Context(), &corev1.Secret{ObjectMeta: team.named("s3"), StringData: map[string]string{"accesskey": s3.AccessKey, "secretkey": s3.SecretKey}}))
	team.create(fmt.Sprintf(`{apiVersion: source.toolkit.fluxcd.io/v1, kind: Bucket, metadata: {name: repo, namespace: NS},
  spec: {interval: 1h, endpoint: %q, bucketName: fleet, insecure: true, secretRef: {name: s3}, ignore: b.yaml}}`, server.Plain.Address()))
	team.create(reading("Bucket", "app"))

	source := &sourcev1.Bucket{ObjectMeta: team.named("repo")}
	team.await(source, func() bool { return isTrue(source.Status.Conditions, meta.ReadyCondition) })
	require.Equal(t, new("b.yaml"), source.Status.ObservedIgnore)
	team.revision = source.Status.Artifact.Revision
	team.awaitReady("app")
	team.wantConfigMaps("a=1")
}

func TestIncludesFollowTheirSource(t *testing.T) {
	team := newTeam(t, shared, files{"app/a.yaml": configMap("a", "1")})
	source, base := team.source(), &sourcev1.GitRepository{ObjectMeta: team.named("base")}
	unavailable := func(reason string) {
		team.await(source, func() bool {
			return condition(source.Status.Conditions, sourcev1.IncludeUnavailableCondition).Reason == reason
		})
	}
	team.patch(source, "spec: {include: [{repository: {name: base}, toPath: app/base}]}")
	unavailable("NotFound")

	other, err := git.Create(team.namespace + "-base")
	must(t, err)
	commit := func(value string) {
		_, err := other.Commit(gitserver.Change{Message: "Change", Files: map[string]string{"b.yaml": team.expand(configMap("b", value))}})
		must(t, err)
	}
	commit("1")
	team.create(fmt.Sprintf(`{apiVersion: source.toolkit.fluxcd.io/v1, kind: GitRepository, metadata: {name: base, namespace: NS},
  spec: {interval: 1h, url: %q, ref: {branch: main}, secretRef: {name: git}}}`, other.URL))
	team.create(kustomization("app"))
	included := team.configMap("b")
	team.await(included, func() bool { return included.Data["value"] == "1" })

	commit("2")
	team.request(base)
	team.await(included, func() bool { return included.Data["value"] == "2" })
	team.exists(base)
	team.await(source, func() bool {
		shown := source.Status.IncludedArtifacts
		return len(shown) == 1 && shown[0].Digest == base.Status.Artifact.Digest && len(source.Status.ObservedInclude) == 1
	})

	team.patch(base, "spec: {include: [{repository: {name: repo}}]}")
	unavailable("IncludeCycle")
	team.patch(base, "spec: {include: null}")
	unavailable("")
}

// keeper plays a controller that serves one artifact at a time.
type keeper struct {
	*httptest.Server
	body      atomic.Pointer[[]byte]
	downloads atomic.Int64
}

func startKeeper(t *testing.T) *keeper {
	k := &keeper{}
	k.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		k.downloads.Add(1)
		_, _ = w.Write(*k.body.Load())
	}))
	t.Cleanup(k.Close)
	return k
}

// publish serves a.yaml, and returns the status that says so.
func (k *keeper) publish(e *team, revision, manifest string) string {
	var packed bytes.Buffer
	compressed, text := gzip.NewWriter(&packed), e.expand(manifest)
	archive := tar.NewWriter(compressed)
	must(e.t, archive.WriteHeader(&tar.Header{Name: "a.yaml", Size: int64(len(text)), Mode: 0o600}))
	_, err := archive.Write([]byte(text))
	must(e.t, err)
	must(e.t, archive.Close())
	must(e.t, compressed.Close())
	e.revision = revision
	return k.serve(revision, packed.Bytes())
}

func (k *keeper) serve(revision string, packed []byte) (status string) {
	k.body.Store(&packed)
	return fmt.Sprintf("status: {artifact: {revision: %s, digest: 'sha256:%x', url: '%s/a.tar.gz', path: a.tar.gz, lastUpdateTime: '2020-01-01T00:00:00Z'}}",
		revision, sha256.Sum256(packed), k.URL)
}

func TestExternalArtifactIsDownloadedOnceForAllItsUsers(t *testing.T) {
	team, keeper := newTeam(t, shared, nil), startKeeper(t)
	team.create(reading("ExternalArtifact", "one"))
	team.awaitNotReady("one", "ArtifactFailed", "'ExternalArtifact/NS/repo' not found")
	team.create(reading("ExternalArtifact", "two"))
	team.patch(team.kustomization("two"), "spec: {namePrefix: two-}")
	source := &sourcev1.ExternalArtifact{ObjectMeta: team.named("repo")}
	must(t, team.Client.Create(t.Context(), source))
	for i, value := range []string{"1", "2"} {
		team.patchStatus(source, keeper.publish(team, "v"+value, configMap("a", value)))
		team.awaitReady("one")
		team.awaitReady("two")
		team.wantConfigMaps("a="+value, "two-a="+value)
		require.EqualValues(t, i+1, keeper.downloads.Load())
	}

	promised := keeper.publish(team, "v3", configMap("a", "3"))
	keeper.publish(team, "v3", configMap("a", "other"))
	team.patchStatus(source, promised)
	team.awaitNotReady("one", "ArtifactFailed", "digest")
	team.wantConfigMaps("a=2", "two-a=2")
	team.wantEvents("Kustomization", "one", "info Progressing", "info ReconciliationSucceeded", "info Progressing", "info ReconciliationSucceeded", "error ArtifactFailed .*digest")
}
