package e2e

import (
	"fmt"
	"strings"
	"testing"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice-gitops/sluice/test/kit/chartrepo"
	"github.com/sluice-gitops/sluice/test/kit/registry"
	"github.com/sluice-gitops/sluice/test/kit/s3"
)

const (
	testHook = `apiVersion: v1
kind: Pod
metadata: {name: probe, annotations: {helm.sh/hook: test}}
spec: {containers: [{name: probe, image: probe}]}
`
	chartDeployment = `apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 1
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: web, image: web}]}
`
	noWait = "install: {disableWait: true}\n  upgrade: {disableWait: true}"
)

func TestTheLifeOfARelease(t *testing.T) {
	team := newTeam(t, shared, nil)
	charts := team.serveCharts(shop("1.0.0", nil), shop("2.0.0", nil))
	team.create(configMap("settings", "word: first"))
	team.create(helmRelease("app", "valuesFrom: [{kind: ConfigMap, name: settings, valuesKey: value}]", "upgrade: {remediation: {retries: 1}}", "driftDetection: {mode: enabled}"))
	wantValue := func(want string) {
		t.Helper()
		live := team.configMap("app")
		require.True(t, team.exists(live))
		require.Equal(t, want, live.Data["value"])
	}

	app := team.awaitRelease("app", 1)
	wantValue("1.0.0 first")
	require.Equal(t, helmv2.InstallSucceededReason, condition(app.Status.Conditions, meta.ReadyCondition).Reason)
	require.True(t, isTrue(app.Status.Conditions, meta.HealthyCondition))
	require.Equal(t, team.expand("NS/NS-app"), app.Status.HelmChart)
	installed := team.wantEvents("HelmRelease", "app", "info InstallSucceeded Helm install succeeded for release NS/app.v1 with chart shop@1.0.0")
	require.Equal(t, "1.0.0", installed.Metadata["helm.toolkit.fluxcd.io/revision"])
	require.Regexp(t, `app\s+team-\w+\s+1\s.*deployed\s+shop-1.0.0`, team.helm("list"))
	require.Regexp(t, `app\s+1.0.0\s+False\s+True\s+Helm install succeeded`, team.flux("get", "helmreleases"))

	team.patch(team.configMap("settings"), "data: {value: 'word: second'}")
	team.awaitRelease("app", 2)
	wantValue("1.0.0 second")

	team.publish(charts, shop("1.1.0", nil))
	team.awaitRelease("app", 3)
	wantValue("1.1.0 second")
	team.wantEvents("HelmRelease", "app", "info UpgradeSucceeded .*v2", "info UpgradeSucceeded .*v3 with chart shop@1.1.0")

	team.patchStatus(app, "status: null") // it is rebuilt from the log
	require.Len(t, team.awaitRelease("app", 3).Status.History, 2)
	team.wantEvents("HelmRelease", "app", "info UpgradeSucceeded .*v3")

	team.patch(team.configMap("app"), "data: {value: drifted}")
	require.Contains(t, team.flux("reconcile", "helmrelease", "app"), "applied revision 1.1.0")
	wantValue("1.1.0 second")
	team.wantEvents("HelmRelease", "app", "error DriftDetected", "info DriftCorrected")

	team.flux("reconcile", "helmrelease", "app", "--force", "--with-source")
	team.awaitRelease("app", 4)

	// The API server refuses this key, twice, and each time the release is rolled back.
	team.patch(app, "spec: {values: {key: 'not a key', word: third}}")
	team.await(app, func() bool { return isTrue(app.Status.Conditions, meta.StalledCondition) })
	require.Equal(t, "RetriesExceeded", condition(app.Status.Conditions, meta.StalledCondition).Reason)
	require.Equal(t, helmv2.RollbackSucceededReason, condition(app.Status.Conditions, helmv2.RemediatedCondition).Reason)
	require.Contains(t, condition(app.Status.Conditions, helmv2.ReleasedCondition).Message, "not a key")
	require.EqualValues(t, 2, app.Status.UpgradeFailures)
	wantValue("1.1.0 second")
	team.wantHistory("app", "superseded shop-1.1.0", "failed shop-1.1.0", "superseded shop-1.1.0", "failed shop-1.1.0", "deployed shop-1.1.0")

	team.patch(app, "metadata: {annotations: {reconcile.fluxcd.io/requestedAt: again, reconcile.fluxcd.io/resetAt: again}}")
	team.await(app, func() bool {
		return isTrue(app.Status.Conditions, meta.StalledCondition) && app.Status.History.Latest().Version == 12
	})

	// One edit brings a version and its values, and they arrive together.
	team.patch(app, "spec: {values: {key: null}, chart: {spec: {version: 2.x}}}")
	team.awaitRelease("app", 13)
	wantValue("2.0.0 third")

	team.remove(app)
	team.wantConfigMaps("settings=word: second")
	require.False(t, team.exists(&sourcev1.HelmChart{ObjectMeta: team.named(team.expand("NS-app"))}))
	require.Empty(t, team.helm("list", "--short"))
}

