package e2e

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/internal/preflight"
	"github.com/sluice-gitops/sluice/test/kit/fetchtest"
	"github.com/sluice-gitops/sluice/test/kit/program"
	"github.com/sluice-gitops/sluice/test/kit/sopstest"
)

const failedUnderFlux = "status: {conditions: [{type: Ready, status: 'False', reason: BuildFailed, message: x, lastTransitionTime: '2020-01-01T00:00:00Z'}]}"

// preflight returns the report, and checks that the exit status fits it.
func (e *team) preflight(as program.Program, args ...string) (report preflight.Report) {
	e.t.Helper()
	command := as.Command(patience(e.t), append([]string{"preflight", "-o", "json"}, args...)...)
	command.Stderr = e.t.Output()
	output, err := command.Output()
	must(e.t, json.Unmarshal(output, &report))
	require.Equal(e.t, report.Count(preflight.Blocker) > 0, err != nil, "%v", err)
	return report
}

// wantItems matches all items, in order, as "level object message".
func (e *team) wantItems(report preflight.Report, patterns ...string) {
	e.t.Helper()
	var lines []string
	for _, item := range report.Items {
		lines = append(lines, fmt.Sprint(item.Level, " ", item.Object, " ", item.Message))
	}
	require.Len(e.t, lines, len(patterns), strings.Join(lines, "\n"))
	for i, pattern := range patterns {
		require.Regexp(e.t, "^"+e.expand(pattern), lines[i])
	}
}

// installFlux applies Flux's own manifests in the team's namespace. No pod runs.
func (e *team) installFlux() {
	e.applyAsFlux("flux", strings.ReplaceAll(e.flux("install", "--export"), "NS", "N-S"))
}

func (e *team) addArgs(controller string, args ...string) {
	deployment := &appsv1.Deployment{ObjectMeta: e.named(controller)}
	require.True(e.t, e.exists(deployment))
	container := &deployment.Spec.Template.Spec.Containers[0]
	container.Args = append(container.Args, args...)
	must(e.t, e.Client.Update(e.t.Context(), deployment))
}

// showArtifact serves content as source-controller would, and puts it in the source's status.
func (e *team) showArtifact(source client.Object, revision, content, moreStatus string) *httptest.Server {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, content) }))
	e.t.Cleanup(server.Close)
	e.patchStatus(source, fmt.Sprintf("status: {observedGeneration: 1, %s artifact: {revision: %q, digest: 'sha256:%x', path: a, url: '%s/a', lastUpdateTime: '2020-01-01T00:00:00Z'}}",
		moreStatus, revision, sha256.Sum256([]byte(content)), server.URL))
	return server
}

