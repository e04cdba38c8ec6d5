package e2e

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/fluxcd/pkg/apis/meta"
	"github.com/stretchr/testify/require"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/test/kit/sopstest"
)

const asTenant = "serviceAccountName: tenant"

// admitTenant makes the ServiceAccount "tenant", with verbs on ConfigMaps and Deployments.
func (e *team) admitTenant(verbs string) {
	e.t.Helper()
	e.create("{apiVersion: v1, kind: ServiceAccount, metadata: {name: tenant, namespace: NS}}")
	e.create("{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: tenant, namespace: NS}, rules: [{apiGroups: ['', apps], resources: [configmaps, deployments], verbs: [" + verbs + "]}]}")
	e.create(`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: tenant, namespace: NS},
  roleRef: {kind: Role, name: tenant}, subjects: [{kind: ServiceAccount, name: tenant, namespace: NS}]}`)
	e.awaitTenantRights(true)
}

func (e *team) awaitTenantRights(allowed bool) {
	e.t.Helper()
	e.awaitRightsOf(e, allowed)
}

// awaitRightsOf waits for the rights that a team's tenant has in this namespace. The API server's authorizer offers no watch.
func (e *team) awaitRightsOf(tenant *team, allowed bool) {
	e.t.Helper()
	for ctx := patience(e.t); ; {
		review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
			User:               tenant.expand("system:serviceaccount:NS:tenant"),
			ResourceAttributes: &authorizationv1.ResourceAttributes{Namespace: e.namespace, Verb: "get", Resource: "configmaps"},
		}}
		require.NoError(e.t, e.Client.Create(ctx, review))
		if review.Status.Allowed == allowed {
			return
		}
	}
}

// awaitLeftBehind waits for the Event and the log line that name an abandoned object.
func (e *team) awaitLeftBehind(object string) {
	e.t.Helper()
	text := "): " + e.expand(object)
	_, err := e.server.AwaitLine(text)
	require.NoError(e.t, err)
	events, err := e.Client.Watch(patience(e.t), &corev1.EventList{}, client.InNamespace(e.namespace))
	require.NoError(e.t, err)
	defer events.Stop()
	for change := range events.ResultChan() {
		if event, ok := change.Object.(*corev1.Event); ok && event.Type == corev1.EventTypeWarning && strings.Contains(event.Message, text) {
			return
		}
	}
	e.t.Fatalf("no Event names %s", object)
}

func TestTenantHasOnlyItsOwnRights(t *testing.T) {
	team := newTeam(t, shared, files{"app/a.yaml": configMap("a", "1"), "app/b.yaml": configMap("b", "1")})
	team.admitTenant("get, create, patch")
	team.create(kustomization("app", asTenant))
	team.awaitReady("app")
	const refusal = `User "system:serviceaccount:NS:tenant" cannot `

	team.push(files{"app/s.yaml": "{apiVersion: v1, kind: Secret, metadata: {name: s, namespace: NS}}"})
	team.awaitNotReady("app", meta.ReconciliationFailedReason, "Secret/NS/s")
	require.False(t, team.exists(&corev1.Secret{ObjectMeta: team.named("s")}))

	team.push(nil, "app/s.yaml", "app/b.yaml")
	team.awaitNotReady("app", meta.PruneFailedReason, refusal+"delete")
	team.wantConfigMaps("a=1", "b=1")
}

func TestHealthIsCheckedAsTheTenant(t *testing.T) {
	team := newTeam(t, shared, files{"app/web.yaml": deployment})
	team.admitTenant("get, create, patch") // neither list nor watch
	users := make(chan string, 1)
	team.proxy.once("GET", team.expand("/apis/apps/v1/namespaces/NS/deployments"), func(w http.ResponseWriter, r *http.Request) {
		users <- r.Header.Get("Impersonate-User")
		team.proxy.upstream.ServeHTTP(w, r)
	})
	team.create(kustomization("app", asTenant, "wait: true"))
	team.awaitHealthCheck("app")
	team.patchStatus(team.parse(deployment), rolledOut)
	team.awaitReady("app")
	require.Equal(t, team.expand("system:serviceaccount:NS:tenant"), <-users)
}