func TestAReleaseIsTested(t *testing.T) {
	team := newTeam(t, shared, nil)
	team.serveCharts(shop("1.0.0", chartrepo.Files{"templates/test.yaml": testHook}))
	team.create("{apiVersion: v1, kind: ServiceAccount, metadata: {name: default, namespace: NS}}")
	team.create(helmRelease("app", "test: {enable: true}"))
	probe := &corev1.Pod{ObjectMeta: team.named("probe")}
	end := func(phase corev1.PodPhase) {
		team.await(probe, func() bool { return probe.Status.Phase == corev1.PodPending })
		team.patchStatus(probe, fmt.Sprintf("status: {phase: %s}", phase))
	}
	end(corev1.PodSucceeded)
	app := team.awaitRelease("app", 1)
	require.True(t, isTrue(app.Status.Conditions, helmv2.TestSuccessCondition))

	team.patch(app, "spec: {values: {word: changed}}")
	end(corev1.PodFailed)
	team.awaitReleaseFailure("app", helmv2.TestFailedReason, "probe")
}

func TestBadInputLeavesTheReleaseAsItWas(t *testing.T) {
	team := newTeam(t, shared, nil)
	team.serveCharts(shop("1.0.0", chartrepo.Files{
		"templates/fussy.yaml": `{{ if eq .Values.word "bad" }}{{ fail "not that word" }}{{ end }}`,
		"values.schema.json":   `{"properties": {"word": {"type": "string"}}}`,
	}))
	team.create(helmRelease("app", "valuesFrom: [{kind: Secret, name: absent, optional: true}]"))
	app := team.awaitRelease("app", 1)
	for _, bad := range []struct{ edit, mend, reason, text string }{
		{"values: {word: bad}", "values: null", helmv2.UpgradeFailedReason, "templates/fussy.yaml"},
		{"values: {word: [a]}", "values: null", helmv2.UpgradeFailedReason, "values.schema.json"},
		{"chart: {spec: {version: 9.x}}", "chart: {spec: {version: 1.x}}", "SourceNotReady", "9.x"},
		{"valuesFrom: [{kind: Secret, name: absent}]", "valuesFrom: null", "ValuesError", "Secret chart values reference 'NS/absent' with key 'values.yaml'"},
		{"valuesFrom: [{kind: Secret, name: git}]", "valuesFrom: null", "ValuesError", "key not found"},
		{"kubeConfig: {secretRef: {name: absent}}", "kubeConfig: null", "RESTClientError", "absent"},
		{"dependsOn: [{name: a, readyExpr: '1 +'}]", "dependsOn: null", meta.InvalidCELExpressionReason, "spec.dependsOn[0].readyExpr"},
	} {
		team.patch(app, "spec: {"+bad.edit+"}")
		team.awaitReleaseFailure("app", bad.reason, bad.text)
		team.wantConfigMaps("app=1.0.0 default")
		team.patch(app, "spec: {"+bad.mend+"}")
		team.awaitRelease("app", 1)
	}
	team.wantHistory("app", "deployed shop-1.0.0")
}

func TestNewValuesNeverMeetTheOldChart(t *testing.T) {
	team := newTeam(t, shared, nil)
	team.serveCharts(shop("1.0.0", nil))
	team.create(helmRelease("app"))
	app := team.awaitRelease("app", 1)
	team.patch(app, "spec: {values: {word: for-two}, chart: {spec: {version: 2.x}}}")
	team.awaitReleaseFailure("app", "SourceNotReady", "2.x")

	// The HelmChart is stalled no more, and still has the artifact of its former spec.
	team.remove(&sourcev1.HelmRepository{ObjectMeta: team.named("charts")})
	team.awaitReleaseFailure("app", "SourceNotReady", "'charts' not found")
	team.serveCharts(shop("2.0.0", nil))
	team.awaitRelease("app", 2)
	team.wantHistory("app", "superseded shop-1.0.0", "deployed shop-2.0.0")
}

