package e2e

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestRestart(t *testing.T) {
	t.Parallel()
	own := ownCluster(t)
	own.run(t, "install")
	own.serve(t, "--data-dir", own.dataDir)
	restart := func(t *testing.T, dataDir string) {
		t.Helper()
		if own.server != nil {
			must(t, own.server.Stop(syscall.SIGTERM))
		}
		own.dataDir = dataDir
		own.serve(t, "--data-dir", dataDir)
	}
	folders := t.TempDir()

	// killMidSync leaves "b" created, "c" not yet, and "old" not pruned.
	killMidSync := func(t *testing.T) *team {
		team := newTeam(t, own, files{"app/a.yaml": configMap("a", "1"), "app/old.yaml": configMap("old", "1")})
		team.create(kustomization("app"))
		team.awaitReady("app")
		write := own.proxy.hold("PATCH", team.configMapPath("c"))
		team.push(files{"app/b.yaml": configMap("b", "1"), "app/c.yaml": configMap("c", "1")}, "app/old.yaml")
		write.await(t)
		own.kill(t)
		team.wantConfigMaps("a=1", "b=1", "old=1")
		team.push(nil, "app/b.yaml")
		return team
	}

	t.Run("after SIGKILL in an apply, converges", func(t *testing.T) {
		team := killMidSync(t)
		restart(t, own.dataDir)
		team.wantInventory(team.awaitReady("app"), "NS_a__ConfigMap", "NS_c__ConfigMap")
		team.wantConfigMaps("a=1", "c=1")
	})

	t.Run("after SIGKILL and the loss of the log, prunes what the apply had created", func(t *testing.T) {
		team := killMidSync(t)
		restart(t, filepath.Join(folders, "after-kill"))
		team.awaitReady("app")
		team.wantConfigMaps("a=1", "c=1")
	})

	t.Run("after SIGKILL, a run that is no longer admitted writes nothing", func(t *testing.T) {
		team := killMidSync(t)
		app := team.kustomization("app")
		team.patchStatus(app, "status: {admittedRun: a-newer-run}")
		team.remove(team.source())
		restart(t, own.dataDir)
		team.awaitNotReady("app", "ArtifactFailed", "not found")
		team.wantConfigMaps("a=1", "b=1", "old=1")

		restart(t, filepath.Join(folders, "no-source"))
		team.remove(app) // with no source and no log
		team.wantConfigMaps()
	})

	t.Run("after SIGTERM in an apply, finishes that run", func(t *testing.T) {
		team := newTeam(t, own, files{"app/a.yaml": configMap("a", "1")})
		write := own.proxy.hold("PATCH", team.configMapPath("a"))
		team.create(kustomization("app"))
		write.await(t)
		app := team.kustomization("app")
		team.await(app, func() bool { return app.Status.AdmittedRun != "" })
		restart(t, own.dataDir)
		if finished := team.awaitReady("app").Status.LastFinishedRun; finished != app.Status.AdmittedRun {
			t.Errorf("run %s finished, want %s", finished, app.Status.AdmittedRun)
		}
	})

	t.Run("with nothing due, repeats no run", func(t *testing.T) {
		team := newTeam(t, own, files{"app/a.yaml": configMap("a", "1")})
		team.create(kustomization("app"))
		before := team.awaitReady("app")
		restart(t, own.dataDir)
		team.create(kustomization("later", "dependsOn: [{name: app}]"))
		team.awaitNotReady("later", "ArtifactFailed", "later")
		if after := team.awaitReady("app"); after.ResourceVersion != before.ResourceVersion {
			t.Errorf("the status was written again: %+v", after.Status)
		}
	})

	t.Run("with an empty data folder, touches no object", func(t *testing.T) {
		team := newTeam(t, own, files{"app/a.yaml": configMap("a", "1")})
		team.create(kustomization("app"))
		app, before, after := team.awaitReady("app"), team.configMap("a"), team.configMap("a")
		team.exists(before)
		firstRun := app.Status.LastFinishedRun
		restart(t, filepath.Join(folders, "empty"))
		team.await(app, func() bool { return app.Status.LastFinishedRun != firstRun })
		team.wantInventory(team.awaitReady("app"), "NS_a__ConfigMap")
		if !team.exists(after) || after.ResourceVersion != before.ResourceVersion {
			t.Errorf("the object changed: %+v", after)
		}
	})

	t.Run("from an old backup, never goes back to its revision", func(t *testing.T) {
		team := newTeam(t, own, files{"app/a.yaml": configMap("a", "1")})
		team.create(kustomization("app"))
		team.awaitReady("app")
		must(t, own.server.Stop(syscall.SIGTERM))
		backup := filepath.Join(folders, "backup")
		must(t, os.CopyFS(backup, os.DirFS(own.dataDir)))
		restart(t, own.dataDir)
		team.push(files{"app/b.yaml": configMap("b", "1")})
		team.awaitReady("app")

		// With Git out of reach, the backup's artifact is the only one at hand.
		credentials := &corev1.Secret{ObjectMeta: team.named("git")}
		team.patch(credentials, "stringData: {password: wrong}")
		restart(t, backup)
		team.awaitNotReady("app", "ArtifactFailed", "waiting for 'GitRepository/NS/repo'")
		team.wantConfigMaps("a=1", "b=1")
		team.patch(credentials, "stringData: {password: "+gitPassword+"}")
		team.request(team.source())
		team.wantInventory(team.awaitReady("app"), "NS_a__ConfigMap", "NS_b__ConfigMap")
	})

	t.Run("takes over the status that Flux left", func(t *testing.T) {
		must(t, own.server.Stop(syscall.SIGTERM))
		team := newTeam(t, own, files{"app/a.yaml": configMap("a", "1")})
		team.patch(team.source(), "metadata: {finalizers: [finalizers.fluxcd.io]}")
		team.patchStatus(team.source(), "status: {artifact: {revision: "+team.revision+", digest: 'sha256:00', path: a.tgz, url: a.tgz, lastUpdateTime: '2020-01-01T00:00:00Z'}}")
		team.create(kustomization("app"))
		team.patchStatus(team.kustomization("app"), "status: {inventory: {entries: [{id: NS_old__ConfigMap, v: v1}]}}")
		team.create(configMap("old", "1"))
		team.patch(team.configMap("old"), "metadata: {labels: {kustomize.toolkit.fluxcd.io/name: app, kustomize.toolkit.fluxcd.io/namespace: NS}}")
		restart(t, own.dataDir)
		team.awaitReady("app")
		team.wantConfigMaps("a=1")
		team.remove(team.source())
	})

	t.Run("rebuilds a wiped status from the log", func(t *testing.T) {
		team := newTeam(t, own, files{"app/a.yaml": configMap("a", "1")})
		team.create(kustomization("app"))
		app := team.awaitReady("app")
		lastRun := app.Status.LastFinishedRun
		must(t, own.server.Stop(syscall.SIGTERM)) // or it would rebuild the status itself
		team.patchStatus(app, "status: null")
		restart(t, own.dataDir)
		app = team.awaitReady("app")
		team.wantInventory(app, "NS_a__ConfigMap")
		if app.Status.LastFinishedRun != lastRun {
			t.Errorf("run %s made the status, want %s", app.Status.LastFinishedRun, lastRun)
		}
	})
}
