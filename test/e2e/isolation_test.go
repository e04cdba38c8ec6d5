package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"syscall"
	"testing"

	"github.com/fluxcd/pkg/apis/meta"
	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/test/kit/chartrepo"
)

// greedyChart takes the memory or the time that its value "word" asks for. With sub.enabled, it has 2^30 subcharts.
func greedyChart() chartrepo.Files {
	chart := shop("1.0.0", chartrepo.Files{"templates/greedy.yaml": `
{{- if eq .Values.word "memory" }}{{ $all := list }}{{ range until 10000 }}{{ $all = append $all (repeat 4000000 "x") }}{{ end }}{{ end }}
{{- if eq .Values.word "time" }}{{ $all := until 100000 }}{{ range $all }}{{ range $all }}{{ end }}{{ end }}{{ end }}`})
	chart["Chart.yaml"] = "{apiVersion: v2, name: shop, version: 1.0.0, dependencies: [{name: sub, version: 1.0.0, condition: sub.enabled}]}"
	chart["charts/sub/values.yaml"] = "enabled: false"
	const sub = "{apiVersion: v2, name: sub, version: 1.0.0, dependencies: [%s]}"
	for depth := 1; depth <= 30; depth++ {
		chart[strings.Repeat("charts/sub/", depth)+"Chart.yaml"] = fmt.Sprintf(sub, "{name: sub, version: 1.0.0, alias: a}, {name: sub, version: 1.0.0, alias: b}")
	}
	chart[strings.Repeat("charts/sub/", 31)+"Chart.yaml"] = fmt.Sprintf(sub, "")
	return chart
}

func TestARenderEndsAtItsLimitsAndStopsNoOther(t *testing.T) {
	t.Parallel()
	own := ownCluster(t)
	own.run(t, "install")
	own.serve(t, "--helm", "--data-dir", own.dataDir, "--render-memory", "512Mi")
	var keys strings.Builder
	for i := range 90_000 {
		fmt.Fprintf(&keys, "  k%d: x\n", i)
	}
	greedy := newTeam(t, own, files{"keys/a.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a, namespace: NS}\ndata:\n" + keys.String()})
	greedy.serveCharts(greedyChart())
	other := newTeam(t, own, files{"app/a.yaml": configMap("a", "1")})

	greedy.create(kustomization("keys", "timeout: 5s"))
	greedy.create(helmRelease("time", "timeout: 5s", "values: {word: time}"))
	greedy.create(helmRelease("memory", "values: {word: memory}"))
	greedy.create(helmRelease("subcharts", "timeout: 5s", "values: {sub: {enabled: true}}"))
	greedy.awaitReleaseFailure("subcharts", stages.LimitReason, "Chart.yaml: the chart")
	greedy.awaitNotReady("keys", stages.LimitReason, "5s of CPU time")
	greedy.awaitReleaseFailure("time", stages.LimitReason, "templates/greedy.yaml: the chart did not end within its 5s of CPU time")
	failed := greedy.awaitReleaseFailure("memory", stages.LimitReason, "MiB of memory")
	require.True(t, isTrue(failed.Status.Conditions, meta.StalledCondition))

	t.Log("a render with minutes left holds up neither another tenant nor a shutdown")
	endless := greedy.helmRelease("time")
	greedy.patch(endless, "spec: {timeout: 10m}")
	greedy.await(endless, func() bool {
		return condition(endless.Status.Conditions, meta.ReadyCondition).Reason == meta.ProgressingReason
	})
	other.create(kustomization("app"))
	other.awaitReady("app")

	t.Log("only new inputs try it again")
	require.Equal(t, failed.Status.LastFinishedRun, greedy.awaitReleaseFailure("memory", stages.LimitReason, "").Status.LastFinishedRun)
	require.Contains(t, own.run(t, "replay", "--data-dir", own.dataDir, failed.Status.LastFinishedRun), "nothing")
	greedy.patch(failed, "spec: {values: null}")
	greedy.awaitRelease("memory", 1)
	must(t, own.server.Stop(syscall.SIGTERM))
}

func TestSourcesThatNeverAnswerHoldUpNoOtherTenant(t *testing.T) {
	t.Parallel()
	own := ownCluster(t)
	own.run(t, "install")
	own.serve(t, "--data-dir", own.dataDir)
	stuck := newTeam(t, own, nil)
	const share = 8
	asked := make(chan struct{}, share)
	silent := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
		select {
		case asked <- struct{}{}:
		default:
		}
		select {
		case <-request.Context().Done():
		case <-t.Context().Done():
		}
	}))
	t.Cleanup(silent.Close)
	for i := range 12 {
		stuck.create(fmt.Sprintf(`{apiVersion: source.toolkit.fluxcd.io/v1, kind: GitRepository, metadata: {name: silent%d, namespace: NS},
  spec: {interval: 1h, timeout: 60m, url: "%s/%[1]d"}}`, i, silent.URL))
	}
	for range share {
		<-asked
	}

	other := newTeam(t, own, files{"app/a.yaml": configMap("a", "1")})
	other.create(kustomization("app"))
	other.awaitReady("app")
}