func TestAFailedRenderIsTriedAgain(t *testing.T) {
	team := newTeam(t, shared, nil)
	team.serveCharts(shop("1.0.0", chartrepo.Files{"templates/needs.yaml": `{{ if not (lookup "v1" "ConfigMap" .Release.Namespace "needed") }}{{ fail "too early" }}{{ end }}`}))
	team.create(helmRelease("app"))
	team.awaitReleaseFailure("app", helmv2.InstallFailedReason, "too early")
	team.create(configMap("needed", "1"))
	team.awaitRelease("app", 1)
}

func TestAChartByReference(t *testing.T) {
	team, server := newTeam(t, shared, nil), registry.Start(registry.Options{})
	t.Cleanup(server.Close)
	team.serveCharts(shop("1.0.0", nil))
	team.create(helmRelease("app"))
	app := team.awaitRelease("app", 1)

	digest, err := chartrepo.Push(t.Context(), server, "charts", shop("1.2.0", nil))
	must(t, err)
	team.patch(app, "spec: {chart: null, chartRef: {kind: OCIRepository, name: shop}}")
	team.awaitReleaseFailure("app", helmv2.ArtifactFailedReason, "OCIRepository/NS/shop")
	require.False(t, team.exists(&sourcev1.HelmChart{ObjectMeta: team.named(team.expand("NS-app"))}))
	team.create(fmt.Sprintf(`{apiVersion: source.toolkit.fluxcd.io/v1, kind: OCIRepository, metadata: {name: shop, namespace: NS},
  spec: {interval: 1h, url: %q, insecure: true, ref: {semver: 1.x}, layerSelector: {mediaType: %q, operation: copy}}}`, server.Repository("charts/shop"), chartrepo.LayerType))
	app = team.awaitRelease("app", 2)
	team.wantConfigMaps("app=1.2.0+" + strings.TrimPrefix(digest, "sha256:")[:12] + " default")
	require.Equal(t, digest, app.Status.LastAttemptedRevisionDigest)
	require.Empty(t, app.Status.HelmChart)
}

func TestAReleaseFromABucket(t *testing.T) {
	team := newTeam(t, shared, nil)
	server, err := s3.Start(t.Context(), t.TempDir())
	must(t, err)
	t.Cleanup(server.Close)
	put := func(version string) {
		objects := map[string]string{}
		for name, text := range shop(version, chartrepo.Files{"stage.yaml": "{word: staged, key: other}"}) {
			objects["shop/"+name] = text
		}
		must(t, server.Put(t.Context(), "charts", objects))
	}
	put("1.0.0")
	team.create(fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {name: s3, namespace: NS}, stringData: {accesskey: %q, secretkey: %q}}", s3.AccessKey, s3.SecretKey))
	team.create(fmt.Sprintf(`{apiVersion: source.toolkit.fluxcd.io/v1, kind: Bucket, metadata: {name: charts, namespace: NS},
  spec: {interval: 1h, endpoint: %q, bucketName: charts, insecure: true, secretRef: {name: s3}}}`, server.Plain.Address()))
	team.create(strings.NewReplacer("HelmRepository", "Bucket", "version: 1.x", "valuesFiles: [shop/stage.yaml]").Replace(helmRelease("app")))
	team.awaitRelease("app", 1)
	team.wantConfigMaps("app=1.0.0+1 staged")

	put("1.1.0")
	team.request(&sourcev1.Bucket{ObjectMeta: team.named("charts")})
	team.awaitRelease("app", 2)
	team.wantConfigMaps("app=1.1.0+1 staged")
}

