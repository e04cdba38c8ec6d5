package e2e

import (
	"crypto/rand"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/store"
)

// compared returns those of the ConfigMaps that have had a dry run since the last call.
func (e *team) compared(names ...string) []string {
	return slices.DeleteFunc(names, func(name string) bool {
		_, had := e.proxy.dryRuns.LoadAndDelete(e.configMapPath(name))
		return !had
	})
}

// pushAndRun returns the run with which app became ready at the new commit.
func (e *team) pushAndRun(content files, deleted ...string) store.Run {
	e.t.Helper()
	e.push(content, deleted...)
	id := e.awaitReady("app").Status.LastFinishedRun
	run, err := visitStore(e.t, e.dataDir).Log.Run(e.t.Context(), id)
	must(e.t, err)
	return run
}

func unread() files { return files{"README.md": rand.Text()} }

// pushUntilUpheld pushes what app does not read, until the watch has caught up with its objects and vouches for them.
func (e *team) pushUntilUpheld() store.Run {
	e.t.Helper()
	for waiting := patience(e.t); waiting.Err() == nil; {
		e.compared("a", "b", "c")
		if run := e.pushAndRun(unread()); len(run) == 2 {
			return run
		}
	}
	e.t.Fatal("every run has gone through apply")
	return nil
}

func teamOfLetters(t *testing.T, c *cluster) *team {
	t.Helper()
	team := newTeam(t, c, files{"app/a.yaml": configMap("a", "1"), "app/b.yaml": configMap("b", "1")})
	team.create(kustomization("app"))
	team.awaitReady("app")
	return team
}

func TestACommitCostsWhatItChanges(t *testing.T) {
	team := teamOfLetters(t, shared)

	t.Log("a commit that the render did not read is neither built nor sent, and still has its record")
	upheld := team.pushUntilUpheld()
	id := upheld.First().Run
	require.NotEmpty(t, upheld.First().Reuses)
	require.Equal(t, team.revision, upheld.Last().Revision)
	require.Empty(t, team.compared("a", "b"))
	team.wantInventory(team.awaitReady("app"), "NS_a__ConfigMap", "NS_b__ConfigMap")
	require.Contains(t, team.ask("replay", id), "same: run "+id)
	require.Contains(t, team.ask("blame", "--run", id, "ConfigMap/a"), "app/a.yaml")

	t.Log("a changed file is built, and only its object is sent")
	require.Empty(t, team.pushAndRun(files{"app/a.yaml": configMap("a", "2")}).First().Reuses)
	require.Equal(t, []string{"a"}, team.compared("a", "b"))

	t.Log("a folder's listing counts as read")
	team.pushUntilUpheld()
	team.pushAndRun(files{"app/c.yaml": configMap("c", "1")})
	team.wantConfigMaps("a=2", "b=1", "c=1")
	team.pushUntilUpheld()
	team.pushAndRun(nil, "app/c.yaml")
	team.wantConfigMaps("a=2", "b=1")

	t.Log("drift is repaired after a run that sent nothing")
	team.pushUntilUpheld()
	b := team.configMap("b")
	team.patch(b, "data: {value: edited}")
	team.await(b, func() bool { return b.Data["value"] == "1" })

	t.Log("a request compares everything")
	team.pushUntilUpheld()
	team.reconcile("app")
	require.Equal(t, []string{"a", "b"}, team.compared("a", "b"))
}

func TestCommitsDoNotPutOffTheFullPass(t *testing.T) {
	team := teamOfLetters(t, shared)
	app := team.kustomization("app")
	team.patch(app, "spec: {interval: 8s}")
	team.await(app, func() bool { return app.Status.ObservedGeneration == app.Generation })
	team.pushUntilUpheld()
	for waiting := patience(t); len(team.compared("b")) == 0; team.pushAndRun(unread()) {
		require.NoError(t, waiting.Err())
	}
}