func TestDeletingATenant(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		verbs  string
		revoke func(*team)
		left   bool
	}{
		"deletes its objects":                               {"'*'", func(*team) {}, false},
		"says what is left once its ServiceAccount is gone": {"'*'", func(e *team) { e.remove(&corev1.ServiceAccount{ObjectMeta: e.named("tenant")}) }, true},
		"says what is left once its binding is gone": {"'*'", func(e *team) {
			e.remove(&rbacv1.RoleBinding{ObjectMeta: e.named("tenant")})
			e.awaitTenantRights(false)
		}, true},
		"says what it may not delete": {"get, create, patch", func(*team) {}, true},
		"tries again what a policy refuses": {"'*'", func(e *team) {
			e.patch(e.kustomization("app"), "spec: {retryInterval: 1s}")
			e.awaitReady("app")
			e.proxy.once("DELETE", e.configMapPath("a"), func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "denied by policy", http.StatusForbidden) })
		}, false},
	} {
		t.Run(name, func(t *testing.T) {
			team := newTeam(t, shared, files{"app/a.yaml": configMap("a", "1")})
			team.admitTenant(test.verbs)
			team.create(kustomization("app", asTenant))
			app := team.awaitReady("app")
			test.revoke(team)
			team.remove(app)
			require.Equal(t, test.left, team.exists(team.configMap("a")))
			if test.left {
				team.awaitLeftBehind("ConfigMap/NS/a")
			}
		})
	}
}

func (e *team) giveKubeconfig(key, content string) *corev1.Secret {
	e.t.Helper()
	secret := &corev1.Secret{ObjectMeta: e.named("remote"), StringData: map[string]string{key: content}}
	require.NoError(e.t, client.IgnoreNotFound(e.Client.Delete(e.t.Context(), secret)))
	require.NoError(e.t, e.Client.Create(e.t.Context(), secret))
	return secret
}

func TestUnsafeKubeconfigIsRefusedByName(t *testing.T) {
	team := newTeam(t, shared, files{"app/a.yaml": configMap("a", "1")})
	team.create(kustomization("app", "kubeConfig: {secretRef: {name: remote}}"))
	team.awaitNotReady("app", meta.ReconciliationFailedReason, `spec.kubeConfig.secretRef: secrets "remote" not found`)
	const kubeconfig = `{apiVersion: v1, kind: Config, current-context: c, contexts: [{name: c, context: {cluster: c, user: u}}],
  clusters: [{name: c, cluster: {server: "https://127.0.0.1:0", %s}}], users: [{name: u, user: {%s}}]}`
	for refusal, content := range map[string]string{
		"exec runs a command":                      fmt.Sprintf(kubeconfig, "", "exec: {command: absent}"),
		"auth-provider runs a command":             fmt.Sprintf(kubeconfig, "", "auth-provider: {name: oidc}"),
		"tokenFile reads a local file":             fmt.Sprintf(kubeconfig, "", "tokenFile: absent"),
		"client-certificate reads a local file":    fmt.Sprintf(kubeconfig, "", "client-certificate: absent"),
		"client-key reads a local file":            fmt.Sprintf(kubeconfig, "", "client-key: absent"),
		"certificate-authority reads a local file": fmt.Sprintf(kubeconfig, "certificate-authority: absent", ""),
		"insecure-skip-tls-verify":                 fmt.Sprintf(kubeconfig, "insecure-skip-tls-verify: true", ""),
		"it cannot be parsed":                      "[",
	} {
		team.giveKubeconfig("value", content)
		require.Contains(t, condition(team.reconcile("app").Status.Conditions, meta.ReadyCondition).Message, refusal)
	}
	team.create("{apiVersion: v1, kind: ConfigMap, metadata: {name: remote, namespace: NS}, data: {provider: generic}}")
	team.patch(team.kustomization("app"), "spec: {kubeConfig: {secretRef: null, configMapRef: {name: remote}}}")
	team.remove(team.awaitNotReady("app", meta.ReconciliationFailedReason, "ObjectLevelWorkloadIdentity"))
	team.remove(team.configMap("remote"))
	team.wantConfigMaps()
}

// TestSecondCluster has one control plane be the remote cluster of the shared
// Sluice, and then the home of one with Flux's flags for tenants.
func TestSecondCluster(t *testing.T) {
	t.Parallel()
	second := ownCluster(t)
	t.Run("as a remote cluster", func(t *testing.T) { testRemoteCluster(t, second) })
	t.Run("with flags for tenants", func(t *testing.T) { testTenancyFlags(t, second) })
}

