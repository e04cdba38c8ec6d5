package e2e

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"

	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	sopsage "github.com/getsops/sops/v3/age"
	"github.com/google/go-containerregistry/pkg/crane"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
	"github.com/sluice-gitops/sluice/test/kit/chartrepo"
	"github.com/sluice-gitops/sluice/test/kit/clouds"
	"github.com/sluice-gitops/sluice/test/kit/gitserver"
	"github.com/sluice-gitops/sluice/test/kit/registry"
	"github.com/sluice-gitops/sluice/test/kit/sopstest"
)

// cloudTeam is a team whose serve reaches only the stand-ins for clouds. Its ServiceAccounts reader and default have an identity at each.
type cloudTeam struct {
	*team
	clouds *clouds.Clouds
	// sources counts those that were made.
	sources int
}

func forwardTo(t *testing.T, address string) *httputil.ReverseProxy {
	target, err := url.Parse(address)
	must(t, err)
	return &httputil.ReverseProxy{Rewrite: func(request *httputil.ProxyRequest) {
		request.SetURL(&url.URL{Scheme: target.Scheme, Host: target.Host})
		request.Out.Header.Del("Authorization")
	}}
}

func newCloudTeam(t *testing.T, flags ...string) *cloudTeam {
	t.Parallel()
	own := ownCluster(t)
	own.run(t, "install")
	open, err := gitserver.Start(gitserver.Options{})
	must(t, err)
	t.Cleanup(open.Close)
	repository, err := open.Create("app")
	must(t, err)
	_, err = repository.Commit(gitserver.Change{Files: map[string]string{"a.txt": "1"}})
	must(t, err)
	images := registry.Start(registry.Options{})
	t.Cleanup(images.Close)
	artifact, err := crane.Image(map[string][]byte{"a.txt": []byte("1")})
	must(t, err)
	must(t, crane.Push(artifact, images.Admin+"/app:latest"))
	_, err = chartrepo.Push(t.Context(), images, "charts", shop("1.0.0", nil))
	must(t, err)

	standIns := clouds.Start(t, clouds.Backends{
		Git: forwardTo(t, repository.URL), Registry: forwardTo(t, "http://"+images.Admin), Files: map[string]string{"a.txt": "1"},
		Cluster: http.HandlerFunc(own.proxy.upstream.ServeHTTP),
	})
	own.sluice.Env = standIns.Env
	own.serve(t, append(flags, "--data-dir", own.dataDir)...)
	t.Cleanup(func() { own.kill(t) }) // before the stand-ins, which wait for its connections
	e := &cloudTeam{team: newTeam(t, own, nil), clouds: standIns}
	for _, account := range []string{"reader", "default"} {
		e.create(fmt.Sprintf(`{apiVersion: v1, kind: ServiceAccount, metadata: {name: %s, namespace: NS, annotations: {eks.amazonaws.com/role-arn: %q,
  azure.workload.identity/tenant-id: tenant, azure.workload.identity/client-id: client, gcp.auth.fluxcd.io/workload-identity-provider: %s}}}`, account, clouds.AWSRole, clouds.GoogleProvider))
	}
	return e
}

// fetch makes a source, and returns its Ready condition once that is True or False. The source is then removed.
func (e *cloudTeam) fetch(kind, spec string) metav1.Condition {
	e.t.Helper()
	e.sources++
	name := fmt.Sprint("source-", e.sources)
	e.create(fmt.Sprintf("{apiVersion: source.toolkit.fluxcd.io/v1, kind: %s, metadata: {name: %s, namespace: NS}, spec: {interval: 1h, %s}}", kind, name, spec))
	declared, _ := sourcespec.KindNamed(kind)
	source := declared.New()
	source.SetNamespace(e.namespace)
	source.SetName(name)
	ready := func() metav1.Condition { return condition(source.GetConditions(), meta.ReadyCondition) }
	e.await(source, func() bool { return ready().Status == metav1.ConditionTrue || ready().Status == metav1.ConditionFalse })
	outcome := ready()
	e.remove(source)
	return outcome
}

func (e *cloudTeam) wantFetched(kind, spec, login string) {
	e.t.Helper()
	ready := e.fetch(kind, spec)
	require.Equal(e.t, metav1.ConditionTrue, ready.Status, "%s: %s", spec, ready.Message)
	require.Equal(e.t, []string{login}, e.clouds.Logins(), spec)
}

func (e *cloudTeam) wantRefused(kind, spec, message string) {
	e.t.Helper()
	require.Contains(e.t, e.fetch(kind, spec).Message, message, spec)
	require.Empty(e.t, e.clouds.Logins(), spec)
}

type cloudSource struct{ kind, host, spec string }

