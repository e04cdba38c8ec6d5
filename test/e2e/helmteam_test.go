package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"strings"

	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/test/kit/chartrepo"
	"github.com/sluice-gitops/sluice/test/kit/loopback"
)

// shop is a chart with a ConfigMap of the release's name, whose value is the chart's version and .Values.word.
func shop(version string, more chartrepo.Files) chartrepo.Files {
	content := chartrepo.Files{
		"values.yaml":         "word: default\nkey: other\n",
		"templates/main.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {{ .Release.Name }}\ndata:\n  value: {{ print .Chart.Version \" \" .Values.word | quote }}\n  {{ .Values.key }}: x\n",
	}
	maps.Copy(content, more)
	return chartrepo.New("shop", version, content)
}

// helmRelease is for the chart shop of the HelmRepository charts. Each of spec is one more field.
func helmRelease(name string, spec ...string) string {
	return fmt.Sprintf(`apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: %s, namespace: NS}
spec:
  interval: 1h
  chart: {spec: {chart: shop, version: 1.x, sourceRef: {kind: HelmRepository, name: charts}}}
  %s
`, name, strings.Join(spec, "\n  "))
}

// serveCharts gives the team a chart repository, and the HelmRepository "charts".
func (e *team) serveCharts(charts ...chartrepo.Files) *chartrepo.Repository {
	e.t.Helper()
	repository := chartrepo.Start(chartrepo.Options{})
	e.t.Cleanup(repository.Close)
	for _, chart := range charts {
		must(e.t, repository.Add(chart))
	}
	e.create(fmt.Sprintf("{apiVersion: source.toolkit.fluxcd.io/v1, kind: HelmRepository, metadata: {name: charts, namespace: NS}, spec: {interval: 1h, url: %q}}", repository.URL))
	return repository
}

func (e *team) publish(to *chartrepo.Repository, chart chartrepo.Files) {
	e.t.Helper()
	must(e.t, to.Add(chart))
	e.request(&sourcev1.HelmRepository{ObjectMeta: e.named("charts")})
}

func (e *team) helmRelease(name string) *api.HelmRelease {
	return &api.HelmRelease{ObjectMeta: e.named(name)}
}

// awaitRelease waits until the present spec is Ready as the given revision of the release, and its run has ended.
func (e *team) awaitRelease(name string, revision int) *api.HelmRelease {
	e.t.Helper()
	object := e.helmRelease(name)
	e.await(object, func() bool {
		status := object.Status
		return isTrue(status.Conditions, meta.ReadyCondition) && status.ObservedGeneration == object.Generation &&
			len(status.History) > 0 && status.History.Latest().Version == revision && status.LastFinishedRun == status.AdmittedRun
	})
	return object
}

// awaitReleaseFailure waits for a Ready condition of the present spec with reason, whose message holds text.
func (e *team) awaitReleaseFailure(name, reason, text string) *api.HelmRelease {
	e.t.Helper()
	object := e.helmRelease(name)
	e.await(object, func() bool {
		ready := condition(object.Status.Conditions, meta.ReadyCondition)
		return ready.Status == metav1.ConditionFalse && ready.ObservedGeneration == object.Generation && ready.Reason == reason && strings.Contains(ready.Message, e.expand(text))
	})
	return object
}

// reconcileRelease requests a run, and waits for its end.
func (e *team) reconcileRelease(name string) *api.HelmRelease {
	e.t.Helper()
	object := e.helmRelease(name)
	token := e.request(object)
	e.await(object, func() bool {
		return object.Status.LastHandledReconcileAt == token && object.Status.LastFinishedRun == object.Status.AdmittedRun
	})
	return object
}

// helm runs the real command in the team's namespace.
func (e *team) helm(args ...string) string {
	e.t.Helper()
	args = append([]string{"--kubeconfig", e.Kubeconfig, "--namespace", e.namespace}, args...)
	command, err := loopback.Command(patience(e.t), e.t.TempDir(), "helm", args...)
	must(e.t, err)
	var remarks strings.Builder
	command.Stderr = &remarks
	output, err := command.Output()
	require.NoError(e.t, err, "helm %v:\n%s", args, &remarks)
	return string(output)
}

// wantHistory checks what helm history says, as "status chart" for each revision.
func (e *team) wantHistory(name string, want ...string) {
	e.t.Helper()
	var revisions []struct{ Status, Chart string }
	must(e.t, json.Unmarshal([]byte(e.helm("history", name, "--output", "json")), &revisions))
	var got []string
	for _, revision := range revisions {
		got = append(got, revision.Status+" "+revision.Chart)
	}
	require.Equal(e.t, want, got)
}