func TestRandomnessCausesNoUpgrade(t *testing.T) {
	team := newTeam(t, shared, nil)
	team.serveCharts(shop("1.0.0", chartrepo.Files{"templates/main.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: app}, data: {value: r{{ randAlphaNum 20 }}}}"}))
	team.create(helmRelease("app", "driftDetection: {mode: enabled}"))
	app, drawn := team.awaitRelease("app", 1), team.configMap("app")
	require.True(t, team.exists(drawn))
	team.reconcileRelease("app")
	team.patch(app, "spec: {interval: 1s}")
	team.awaitRelease("app", 1)

	// The runs at the interval take the render over, stay Ready, and are quiet.
	lasting, runs := "", map[string]bool{}
	team.await(app, func() bool {
		require.True(t, isTrue(app.Status.Conditions, meta.ReadyCondition))
		if runs[app.Status.LastFinishedRun] = true; lasting == "" {
			lasting = app.Status.LastingHead
		}
		return len(runs) > 3
	})
	require.Equal(t, lasting, app.Status.LastingHead)
	require.NotContains(t, team.run(t, "log", "--data-dir", team.dataDir, app.Status.LastFinishedRun), "postbuild")
	team.wantConfigMaps("app=" + drawn.Data["value"])
	team.wantHistory("app", "deployed shop-1.0.0")

	team.patch(app, "spec: {interval: 1h}")
	team.awaitRelease("app", 1)
	team.flux("reconcile", "helmrelease", "app", "--force")
	team.awaitRelease("app", 2)
	again := team.configMap("app")
	require.True(t, team.exists(again))
	require.NotEqual(t, drawn.Data, again.Data)
}

func TestHealthIsShownBesideReady(t *testing.T) {
	team := newTeam(t, shared, nil)
	team.serveCharts(shop("1.0.0", nil))
	team.create(helmRelease("app", `healthCheckExprs: [{apiVersion: v1, kind: ConfigMap, current: "data.other == 'x'", failed: "data.other == 'broken'"}]`))
	app := team.awaitRelease("app", 1)
	require.True(t, isTrue(app.Status.Conditions, meta.HealthyCondition))

	team.patch(team.configMap("app"), "data: {other: broken}")
	app = team.reconcileRelease("app")
	require.Equal(t, metav1.ConditionFalse, condition(app.Status.Conditions, meta.HealthyCondition).Status)
	require.True(t, isTrue(app.Status.Conditions, meta.ReadyCondition))
	team.wantEvents("HelmRelease", "app", "info InstallSucceeded", "error HealthCheckFailed .*ConfigMap/NS/app")

	// While health waits, the release is Ready for what depends on it.
	team.patch(team.configMap("app"), "data: {other: starting}")
	token := team.request(app)
	team.await(app, func() bool { return app.Status.LastHandledReconcileAt == token })
	team.create(helmRelease("next", "dependsOn: [{name: app}]", noWait))
	require.Empty(t, condition(team.awaitRelease("next", 1).Status.Conditions, meta.HealthyCondition))
	team.patch(team.configMap("app"), "data: {other: x}")
	team.await(app, func() bool { return isTrue(app.Status.Conditions, meta.HealthyCondition) })
}

func TestASuspendedRelease(t *testing.T) {
	team := newTeam(t, shared, nil)
	team.serveCharts(shop("1.0.0", nil))
	team.create(helmRelease("app"))
	app := team.awaitRelease("app", 1)
	team.flux("suspend", "helmrelease", "app")
	team.patch(app, "spec: {values: {word: later}}")
	team.awaitRelease("app", 1)
	team.wantConfigMaps("app=1.0.0 default")
	team.flux("resume", "helmrelease", "app")
	team.wantConfigMaps("app=1.0.0 later")

	team.patch(app, "spec: {suspend: true}")
	team.remove(app)
	team.wantConfigMaps("app=1.0.0 later")
}

