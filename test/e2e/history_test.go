package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/internal/history"
)

// ask runs a command on the log.
func (e *team) ask(args ...string) string {
	e.t.Helper()
	return strings.ReplaceAll(e.run(e.t, append(args, "--data-dir", e.dataDir)...), e.namespace, "NS")
}

func (e *team) changes(filters ...string) (lines []string) {
	e.t.Helper()
	var found struct{ Changes []history.Change }
	must(e.t, json.Unmarshal([]byte(e.ask(append([]string{"log", "-o", "json"}, filters...)...)), &found))
	for _, change := range found.Changes {
		line := fmt.Sprint(change.Action, " ", change.Object, " ", change.Applied)
		for _, field := range change.Fields {
			line += fmt.Sprintf(" %v→%v %s %s", field.From, field.To, field.By.At, field.By.Stage)
		}
		lines = append(lines, line)
	}
	return lines
}

func TestHistory(t *testing.T) {
	child := func(value string) string {
		return kustomization("app", "patches:", `- {target: {name: a}, patch: "- {op: replace, path: /data/value, value: `+value+`}"}`)
	}
	first := files{"top/app.yaml": child("one"), "app/a.yaml": configMap("a", "base"), "app/b.yaml": configMap("b", "1")}
	team := newTeam(t, shared, first)
	team.create(kustomization("top"))
	before := team.awaitReady("top").Status.LastFinishedRun
	team.awaitReady("app")

	team.push(files{"top/app.yaml": child("two")}, "app/b.yaml")
	second, after := strings.TrimPrefix(team.revision, "main@sha1:")[:7], team.awaitReady("top").Status.LastFinishedRun
	team.awaitReady("app")
	team.push(files{"app/c.yaml": configMap("Not_A_Name", "1")})
	refused := team.awaitNotReady("app", "ReconciliationFailed", "Not_A_Name").Status.LastFinishedRun
	app := team.namespace + "/app"

	t.Run("a field's changes name their patch and stage", func(t *testing.T) {
		require.Equal(t, []string{"create ConfigMap/NS/a true <nil>→one top/app.yaml:10 patch", "update ConfigMap/NS/a true one→two top/app.yaml:10 patch"},
			team.changes("--object", "ConfigMap/"+team.namespace+"/a", "--field", "data.value", "--applied"))
		require.Regexp(t, `^\d+-\w{8}  [-\d]{10} [:\d]{8}  Kustomization/NS/app  main@sha1:`+second+`.
  update ConfigMap/NS/a  applied
    data.value: "one" → "two"  set by spec.patches\[0\] \(top/app.yaml:10\), in patch
      commit `+second+`. by gitserver: Change
$`, team.ask("log", "-k", app, "--patch", "top/app.yaml:10", "--revision", second, "--applied"))
	})
	t.Run("what was applied is told from what was only rendered", func(t *testing.T) {
		require.Equal(t, []string{"create ConfigMap/NS/b true", "delete ConfigMap/NS/b true"}, team.changes("-k", app, "--cluster", "local", "--since", "1h", "--object", "ConfigMap/b", "--applied"))
		require.Equal(t, []string{"create ConfigMap/NS/Not_A_Name false"}, team.changes("-k", app, "--revision", team.revision, "--changes"))
		require.Empty(t, team.changes("-k", app, "--until", "1h", "--changes"))
	})
	t.Run("a run is read with its children as they were", func(t *testing.T) {
		require.Regexp(t, `(?s)^NS/top .*NS/app .*ConfigMap/NS/b\n.*patch top/app.yaml:10 applied`, team.ask("tree", "--run", before))
		require.Regexp(t, `top/app.yaml:10 +patch +value: one`, team.ask("blame", "--run", before, "ConfigMap/a"))
		require.Contains(t, team.ask("explain", "--run", after, "top/app.yaml:10"), "+  value: two")
		checked := team.ask("check", "--run", refused, "--ignore", "field-invalid")
		require.Regexp(t, `(?s)0 warnings.*NS/app rendered, and then failed.*Not_A_Name`, checked)
	})
	t.Run("diff compares a run with", func(t *testing.T) {
		between := team.ask("diff", "--run", before, "--run", after)
		require.Regexp(t, `(?s)update Kustomization/NS/app.*update ConfigMap/NS/a.*-  value: one\n +\+  value: two.*delete ConfigMap/NS/b`, between)
		require.Equal(t, between, team.ask("diff", "--run", after), "the one before it")
		require.Regexp(t, `(?s)-  value: two\n +\+  value: one.*create ConfigMap/NS/b`, team.ask("diff", "--run", before, "--cluster"), "the cluster")

		root := t.TempDir()
		first["cluster/top.yaml"], first["app/b.yaml"] = kustomization("top"), configMap("b", "2")
		for name, text := range first {
			must(t, os.MkdirAll(filepath.Dir(filepath.Join(root, name)), 0o700))
			must(t, os.WriteFile(filepath.Join(root, name), []byte(team.expand(text)), 0o600))
		}
		require.Regexp(t, `(?s)^update ConfigMap/NS/b.*1 object differs`, team.ask("diff", "--run", before, "--root", root, "cluster"), "a checkout")
	})
}

func TestHistoryOfALivePatch(t *testing.T) {
	team := newTeam(t, shared, files{"app/a.yaml": configMap("a", "1")})
	team.create(configMap("theirs", "own"))
	team.create(kustomization("app", `postBuild: {substitute: {to: one}}`, "patches:",
		`- {live: true, target: {kind: ConfigMap, namespace: NS, name: theirs}, patch: "- {op: replace, path: /data/value, value: '${to}'}"}`))
	team.awaitReady("app")
	team.reconcile("app")
	for _, edit := range []string{"spec: {postBuild: {substitute: {to: two}}}", "spec: {patches: null}"} {
		team.patch(team.kustomization("app"), edit)
		team.awaitReady("app")
	}
	require.Equal(t, []string{
		"patch ConfigMap/NS/theirs true own→one spec.patches[0] live-plan", "patch ConfigMap/NS/theirs true one→two spec.patches[0] live-plan",
		"release ConfigMap/NS/theirs true two→own spec.patches[0] live-plan",
	}, team.changes("--object", "ConfigMap/"+team.namespace+"/theirs"))
}

func TestFollowingOutlastsServe(t *testing.T) {
	t.Parallel()
	own := ownCluster(t)
	own.run(t, "install")
	own.serve(t, "--data-dir", own.dataDir)
	team := newTeam(t, own, files{"app/a.yaml": configMap("a", "1")})
	team.create(kustomization("app"))
	team.awaitReady("app")
	own.kill(t)

	nextChange := own.follow(t, "log", "--follow", "--data-dir", own.dataDir, "--object", "ConfigMap/a", "-o", "json")
	nextChange(`"action":"create"`)
	team.commit(files{"app/a.yaml": configMap("a", "2")})
	nextRun := own.follow(t, "log", "--follow", "--data-dir", own.dataDir, "-k", "app", "--revision", team.revision)
	nextRun("^ID ")

	own.serve(t, "--data-dir", own.dataDir)
	team.request(team.source())
	nextChange(`"from":"1","to":"2"`)
	nextRun(regexp.QuoteMeta(team.revision[:18]) + " +SourceChanged +succeeded")

	must(t, own.server.Stop(syscall.SIGTERM))
	own.serve(t, "--data-dir", own.dataDir)
	team.push(files{"app/a.yaml": configMap("a", "3")})
	nextChange(`"from":"2","to":"3"`)
}