func cloudSources() []cloudSource {
	return []cloudSource{
		{sourcev1.GitRepositoryKind, clouds.CodeCommit, "provider: aws, url: 'https://" + clouds.CodeCommit + "/app.git', ref: {branch: main}"},
		{sourcev1.GitRepositoryKind, clouds.DevOps, "provider: azure, url: 'https://org@" + clouds.DevOps + "/app.git', ref: {branch: main}"},
		{sourcev1.OCIRepositoryKind, clouds.ECR, "provider: aws, url: 'oci://" + clouds.ECR + "/app'"},
		{sourcev1.OCIRepositoryKind, clouds.ACR, "provider: azure, url: 'oci://" + clouds.ACR + "/app'"},
		{sourcev1.OCIRepositoryKind, clouds.GAR, "provider: gcp, url: 'oci://" + clouds.GAR + "/app'"},
		{sourcev1.BucketKind, clouds.S3, "provider: aws, bucketName: app, region: " + clouds.Region + ", endpoint: " + clouds.S3},
		{sourcev1.BucketKind, clouds.Blobs, "provider: azure, bucketName: app, endpoint: 'https://" + clouds.Blobs + "'"},
		{sourcev1.BucketKind, clouds.GoogleStorage, "provider: gcp, bucketName: app, endpoint: ignored.example.com"},
	}
}

const identityGate = "--feature-gates=ObjectLevelWorkloadIdentity=true"

func TestSourcesLogInToClouds(t *testing.T) {
	team := newCloudTeam(t, identityGate)
	for _, source := range cloudSources() {
		team.wantFetched(source.kind, source.spec, source.host+" "+clouds.Own)
		team.wantFetched(source.kind, source.spec+", serviceAccountName: reader", source.host+" reader")
	}
	team.create("{apiVersion: source.toolkit.fluxcd.io/v1, kind: HelmRepository, metadata: {name: charts, namespace: NS}, spec: {type: oci, provider: aws, url: 'oci://" + clouds.ECR + "/charts'}}")
	team.wantFetched(sourcev1.HelmChartKind, "chart: shop, sourceRef: {kind: HelmRepository, name: charts}", clouds.ECR+" "+clouds.Own)

	t.Log("credentials in Secrets")
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	must(t, err)
	private := string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)}))
	for name, data := range map[string]map[string]string{
		"app":       {"githubAppID": "7", "githubAppInstallationID": "8", "githubAppPrivateKey": private},
		"google":    {"serviceaccount": fmt.Sprintf(`{"type": "service_account", "client_email": "reader@example.com", "private_key": %q}`, private)},
		"command":   {"serviceaccount": `{"type": "external_account", "credential_source": {"file": "/etc/passwd"}}`},
		"principal": {"tenantId": "tenant", "clientId": "client", "clientSecret": "principal"},
		"proxy":     {"address": "http://127.0.0.1:1"},
	} {
		must(t, team.Client.Create(t.Context(), &corev1.Secret{ObjectMeta: team.named(name), StringData: data}))
	}
	const onGitHub = "url: 'https://" + clouds.GitHub + "/app.git', ref: {branch: main}, secretRef: {name: app}"
	team.wantFetched(sourcev1.GitRepositoryKind, "provider: github, "+onGitHub, clouds.GitHub+" app-7-8")
	team.wantRefused(sourcev1.GitRepositoryKind, onGitHub, "needs spec.provider github")
	team.wantFetched(sourcev1.BucketKind, "provider: gcp, bucketName: app, endpoint: x, secretRef: {name: google}", clouds.GoogleStorage+" key")
	team.wantRefused(sourcev1.BucketKind, "provider: gcp, bucketName: app, endpoint: x, secretRef: {name: command}", "of the type service_account")
	team.wantFetched(sourcev1.BucketKind, "provider: azure, bucketName: app, endpoint: 'https://"+clouds.Blobs+"', secretRef: {name: principal}", clouds.Blobs+" principal")

	t.Log("a tenant cannot have Sluice's own token sent elsewhere")
	team.wantRefused(sourcev1.OCIRepositoryKind, "provider: aws, url: 'oci://"+clouds.Stranger+"/app'", "goes only to ECR")
	team.wantRefused(sourcev1.GitRepositoryKind, "provider: azure, url: 'https://"+clouds.Stranger+"/app.git'", "goes only to Azure DevOps")
	team.wantRefused(sourcev1.BucketKind, "provider: azure, bucketName: app, endpoint: 'https://"+clouds.Stranger+"'", "goes only to Azure Storage")
	team.wantRefused(sourcev1.OCIRepositoryKind, "provider: gcp, url: 'oci://"+clouds.GAR+"/app', insecure: true, proxySecretRef: {name: proxy}", "the proxy could read the token")
}

// wrappedBy encrypts a ConfigMap for a key service of the stand-ins. entry is that of the sops metadata, with %s for the data key.
func wrappedBy(t *testing.T, name, entry string, encoding *base64.Encoding) string {
	identity, master := sopstest.NewAgeKey(t)
	encrypted := sopstest.Manifest(t, "{apiVersion: v1, kind: ConfigMap, metadata: {name: "+name+"}, data: {value: opened}}", master)
	var identities sopsage.ParsedIdentities
	must(t, identities.Import(identity))
	byAge, _ := master.(*sopsage.MasterKey)
	identities.ApplyToMasterKey(byAge)
	dataKey, err := master.Decrypt()
	must(t, err)
	return strings.Replace(encrypted, "sops:\n", "sops:\n    "+fmt.Sprintf(entry, "created_at: '2026-01-01T00:00:00Z', enc: '"+encoding.EncodeToString(dataKey)+"'")+"\n", 1)
}