func TestDependsOnAcrossKinds(t *testing.T) {
	team := newTeam(t, shared, files{"base/a.yaml": configMap("base", "found"), "top/a.yaml": configMap("top", "1")})
	team.serveCharts(shop("1.0.0", chartrepo.Files{
		"templates/main.yaml": `{apiVersion: v1, kind: ConfigMap, metadata: {name: app}, data: {value: {{ dig "data" "value" "missing" (lookup "v1" "ConfigMap" .Release.Namespace "base") }} }}`,
	}))
	team.create(kustomization("top", `dependsOn: [{kind: HelmRelease, name: app, readyExpr: "dep.status.history[0].chartName == 'shop'"}]`))
	team.awaitNotReady("top", meta.DependencyNotReadyReason, "dependency 'HelmRelease/NS/app' not found")
	team.create(helmRelease("app", "dependsOn: [{kind: Kustomization, name: base}]"))
	team.awaitReleaseFailure("app", meta.DependencyNotReadyReason, "dependency 'Kustomization/NS/base' not found")

	team.create(kustomization("base", "dependsOn: [{name: top}]"))
	team.awaitReleaseFailure("app", meta.DependencyNotReadyReason, "cycle: NS/app -> Kustomization/NS/base -> Kustomization/NS/top -> NS/app")
	team.awaitNotReady("top", meta.DependencyNotReadyReason, "cycle: NS/top -> HelmRelease/NS/app -> NS/base -> NS/top")
	team.wantConfigMaps()

	team.patch(team.kustomization("base"), "spec: {dependsOn: null}")
	team.awaitReady("top")
	team.wantConfigMaps("app=found", "base=found", "top=1")
}

func TestAPatchReachesIntoAChart(t *testing.T) {
	const patches = `patches:
  - {recursive: true, charts: true, target: {kind: Deployment}, patch: '- {op: replace, path: /spec/replicas, value: 3}'}
  - {recursive: true, charts: true, target: {kind: StatefulSet}, patch: '- {op: replace, path: /spec/replicas, value: 3}'}`
	const classic = `postRenderers:
  - kustomize:
      patches:
      - {target: {kind: Deployment, namespace: NS}, patch: '- {op: replace, path: /spec/replicas, value: 2}'}`
	team := newTeam(t, shared, files{
		"root/top.yaml": kustomization("top", patches), "top/middle.yaml": kustomization("middle"),
		"middle/bottom.yaml": kustomization("bottom"), "bottom/app.yaml": helmRelease("app", noWait, classic),
	})
	team.serveCharts(shop("1.0.0", chartrepo.Files{"templates/web.yaml": chartDeployment}))
	team.create(kustomization("root"))
	app, web := team.awaitRelease("app", 1), &appsv1.Deployment{ObjectMeta: team.named("web")}
	require.True(t, team.exists(web))
	require.EqualValues(t, 3, *web.Spec.Replicas)

	require.Len(t, app.Status.Warnings, 1)
	require.Equal(t, "patch-unmatched bottom/app.yaml:12", app.Status.Warnings[0].Code+" "+app.Status.Warnings[0].At)
	team.wantEvents("HelmRelease", "app", "info InstallSucceeded", "info PatchUnmatched bottom/app.yaml:12")
	top := team.reconcile("top")
	require.Len(t, top.Status.Warnings, 1, "the first patch has matched in the chart")
	require.Equal(t, "root/top.yaml:11", top.Status.Warnings[0].At)

	recorded := func(args ...string) string { return team.run(t, append(args, "--data-dir", team.dataDir)...) }
	for _, run := range []string{app.Status.LastFinishedRun, top.Status.LastFinishedRun} {
		require.Regexp(t, `root/top.yaml:10 .*replicas: 3`, recorded("blame", "--run", run, "Deployment/web"))
	}
	require.Regexp(t, `create.*Deployment/(\S+/)?web`, recorded("log", "--kind", "HelmRelease", "-k", team.expand("NS/app"), "--applied"))
	require.Contains(t, recorded("log", "--object", team.expand("Deployment/NS/web")), app.Status.LastFinishedRun)
}

func TestTwoReleasesCannotShareAHelmChart(t *testing.T) {
	team := newTeam(t, shared, nil)
	team.serveCharts(shop("1.0.0", nil))
	team.create(helmRelease("a-b"))
	team.awaitRelease("a-b", 1)
	team.create("{apiVersion: v1, kind: Namespace, metadata: {name: NS-a}}")
	team.create(strings.NewReplacer("namespace: NS", "namespace: NS-a", "name: charts", "name: charts, namespace: NS").Replace(helmRelease("b")))
	neighbour := *team
	neighbour.namespace += "-a"
	neighbour.remove(neighbour.awaitReleaseFailure("b", helmv2.ArtifactFailedReason, "/a-b' has one of that name"))
	require.True(t, team.exists(&sourcev1.HelmChart{ObjectMeta: team.named(team.expand("NS-a-b"))}))
}
