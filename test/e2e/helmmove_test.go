package e2e

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/fluxcd/pkg/apis/meta"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/test/kit/chartrepo"
)

// packageOf returns the path of the packaged chart.
func (e *team) packageOf(chart chartrepo.Files) string {
	e.t.Helper()
	packed, err := chart.Package()
	must(e.t, err)
	path := filepath.Join(e.t.TempDir(), "chart.tgz")
	must(e.t, os.WriteFile(path, packed, 0o600))
	return path
}

func (e *team) installByHand(name string, chart chartrepo.Files, args ...string) {
	e.t.Helper()
	e.helm(append([]string{"install", name, e.packageOf(chart)}, args...)...)
}

func TestAReleaseOfTheHelmCommandIsAdopted(t *testing.T) {
	team := newTeam(t, shared, nil)
	team.serveCharts(shop("1.0.0", nil))
	team.installByHand("app", shop("1.0.0", nil), "--set", "word=theirs")
	untouched := team.resourceVersion(team.configMap("app"))
	team.create(helmRelease("app", "values: {word: theirs}"))
	app := team.awaitRelease("app", 1)
	require.Equal(t, untouched, team.resourceVersion(team.configMap("app")))

	team.patch(app, "spec: {values: {word: ours}}")
	team.awaitRelease("app", 2)
	team.wantHistory("app", "superseded shop-1.0.0", "deployed shop-1.0.0")
}

func TestMovingReleasesOverAndCrashing(t *testing.T) {
	t.Parallel()
	own := ownCluster(t)
	own.run(t, "install")
	crd := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition"}}
	crd.SetName(api.HelmReleaseCRD)
	controller := "{apiVersion: apps/v1, kind: Deployment, metadata: {name: helm-controller, namespace: NS, labels: {app.kubernetes.io/part-of: flux}}," +
		" spec: {replicas: 1, selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {containers: [{name: a, image: a}]}}}}"
	team := newTeam(t, own, files{"flux/controller.yaml": controller, "after/a.yaml": configMap("after", "1")})
	restart := func(args ...string) {
		t.Helper()
		must(t, own.server.Stop(syscall.SIGTERM))
		own.serve(t, append(args, "--data-dir", own.dataDir)...)
	}

	// Without --helm, the HelmRelease's CRD may come late, and the releases are helm-controller's.
	team.remove(crd)
	own.wantExit(t, 1, "no CRD "+api.HelmReleaseCRD, "serve", "--helm", "--data-dir", own.dataDir)
	own.serve(t, "--data-dir", own.dataDir)
	team.create(kustomization("flux"))
	team.create(kustomization("after", "dependsOn: [{kind: HelmRelease, name: app}]"))
	team.awaitNotReady("after", meta.DependencyNotReadyReason, "dependency 'HelmRelease/NS/app' not found")
	require.Empty(t, team.awaitReady("flux").Status.Warnings)
	own.run(t, "install")
	team.serveCharts(shop("1.0.0", nil))
	team.create(helmRelease("app", "values: {word: theirs}"))
	team.installByHand("app", shop("1.0.0", nil), "--set", "word=theirs")
	app, config := team.helmRelease("app"), fmt.Sprintf("sha256:%x", sha256.Sum256([]byte("word: theirs\n")))
	team.patch(app, "metadata: {finalizers: [finalizers.fluxcd.io]}")
	team.patchStatus(app, fmt.Sprintf(`status:
  observedGeneration: 1
  helmChart: NS/NS-app
  storageNamespace: NS
  lastAttemptedGeneration: 1
  lastAttemptedReleaseAction: install
  lastAttemptedRevision: 1.0.0
  lastAttemptedConfigDigest: %[1]s
  conditions:
  - {type: Ready, status: "True", reason: InstallSucceeded, message: theirs, observedGeneration: 1, lastTransitionTime: %[2]q}
  - {type: Released, status: "True", reason: InstallSucceeded, message: theirs, observedGeneration: 1, lastTransitionTime: %[2]q}
  history:
  - {name: app, namespace: NS, version: 1, status: deployed, chartName: shop, chartVersion: 1.0.0,
     configDigest: %[1]q, digest: %[1]q, firstDeployed: %[2]q, lastDeployed: %[2]q}`, config, "2020-01-01T00:00:00Z"))
	team.awaitReady("after")
	require.Equal(t, app.ResourceVersion, team.resourceVersion(team.helmRelease("app")))

	// With it, they are adopted, and helm-controller is not started again.
	untouched := team.resourceVersion(team.configMap("app"))
	restart("--helm")
	deployment := &appsv1.Deployment{ObjectMeta: team.named("helm-controller")}
	team.patch(deployment, "spec: {replicas: 0}")
	require.Contains(t, team.reconcile("flux").Status.Warnings[0].Message, "helm-controller")
	require.True(t, team.exists(deployment))
	require.Zero(t, *deployment.Spec.Replicas)
	team.await(app, func() bool { return app.Status.LastReleasingRun != "" })
	team.awaitRelease("app", 1)
	require.Equal(t, untouched, team.resourceVersion(team.configMap("app")))

	write := own.proxy.hold("PATCH", team.configMapPath("app"))
	team.patch(app, "spec: {values: {word: ours}}")
	write.await(t)
	own.kill(t)
	team.wantHistory("app", "deployed shop-1.0.0", "pending-upgrade shop-1.0.0")
	own.serve(t, "--helm", "--data-dir", own.dataDir)
	team.awaitRelease("app", 3)
	team.wantConfigMaps("after=1", "app=1.0.0 ours")
	team.wantHistory("app", "superseded shop-1.0.0", "failed shop-1.0.0", "deployed shop-1.0.0")
	own.run(t, "replay", "--all", "--data-dir", own.dataDir)
	require.Regexp(t, `HelmRelease/\S+/app +\d+ +\d+ +[1-9]`, own.run(t, "verify", "--cluster", "--data-dir", own.dataDir))

	// A lost log costs no upgrade, and the flags for tenants hold for releases too.
	own.dataDir = t.TempDir()
	restart("--helm", "--no-cross-namespace-refs", "--watch-label-selector", "!theirs")
	team.reconcileRelease("app")
	team.awaitRelease("app", 3)
	team.patch(app, "spec: {chart: {spec: {sourceRef: {namespace: default}}}}")
	team.awaitReleaseFailure("app", "AccessDenied", "can't access 'HelmChart/default/NS-app'")
	team.patch(app, "{spec: {chart: {spec: {sourceRef: {namespace: null}}}, values: {word: denied}}, metadata: {labels: {theirs: x}}}")
	team.reconcile("flux")
	require.Equal(t, app.ResourceVersion, team.resourceVersion(team.helmRelease("app")))
	restart("--helm", "--default-service-account", "nobody")
	team.await(app, func() bool {
		return strings.Contains(condition(app.Status.Conditions, meta.ReadyCondition).Message, ":nobody")
	})
	team.wantConfigMaps("after=1", "app=1.0.0 ours")
}