// reader returns sluice for a user who may read everything, and nothing else.
func (e *team) reader() program.Program {
	e.create("{apiVersion: v1, kind: ServiceAccount, metadata: {name: auditor, namespace: NS}}")
	e.create("{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: auditor}, rules: [{apiGroups: ['*'], resources: ['*'], verbs: [get, list]}]}")
	e.create(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: auditor}, roleRef: {kind: ClusterRole, name: auditor},
  subjects: [{kind: ServiceAccount, name: auditor, namespace: NS}]}`)
	pod := &corev1.Pod{ObjectMeta: e.named("auditor"), Spec: corev1.PodSpec{ServiceAccountName: "auditor"}}
	return program.Program{Binary: binary, Kubeconfig: kubelet{e.cluster, e.t}.kubeconfig(pod)}
}

func TestPreflightNamesWhatAMoveWouldDo(t *testing.T) {
	t.Parallel()
	own := ownCluster(t)
	own.wantExit(t, 1, "has none of Flux's controllers or objects", "preflight")
	own.run(t, "install")
	key, master := sopstest.NewAgeKey(t)
	team := newTeam(t, own, files{"app/all.yaml": workloads + "---\n" + configMap("b", "${word}"), "other/c.yaml": configMap("c", "1")})
	team.pushVerbatim(files{"app/secret.yaml": sopstest.Manifest(t, team.expand("{apiVersion: v1, kind: Secret, metadata: {name: s, namespace: NS}, stringData: {a: canary}}"), master)})
	team.installFlux()
	must(t, own.Client.Create(t.Context(), &corev1.Secret{ObjectMeta: team.named("age"), StringData: map[string]string{"a.agekey": key}}))
	team.addArgs("kustomize-controller", "--sops-age-secret=age", "--no-remote-bases")
	team.create(kustomization("app", "serviceAccountName: tenant", "decryption: {provider: sops}", "postBuild: {substituteFrom: [{kind: Secret, name: words}]}"))
	team.create("{apiVersion: v1, kind: Secret, metadata: {name: words, namespace: NS}, stringData: {word: canary}}")
	applied := team.applyAsFlux("app", team.expand(workloads+"---\n"+configMap("b", "canary")+"---\n{apiVersion: v1, kind: Secret, metadata: {name: s, namespace: NS}, data: {a: Y2FuYXJ5}}"))
	team.finishAsFlux("app", applied)
	reader := team.reader()

	t.Log("a cluster that is in sync")
	report := team.preflight(own.sluice)
	team.wantItems(report)
	require.Equal(t, preflight.Counts{Sources: 1, Kustomizations: 1, Objects: 5}, report.Counts)
	require.Equal(t, []string{"--helm", team.expand("--events-addr=http://notification-controller.NS.svc.cluster.local./"), "--no-remote-bases", "--sops-age-secret=age"}, report.Flags)
	report = team.preflight(reader)
	team.wantItems(report)
	require.Equal(t, 5, report.Counts.Estimated)

	t.Log("changes")
	team.patch(&corev1.Secret{ObjectMeta: team.named("words")}, "stringData: {word: canary-two}")
	team.patch(team.configMap("a"), "data: {value: edited}")
	own.run(t, "install") // the flux command's CRD is older than spec.ignore
	team.patch(team.kustomization("app"), "spec: {ignore: [{paths: [/data], target: {name: a}}]}")
	team.finishAsFlux("app", slices.Concat(applied, team.applyAsFlux("app", team.expand(configMap("old", "1")+"---\n"+configMap("c", "1")))))
	team.create(kustomization("other"))
	team.serveCharts(shop("1.0.0", nil))
	team.create(helmRelease("shop"))
	team.create("{apiVersion: source.toolkit.fluxcd.io/v1, kind: HelmChart, metadata: {name: NS-shop, namespace: NS}, spec: {interval: 1h, chart: shop, sourceRef: {kind: HelmRepository, name: charts}}}")
	must(t, own.Client.Patch(t.Context(), team.configMap("b"), team.mergePatch("data: {hot: fix}"), client.FieldOwner("kubectl-edit")))
	team.patchStatus(team.kustomization("other"), failedUnderFlux)
	before := team.marks(applied)
	changes := []string{
		"change ConfigMap/NS/shop it would be created", "change HelmRelease/NS/shop it would be installed",
		"change ConfigMap/NS/b it would be written, at /data/value, and to undo the edits of kubectl-edit$", "change ConfigMap/NS/old it is no longer rendered",
		"change ConfigMap/NS/c it would be written, at /metadata/labels/kustomize.toolkit.fluxcd.io~1name$",
		"note Kustomization/NS/other it fails under Flux, with BuildFailed, so its changes may not happen",
	}
	team.wantItems(team.preflight(own.sluice), changes...)
	team.wantItems(team.preflight(reader), changes...)
	require.NotContains(t, own.run(t, "preflight"), "canary")
	require.Equal(t, before, team.marks(applied))
	require.False(t, team.exists(team.configMap("shop")))
}

func TestPreflightNamesEachBlocker(t *testing.T) {
	t.Parallel()
	own := ownCluster(t)
	own.run(t, "install")
	team := newTeam(t, own, files{
		"bases/kustomization.yaml": "resources: ['https://127.0.0.1:0/base.yaml']", "invalid/a.yaml": configMap("not_a_name", "1"), "broken/a.yaml": "not: [yaml",
	})
	team.pushVerbatim(files{"kms/a.yaml": wrappedBy(t, "a", "kms: [{arn: 'arn:aws:kms:eu-west-1:123456789012:key/a', %s}]", base64.StdEncoding)})
	team.installFlux()
	team.addArgs("kustomize-controller", "--no-remote-bases", "--insecure-kubeconfig-exec", "--default-service-account=default", "--no-cross-namespace-refs")
	team.addArgs("helm-controller", "--feature-gates=AllowDNSLookups=true")
	shard := &appsv1.Deployment{ObjectMeta: team.named("source-controller")}
	require.True(t, team.exists(shard))
	shard.ObjectMeta = metav1.ObjectMeta{Namespace: shard.Namespace, Name: "source-controller-a", Labels: shard.Labels}
	must(t, own.Client.Create(t.Context(), shard))
	const source = "{apiVersion: source.toolkit.fluxcd.io/v1, kind: OCIRepository, metadata: {name: %s, namespace: NS}, spec: {interval: 1h, url: 'oci://127.0.0.1:1/app', %s}}"
	team.create(fmt.Sprintf(source, "notation", "verify: {provider: notation, secretRef: {name: git}}"))
	team.create(fmt.Sprintf(source, "cloud", "provider: aws"))
	team.showArtifact(&sourcev1.OCIRepository{ObjectMeta: team.named("cloud")}, "v1", fetchtest.Archive(t, fetchtest.File("cloud/a.yaml", team.expand(configMap("cloud", "1")))), "")
	team.create(strings.Replace(kustomization("cloud"), "GitRepository, name: repo", "OCIRepository, name: cloud", 1))
	for _, name := range []string{"bases", "invalid", "broken"} {
		team.create(kustomization(name))
	}
	team.patchStatus(team.kustomization("broken"), failedUnderFlux)
	team.patch(team.kustomization("cloud"), "metadata: {annotations: {sluice.gitops/own-fields: 'true'}}")
	team.patchStatus(team.kustomization("cloud"), "status: {observedGeneration: 1}")
	team.create(kustomization("kms", "decryption: {provider: sops}"))
	team.create(`{apiVersion: v1, kind: Secret, metadata: {name: exec, namespace: NS}, stringData: {value: '{apiVersion: v1, kind: Config, current-context: a,
  contexts: [{name: a, context: {cluster: a, user: a}}], clusters: [{name: a, cluster: {server: "https://127.0.0.1:1"}}], users: [{name: a, user: {exec: {command: aws}}}]}'}}`)
	team.create(kustomization("remote", "kubeConfig: {secretRef: {name: exec}}"))
	team.create(strings.Replace(helmRelease("foreign"), "name: charts", "name: charts, namespace: other", 1))

	report := team.preflight(own.sluice)
	team.wantItems(report,
		`blocker Deployment/NS/helm-controller --default-service-account is "" here`,
		"blocker Deployment/NS/helm-controller the feature gate AllowD.SLookups=true is refused",
		"blocker Deployment/NS/kustomize-controller --insecure-kubeconfig-exec=true is refused",
		"blocker Deployment/NS/source-controller-a the Kustomization NS/flux applies this copy",
		"blocker HelmRelease/NS/foreign can't access",
		"blocker Kustomization/NS/bases .*--no-remote-bases",
		"blocker Kustomization/NS/cloud it once had fields that only Sluice knows",
		"blocker Kustomization/NS/invalid the API server refuses ConfigMap/NS/not_a_name",
		"blocker Kustomization/NS/remote .*exec runs a command",
		"blocker OCIRepository/NS/notation Sluice does not support spec.verify.provider notation",
		"change ConfigMap/NS/cloud it would be created",
		"unchecked Kustomization/NS/kms .*with the identity of kustomize-controller",
		"unchecked OCIRepository/NS/cloud .*logs in to aws with the identity of source-controller",
		"note Kustomization/NS/broken it fails under Flux, and would under Sluice",
	)
	require.Contains(t, report.Flags, "--sops-own-identity")
	own.wantExit(t, 1, "10 blockers, 1 change, 2 things not checked, in 3 sources, 6 Kustomizations and 1 HelmRelease", "preflight")
}

