package e2e

import (
	"fmt"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestPackedRunsAnswerAsBefore(t *testing.T) {
	t.Parallel()
	const apps, commits = 12, 6
	own := ownCluster(t)
	own.run(t, "install")
	data := "--data-dir=" + own.dataDir
	own.serve(t, data)
	content := files{}
	for i := range apps {
		content[fmt.Sprintf("app%d/a.yaml", i)] = configMap(fmt.Sprint("a", i), "0")
	}
	team := newTeam(t, own, content)
	for i := range apps {
		team.create(kustomization(fmt.Sprint("app", i)))
	}
	var changed, unchanged []string
	for commit := range commits {
		team.push(files{"app0/a.yaml": configMap("a0", fmt.Sprint(commit+1))})
		for i := range apps {
			team.awaitReady(fmt.Sprint("app", i))
		}
		changed = append(changed, team.awaitReady("app0").Status.LastFinishedRun)
		unchanged = append(unchanged, team.awaitReady("app1").Status.LastFinishedRun)
	}
	ask := func() (answers []string) {
		for _, args := range [][]string{
			{"log", unchanged[2]}, {"log", "--changes"}, {"replay", unchanged[2]}, {"replay", changed[2]},
			{"blame", "--run", unchanged[2], "ConfigMap/a1"}, {"explain", "--run", changed[2], "ConfigMap/a0"},
		} {
			answers = append(answers, own.run(t, append(args, data)...))
		}
		return answers
	}
	before := ask()

	own.serveInstead(t, data, "--trim-interval=100ms")
	own.awaitLogged(t, "serving")
	runs := visitStore(t, own.dataDir)
	run, err := runs.Log.Run(t.Context(), unchanged[2])
	must(t, err)
	require.NotEmpty(t, run.First().Reuses)
	hasOwnMessage := func() bool {
		for record, err := range runs.Bus.UnpackedEvents(t.Context()) {
			if err != nil || record.Sequence == run.Last().Sequence {
				return true
			}
		}
		return false
	}
	require.Eventually(t, func() bool { return !hasOwnMessage() }, time.Minute, 100*time.Millisecond)
	runs.Bus.Close()
	require.Equal(t, before, ask())
	require.Contains(t, own.run(t, "log", data, "--revision", run.Last().Revision), unchanged[2])
	own.run(t, "verify", data, "--cluster")

	dir := t.TempDir()
	writeSigner(t, filepath.Join(dir, "signer"))
	bundle := filepath.Join(dir, "packed.sluice")
	own.run(t, "export", data, unchanged[2], "--to", bundle, "--signing-key", filepath.Join(dir, "signer.key"))
	require.Contains(t, own.run(t, "replay", unchanged[2], "--bundle", bundle), "same")

	own.run(t, "rollback", data, changed[1])
	app := team.kustomization("app0")
	team.await(app, func() bool {
		return app.Status.Rollback != nil && isTrue(app.Status.Conditions, "Ready") && app.Status.LastFinishedRun != changed[commits-1]
	})
	restored := team.configMap("a0")
	require.True(t, team.exists(restored))
	require.Equal(t, "2", restored.Data["value"])
}