func TestARestartTrustsNoWatchBeforeIt(t *testing.T) {
	t.Parallel()
	own := ownCluster(t)
	own.run(t, "install")
	own.serve(t, "--data-dir", own.dataDir)
	team := teamOfLetters(t, own)
	team.pushUntilUpheld()
	own.kill(t)
	own.serve(t, "--data-dir", own.dataDir)
	require.Empty(t, team.pushAndRun(unread()).First().Reuses)
	require.Equal(t, []string{"a", "b"}, team.compared("a", "b"))
	own.run(t, "verify", "--data-dir", own.dataDir, "--cluster")
}

func TestARunAtTheIntervalReusesTheRenderAndComparesEveryObject(t *testing.T) {
	team := teamOfLetters(t, shared)
	app := team.kustomization("app")
	team.patch(app, "spec: {interval: 1s}")
	log := visitStore(t, team.dataDir).Log
	awaitIntervalRun := func() (run store.Run) {
		before := app.Status.LastFinishedRun
		team.await(app, func() bool {
			if app.Status.LastFinishedRun == before {
				return false
			}
			var err error
			run, err = log.Run(t.Context(), app.Status.LastFinishedRun)
			must(t, err)
			return run.First().Reason == store.IntervalReason
		})
		return run
	}
	awaitIntervalRun()
	team.compared("a", "b")
	awaitIntervalRun() // it may have compared the objects already
	run := awaitIntervalRun()
	require.NotEmpty(t, run.First().Reuses)
	require.Equal(t, []string{"gate", "apply"}, run.First().Route)
	require.Equal(t, []string{"a", "b"}, team.compared("a", "b"))

	team.push(files{"app/a.yaml": configMap("a", "2")})
	team.awaitReady("app")
	awaitIntervalRun()
	run = awaitIntervalRun()
	team.patch(app, "spec: {suspend: true}")
	team.wantConfigMaps("a=2", "b=1")
	require.Equal(t, team.revision, run.Last().Revision)
	require.Contains(t, team.ask("replay", run.First().Run), "same: run")
}

func TestAnEmptyRenderKeepsItsInterval(t *testing.T) {
	team := newTeam(t, shared, files{"app/kustomization.yaml": "resources: []\n"})
	team.create(kustomization("app"))
	app := team.awaitReady("app")
	starts := make(chan store.Entry, 1000)
	stop, err := visitStore(t, team.dataDir).Log.Follow(t.Context(), team.logKey("Kustomization", "app"), func(entry store.Entry, _ error) {
		if entry.Reason == store.IntervalReason {
			starts <- entry
		}
	})
	must(t, err)
	defer stop()
	team.patch(app, "spec: {interval: 1s}")
	defer team.patch(app, "spec: {suspend: true}")
	var last store.Entry
	for range 4 {
		select {
		case start := <-starts:
			require.GreaterOrEqual(t, start.Time.Sub(last.Time), time.Second)
			last = start
		case <-patience(t).Done():
			t.Fatal("the runs have stopped")
		}
	}
}

func TestARunAtTheIntervalMendsADamagedRender(t *testing.T) {
	t.Parallel()
	own := ownCluster(t)
	own.run(t, "install")
	own.serve(t, "--data-dir", own.dataDir)
	team := teamOfLetters(t, own)
	app := team.kustomization("app")
	team.patch(app, "spec: {interval: 1s}")
	visited := visitStore(t, team.dataDir)
	var run store.Run
	awaitRun := func(isWanted func() bool) {
		team.await(app, func() bool {
			var err error
			run, err = visited.Log.Run(t.Context(), app.Status.LastFinishedRun)
			must(t, err)
			return run.First().Reason == store.IntervalReason && isWanted()
		})
	}
	awaitRun(func() bool { return run.First().Reuses != "" })

	trace := run.Last().Payloads[string(stages.TraceSlot(stages.Build))]
	must(t, visited.Bus.PutPayload(t.Context(), strings.Replace(trace, ":", ".", 1), []byte("damaged")))
	_, err := visited.Content.Get(t.Context(), trace)
	require.ErrorIs(t, err, store.ErrCorrupt)
	awaitRun(func() bool {
		_, err := visited.Content.Get(t.Context(), trace)
		return err == nil
	})
	awaitRun(func() bool { return run.First().Reuses != "" })
}
