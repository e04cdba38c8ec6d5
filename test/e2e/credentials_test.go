package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
	"github.com/sluice-gitops/sluice/test/kit/registry"
	"github.com/sluice-gitops/sluice/test/kit/s3"
)

// awaitFetchError waits until a source has failed with a message that holds text.
func (e *team) awaitFetchError(source sourcespec.Object, text string) {
	e.t.Helper()
	e.await(source, func() bool {
		ready := condition(source.GetConditions(), meta.ReadyCondition)
		return ready.Status == metav1.ConditionFalse && strings.Contains(ready.Message, text)
	})
}

// A failed fetch is retried anyway, so each change here comes while the source is Ready, with an hour to its next poll.

func TestAChangedPullSecretStartsAFetch(t *testing.T) {
	team := newTeam(t, shared, nil)
	images := registry.Start(registry.Options{Username: "puller", Password: "pull-password"})
	t.Cleanup(images.Close)
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "a.yaml"), []byte(team.expand(configMap("a", "1"))), 0o600))
	_, err := images.Push(t.Context(), "app:v1", dir)
	must(t, err)
	pull := &corev1.Secret{
		ObjectMeta: team.named("pull"), Type: corev1.SecretTypeDockerConfigJson,
		StringData: map[string]string{corev1.DockerConfigJsonKey: images.DockerConfig(images.Address())},
	}
	must(t, team.Client.Create(t.Context(), pull.DeepCopy()))
	team.create("{apiVersion: v1, kind: ServiceAccount, metadata: {name: puller, namespace: NS}, imagePullSecrets: [{name: pull}]}")
	team.create(fmt.Sprintf(`{apiVersion: source.toolkit.fluxcd.io/v1, kind: OCIRepository, metadata: {name: repo, namespace: NS},
  spec: {interval: 1h, url: %q, ref: {tag: v1}, insecure: true, serviceAccountName: puller}}`, images.Repository("app")))
	source := &sourcev1.OCIRepository{ObjectMeta: team.named("repo")}
	awaitReady := func() {
		team.await(source, func() bool { return isTrue(source.Status.Conditions, meta.ReadyCondition) })
	}
	awaitReady()

	team.remove(pull.DeepCopy())
	team.awaitFetchError(source, team.expand("NS/pull"))
	must(t, team.Client.Create(t.Context(), pull.DeepCopy()))
	awaitReady()

	team.patch(&corev1.ServiceAccount{ObjectMeta: team.named("puller")}, "imagePullSecrets: [{name: other}]")
	team.awaitFetchError(source, team.expand("NS/other"))
}

func TestAChangedSTSSecretStartsAFetch(t *testing.T) {
	team := newTeam(t, shared, nil)
	server, err := s3.Start(t.Context(), t.TempDir())
	must(t, err)
	t.Cleanup(server.Close)
	must(t, server.Put(t.Context(), "fleet", map[string]string{"a.yaml": team.expand(configMap("a", "1"))}))
	tokens := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `<AssumeRoleWithLDAPIdentityResponse xmlns="https://sts.amazonaws.com/doc/2011-06-15/"><AssumeRoleWithLDAPIdentityResult><Credentials>
<AccessKeyId>%s</AccessKeyId><SecretAccessKey>%s</SecretAccessKey><Expiration>2999-01-01T00:00:00Z</Expiration>
</Credentials></AssumeRoleWithLDAPIdentityResult></AssumeRoleWithLDAPIdentityResponse>`, s3.AccessKey, s3.SecretKey)
	}))
	t.Cleanup(tokens.Close)
	login := &corev1.Secret{ObjectMeta: team.named("ldap"), StringData: map[string]string{"username": "reader", "password": "ldap-password"}}
	must(t, team.Client.Create(t.Context(), login))
	team.create(fmt.Sprintf(`{apiVersion: source.toolkit.fluxcd.io/v1, kind: Bucket, metadata: {name: repo, namespace: NS},
  spec: {interval: 1h, endpoint: %q, bucketName: fleet, insecure: true, sts: {provider: ldap, endpoint: %q, secretRef: {name: ldap}}}}`, server.Plain.Address(), tokens.URL))
	source := &sourcev1.Bucket{ObjectMeta: team.named("repo")}
	team.await(source, func() bool { return isTrue(source.Status.Conditions, meta.ReadyCondition) })

	team.remove(login)
	team.awaitFetchError(source, team.expand("NS/ldap"))
}