func testRemoteCluster(t *testing.T, second *cluster) {
	// Only the local cluster has a Flux to protect.
	controller := strings.Replace(deployment, "{name: web, namespace: NS}", "{name: source-controller, namespace: NS, labels: {app.kubernetes.io/part-of: flux}}", 1)
	home := newTeam(t, shared, files{"app/a.yaml": configMap("a", "1"), "app/b.yaml": configMap("b", "1"), "app/controller.yaml": controller})
	away := &team{cluster: second, t: t, namespace: home.namespace}
	away.create("{apiVersion: v1, kind: Namespace, metadata: {name: NS}}")
	away.admitTenant("'*'")
	kubeconfig, err := os.ReadFile(second.Kubeconfig)
	require.NoError(t, err)
	proxied, err := os.ReadFile(second.sluice.Kubeconfig)
	require.NoError(t, err)

	home.giveKubeconfig("value", strings.Replace(string(proxied), "token: ", "token: expired", 1))
	home.create(kustomization("app", "kubeConfig: {secretRef: {name: remote}}", asTenant, "wait: true"))
	home.awaitNotReady("app", meta.ReconciliationFailedReason, "credentials")

	secret := home.giveKubeconfig("value.yaml", string(kubeconfig))
	home.request(home.kustomization("app"))
	home.awaitHealthCheck("app")
	away.patchStatus(away.parse(controller), rolledOut)
	home.awaitReady("app")
	home.wantConfigMaps()
	away.wantConfigMaps("a=1", "b=1")

	home.push(files{"app/s.yaml": "{apiVersion: v1, kind: Secret, metadata: {name: s, namespace: NS}}"})
	home.awaitNotReady("app", meta.ReconciliationFailedReason, "Secret/NS/s")
	away.patch(&rbacv1.Role{ObjectMeta: away.named("tenant")}, "rules: [{apiGroups: ['*'], resources: ['*'], verbs: ['*']}]")
	home.patch(home.kustomization("app"), "spec: {retryInterval: 1s}")
	home.push(nil, "app/s.yaml", "app/b.yaml", "app/controller.yaml")
	app := home.awaitReady("app")
	away.wantConfigMaps("a=1")
	require.False(t, away.exists(away.parse(controller)))

	home.remove(secret)
	home.remove(app)
	home.awaitLeftBehind("ConfigMap/NS/a")
	away.wantConfigMaps("a=1")
}

func testTenancyFlags(t *testing.T, own *cluster) {
	own.run(t, "install")
	own.serve(t, "--data-dir", own.dataDir, "--default-service-account", "tenant", "--no-cross-namespace-refs", "--no-remote-bases", "--sops-age-secret", "sops",
		"--override-manager", "dashboard", "--custom-apply-stage-kinds", "rbac.authorization.k8s.io/Role",
		"--feature-gates", "ObjectLevelWorkloadIdentity=true,AdditiveCELDependencyCheck=true")
	team := newTeam(t, own, files{
		"app/a.yaml": configMap("a", "1"), "token/b.yaml": configMap("b", "1"),
		"bases/kustomization.yaml": "resources: ['https://127.0.0.1:0/base.yaml']",
	})

	team.create(kustomization("app"))
	team.awaitNotReady("app", meta.ReconciliationFailedReason, "system:serviceaccount:NS:tenant")
	team.admitTenant("'*'")
	team.reconcile("app")
	require.NoError(t, team.Client.Patch(t.Context(), team.configMap("a"), team.mergePatch("data: {extra: hand}"), client.FieldOwner("dashboard")))
	team.reconcile("app")
	a := team.configMap("a")
	require.True(t, team.exists(a))
	require.Equal(t, map[string]string{"value": "1"}, a.Data)

	team.create(strings.Replace(kustomization("foreign"), "name: repo", "name: repo, namespace: other", 1))
	foreign := team.awaitNotReady("foreign", "AccessDenied", "can't access 'GitRepository/other/repo'")
	require.True(t, isTrue(foreign.Status.Conditions, meta.StalledCondition))
	team.create(kustomization("bases"))
	team.awaitNotReady("bases", meta.BuildFailedReason, "--no-remote-bases")
	team.create(strings.Replace(kustomization("additive", "dependsOn: [{name: foreign, readyExpr: 'true'}]"), "./additive", "./app", 1))
	team.awaitNotReady("additive", meta.DependencyNotReadyReason, "'NS/foreign' is not ready")

	// The cluster trusts its own tokens, so it can stand in for one that trusts another's.
	team.create("{apiVersion: v1, kind: ServiceAccount, metadata: {name: traveller, namespace: NS}}")
	team.create(`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: traveller, namespace: NS},
  roleRef: {kind: ClusterRole, name: cluster-admin}, subjects: [{kind: ServiceAccount, name: traveller, namespace: NS}]}`)
	require.NoError(t, team.Client.Create(t.Context(), &corev1.ConfigMap{ObjectMeta: team.named("remote"), Data: map[string]string{
		"provider": "generic", "address": own.Config.Host, "ca.crt": string(own.Config.CAData), "serviceAccountName": "traveller",
	}}))
	team.create(kustomization("token", "kubeConfig: {configMapRef: {name: remote}}", "retryInterval: 1s"))
	team.awaitReady("token")
	team.wantConfigMaps("a=1", "b=1", "remote=")

	key, master := sopstest.NewAgeKey(t)
	runtime := *team
	runtime.namespace = "flux-system"
	runtime.create("{apiVersion: v1, kind: Namespace, metadata: {name: NS}}")
	runtime.giveAgeKey(key)
	team.patch(team.kustomization("app"), "spec: {decryption: {provider: sops}}")
	team.pushVerbatim(files{"app/a.yaml": sopstest.Manifest(t, team.expand(configMap("a", "2")), master)})
	team.awaitReady("app")
	team.wantConfigMaps("a=2", "b=1", "remote=")
}
