package e2e

import (
	"bytes"
	"context"
	"crypto/rand"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/sluice-gitops/sluice/test/kit/program"
)

// scrapeTarget is the --listen address of one process.
type scrapeTarget struct {
	team *team
	base string
}

func (e *team) scrapeTarget(server *program.Server) scrapeTarget {
	e.t.Helper()
	return scrapeTarget{e, listenerOf(e.t, server, "health probe")}
}

// until scrapes again and again, as Prometheus does.
func (s scrapeTarget) until(what string, done func(page string) bool) (page string) {
	t := s.team.t
	t.Helper()
	err := wait.PollUntilContextCancel(patience(t), 50*time.Millisecond, true, func(context.Context) (bool, error) {
		status, body := send(t, http.MethodGet, s.base+"/metrics", "", nil)
		page = strings.ReplaceAll(string(body), s.team.namespace, "NS")
		return status == http.StatusOK && done(page), nil
	})
	if err != nil {
		ours := slices.DeleteFunc(strings.Split(page, "\n"), func(line string) bool {
			return !strings.HasPrefix(line, "gotk_") && !strings.HasPrefix(line, "sluice_") || strings.Contains(line, "_bucket{")
		})
		t.Fatalf("/metrics never showed %s:\n%s", what, strings.Join(ours, "\n"))
	}
	return page
}

func (s scrapeTarget) shows(lines ...string) string {
	s.team.t.Helper()
	return s.until(strings.Join(lines, "\n"), func(page string) bool {
		return !slices.ContainsFunc(lines, func(line string) bool { return !strings.Contains(page, "\n"+line+"\n") })
	})
}

// outsideStore returns the flags of a new log that processes can share.
func outsideStore(t *testing.T) []string {
	t.Helper()
	keyFile := filepath.Join(t.TempDir(), "key")
	must(t, os.WriteFile(keyFile, []byte(rand.Text()+rand.Text()), 0o600))
	return []string{"--nats", outsideNATS(t), "--key-file", keyFile}
}

// serveBeside starts one more process, which ends with the test.
func (c *cluster) serveBeside(t *testing.T, env []string, args ...string) *program.Server {
	t.Helper()
	sluice := c.sluice
	sluice.Env = append([]string{"RUNTIME_NAMESPACE=default"}, env...)
	server, err := sluice.Serve(context.WithoutCancel(t.Context()), args...)
	must(t, err)
	t.Cleanup(func() { _ = server.Stop(syscall.SIGKILL) }) // the test may have stopped it
	return server
}

const renderingStages = "build,patch,namespace,postbuild"

func TestMetrics(t *testing.T) {
	t.Parallel()
	own := ownCluster(t)
	own.run(t, "install")
	flags := append(outsideStore(t), "--listen", "127.0.0.1:0", "--watch-label-selector", "!elsewhere", "--stages")
	team := newTeam(t, own, files{"app/a.yaml": configMap("a", "1"), "bad/a.yaml": "not: [yaml"})
	own.server = own.serveBeside(t, nil, append(flags, "watch,fetch,apply,health")...)
	t.Cleanup(func() { own.server = nil })
	watcher := team.scrapeTarget(own.server)

	t.Log("a stage that has never had a worker has a depth")
	team.create(kustomization("app"))
	team.create(kustomization("bad", "retryInterval: 1h"))
	watcher.shows(`sluice_queue_depth{stage="build"} 2`, `sluice_queue_depth{stage="apply"} 0`, `sluice_queue_in_flight{stage="build"} 0`,
		`gotk_reconcile_condition{kind="Kustomization",name="app",namespace="NS",status="Unknown",type="Ready"} 1`)

	t.Log("each process counts the stages that it ran")
	renderer := own.serveBeside(t, nil, append(flags, renderingStages)...)
	team.awaitReady("app")
	page := team.scrapeTarget(renderer).shows(
		`sluice_stage_outcomes_total{outcome="succeeded",stage="build"} 1`, `sluice_stage_outcomes_total{outcome="failed",stage="build"} 1`,
		`sluice_stage_outcomes_total{outcome="failed",stage="patch"} 0`,
		`sluice_stage_wait_seconds_count{stage="build"} 2`, `sluice_stage_duration_seconds_count{stage="postbuild"} 1`)
	require.NotContains(t, page, `stage="apply"`)
	require.NotContains(t, page, "gotk_")

	t.Log("the watcher has every object, wherever its run ended")
	page = watcher.shows(`sluice_queue_depth{stage="build"} 0`, `sluice_stage_wait_seconds_count{stage="gate"} 1`,
		`sluice_runs_started_total{kind="Kustomization",reason="New"} 2`,
		`gotk_reconcile_duration_seconds_count{kind="Kustomization",name="app",namespace="NS"} 1`,
		`gotk_reconcile_duration_seconds_count{kind="Kustomization",name="bad",namespace="NS"} 1`,
		`gotk_reconcile_condition{kind="GitRepository",name="repo",namespace="NS",status="True",type="Ready"} 1`,
		`gotk_reconcile_condition{kind="Kustomization",name="bad",namespace="NS",status="False",type="Ready"} 1`,
		`gotk_reconcile_condition{kind="Kustomization",name="bad",namespace="NS",status="True",type="Ready"} 0`,
		`gotk_resource_info{bucket_name="",customresource_group="kustomize.toolkit.fluxcd.io",customresource_kind="Kustomization",customresource_version="v1",`+
			`endpoint="",exported_namespace="NS",name="app",ready="True",revision="`+team.revision+`",source_name="repo",suspended="false",url=""} 1`)
	require.Contains(t, page, `controller_runtime_reconcile_total{controller="kustomization"`)
	require.NotContains(t, page, `sluice_stage_duration_seconds_count{stage="gate"}`)
	problems, err := promlint.New(bytes.NewBufferString(page)).Lint()
	must(t, err)
	require.Empty(t, slices.DeleteFunc(problems, func(problem promlint.Problem) bool { return !strings.HasPrefix(problem.Metric, "sluice_") }))

	t.Log("no label holds a password")
	team.create(`{apiVersion: source.toolkit.fluxcd.io/v1, kind: GitRepository, metadata: {name: login, namespace: NS},
  spec: {suspend: true, interval: 1h, url: "https://me:hunter2@127.0.0.1:1/repo?token=hunter2"}}`)
	page = watcher.shows(`gotk_suspend_status{kind="GitRepository",name="login",namespace="NS"} 1`)
	require.Contains(t, page, `url="https://127.0.0.1:1/repo"`)
	require.NotContains(t, page, "hunter2")

	t.Log("an object takes its series along, when it is deleted or passes to another shard")
	team.remove(team.kustomization("app"))
	team.patch(team.kustomization("bad"), "metadata: {labels: {elsewhere: 'true'}}")
	watcher.until("no Kustomization", func(page string) bool {
		return !strings.Contains(page, `name="app"`) && !strings.Contains(page, `name="bad"`) && strings.Contains(page, `name="repo"`)
	})
}