func TestALockdownLendsNoIdentity(t *testing.T) {
	team := newCloudTeam(t, identityGate, "--default-service-account=default", "--default-decryption-service-account=default", "--sops-vault-configmap=vaults", "--sops-own-identity")
	for _, source := range cloudSources() {
		team.wantFetched(source.kind, source.spec, source.host+" default")
	}
	team.create("{apiVersion: v1, kind: Secret, metadata: {name: managed, namespace: NS}, stringData: {clientId: other}}")
	team.wantRefused(sourcev1.BucketKind, "provider: azure, bucketName: app, endpoint: 'https://"+clouds.Blobs+"', secretRef: {name: managed}", "borrows a managed identity")

	t.Log("SOPS")
	team.create(`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: default, namespace: NS},
  roleRef: {kind: ClusterRole, name: cluster-admin}, subjects: [{kind: ServiceAccount, name: default, namespace: NS}]}`)
	team.create("{apiVersion: v1, kind: Namespace, metadata: {name: flux-system}}")
	team.create(`{apiVersion: v1, kind: ConfigMap, metadata: {name: vaults, namespace: flux-system}, data: {config.yaml: "instances: [{address: 'https://` + clouds.Vault + `', loginPath: auth/cluster/login}]"}}`)
	team.pushVerbatim(files{
		"secrets/aws.yaml":    wrappedBy(t, "aws", "kms: [{arn: 'arn:aws:kms:"+clouds.Region+":123456789012:key/a', %s}]", base64.StdEncoding),
		"secrets/azure.yaml":  wrappedBy(t, "azure", "azure_kv: [{vault_url: 'https://"+clouds.AzureKeys+"', name: a, version: '1', %s}]", base64.RawURLEncoding),
		"secrets/gcp.yaml":    wrappedBy(t, "gcp", "gcp_kms: [{resource_id: projects/a/locations/a/keyRings/a/cryptoKeys/a, %s}]", base64.StdEncoding),
		"secrets/vault.yaml":  wrappedBy(t, "vault", "hc_vault: [{vault_address: 'https://"+clouds.Vault+"', engine_path: sops, key_name: a, %s}]", base64.StdEncoding),
		"unlisted/vault.yaml": wrappedBy(t, "unlisted", "hc_vault: [{vault_address: 'https://"+clouds.Stranger+"', engine_path: sops, key_name: a, %s}]", base64.StdEncoding),
		"remote/a.yaml":       team.expand(configMap("remote", "1")),
	})
	team.create(kustomization("secrets", "targetNamespace: NS", "decryption: {provider: sops}"))
	secrets := team.awaitReady("secrets")
	team.wantConfigMaps("aws=opened", "azure=opened", "gcp=opened", "vault=opened")
	as := func(account string) []string {
		return []string{clouds.AWSKeys + " " + account, clouds.AzureKeys + " " + account, clouds.GoogleKeys + " " + account, clouds.Vault + " " + team.namespace + "_" + account}
	}
	require.ElementsMatch(t, as("default"), team.clouds.Logins())
	team.patch(secrets, "spec: {decryption: {serviceAccountName: reader}}")
	team.awaitReady("secrets")
	require.ElementsMatch(t, as("reader"), team.clouds.Logins())
	team.create(kustomization("unlisted", "decryption: {provider: sops}"))
	team.awaitNotReady("unlisted", meta.BuildFailedReason, "does not list its address")

	t.Log("remote clusters")
	for provider, cluster := range map[string]string{"aws": "arn:aws:eks:" + clouds.Region + ":123456789012:cluster/shop", "azure": "", "gcp": ""} {
		settings := &corev1.ConfigMap{ObjectMeta: team.named(provider + "-cluster"), Data: map[string]string{
			"provider": provider, "cluster": cluster, "address": "https://" + clouds.Cluster, "ca.crt": string(team.clouds.CA),
		}}
		must(t, team.Client.Create(t.Context(), settings))
		team.create(kustomization("remote", "kubeConfig: {configMapRef: {name: "+settings.Name+"}}"))
		team.awaitNotReady("remote", meta.ReconciliationFailedReason, "--kubeconfig-own-identity")
		require.NotContains(t, team.clouds.Logins(), clouds.Cluster+" "+clouds.Own)
		team.patch(settings, "data: {serviceAccountName: reader}")
		remote := team.awaitReady("remote")
		team.remove(remote)
		require.Equal(t, []string{clouds.Cluster + " reader"}, team.clouds.Logins(), provider)
	}
}