func TestPreflightReportsBesideAServerThatNeverAnswers(t *testing.T) {
	t.Parallel()
	own := ownCluster(t)
	own.run(t, "install")
	team := newTeam(t, own, files{"app/a.yaml": configMap("a", "1")})
	team.create(kustomization("app"))
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer silent.Close()
	team.patchStatus(team.source(), fmt.Sprintf("status: {artifact: {revision: main, digest: 'sha256:%x', path: a, url: 'http://%s/a', lastUpdateTime: '2020-01-01T00:00:00Z'}}",
		sha256.Sum256(nil), silent.Addr()))
	team.wantItems(team.preflight(own.sluice, "--flux-sources", "--fetch-timeout=200ms"),
		"unchecked GitRepository/NS/repo its artifact could not be downloaded: no answer within --fetch-timeout",
		"unchecked Kustomization/NS/app it was not rendered: GitRepository/NS/repo could not be fetched",
		"unchecked kustomize-controller no Deployment runs it",
	)
}

func TestPreflightOfTheWayBack(t *testing.T) {
	t.Parallel()
	own := ownCluster(t)
	own.run(t, "install")
	own.serve(t, "--data-dir", own.dataDir)
	team := newTeam(t, own, files{"app/a.yaml": configMap("a", "1"), "held/b.yaml": configMap("b", "1"), "held/kustomization.yaml": "resources: [b.yaml]"})
	team.create(kustomization("app"))
	team.create(kustomization("held"))
	first := team.awaitReady("app").Status.LastFinishedRun
	team.awaitReady("held")
	const noDeployment = "unchecked sluice serve"
	team.wantItems(team.preflight(own.sluice, "--back"), noDeployment)

	team.push(files{"app/a.yaml": configMap("a", "2"), "held/kustomization.yaml": "resources: []"})
	app := team.awaitReady("app")
	held := team.kustomization("held")
	team.await(held, func() bool { return isTrue(held.Status.Conditions, api.DeletionsHeldCondition) })
	team.patch(held, "spec: {patches: [{optional: true, target: {kind: Service}, patch: '- {op: remove, path: /spec}'}]}")
	own.run(t, "rollback", team.namespace+"/app")
	team.await(app, func() bool { return app.Status.Rollback != nil })
	team.patch(team.source(), "spec: {suspend: true}")
	team.wantItems(team.preflight(own.sluice, "--back"),
		"blocker GitRepository/NS/repo it is suspended",
		"blocker Kustomization/NS/app it is rolled back to the run "+first,
		"blocker Kustomization/NS/held Flux would leave these with no owner.*ConfigMap/NS/b",
		`blocker Kustomization/NS/held it has fields that only Sluice knows: spec.patches\[0\].optional$`,
		noDeployment,
	)
}
