package e2e

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/engine"
	"github.com/sluice-gitops/sluice/store"
)

// visitStore opens a data folder as the commands do. Close its bus before its host stops.
func visitStore(t *testing.T, dir string) *engine.Engine {
	t.Helper()
	visited, err := bus.Visit(t.Context(), dir)
	must(t, err)
	t.Cleanup(visited.Close)
	key, err := store.FolderKey(dir)
	must(t, err)
	runs, err := engine.New(t.Context(), visited, key, zap.NewNop())
	must(t, err)
	return runs
}

func (e *team) logKey(kind, name string) bus.Key {
	return bus.Key{Cluster: store.LocalCluster, Kind: kind, Namespace: e.namespace, Name: name}
}

// serveInstead stops the server, if one runs, and starts another.
func (c *cluster) serveInstead(t *testing.T, args ...string) {
	t.Helper()
	c.stopServing(t)
	c.serve(t, args...)
}

func (c *cluster) stopServing(t *testing.T) {
	t.Helper()
	if c.server != nil {
		must(t, c.server.Stop(syscall.SIGTERM))
		c.server = nil
	}
}

func (c *cluster) awaitLogged(t *testing.T, text string) string {
	t.Helper()
	running := c.server
	defer context.AfterFunc(patience(t), func() { _ = running.Stop(syscall.SIGKILL) })()
	line, err := running.AwaitLine(text)
	must(t, err)
	return line
}

// teamOfTwo has applied "a" from the folder app. The folder next would replace it with "b".
func teamOfTwo(t *testing.T, c *cluster) *team {
	t.Helper()
	team := newTeam(t, c, files{"app/a.yaml": configMap("a", "1"), "app/keep.yaml": configMap("keep", "1"), "next/b.yaml": configMap("b", "1"), "next/keep.yaml": configMap("keep", "1")})
	team.create(kustomization("app"))
	team.awaitReady("app")
	return team
}

// startJetStream returns the URL of an outside server, and a client for its operator.
func startJetStream(t *testing.T) (string, jetstream.JetStream) {
	t.Helper()
	outside, err := server.NewServer(&server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, JetStream: true, StoreDir: t.TempDir(), NoSigs: true})
	must(t, err)
	outside.Start()
	t.Cleanup(outside.Shutdown)
	require.True(t, outside.ReadyForConnections(time.Minute))
	connection, err := nats.Connect(outside.ClientURL())
	must(t, err)
	t.Cleanup(connection.Close)
	operator, err := jetstream.New(connection)
	must(t, err)
	return outside.ClientURL(), operator
}

func newKeyFile(t *testing.T) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "key")
	must(t, os.WriteFile(path, []byte(rand.Text()+rand.Text()), 0o600))
	return path
}

func TestRetentionUnderServe(t *testing.T) {
	t.Parallel()
	own := ownCluster(t)
	own.run(t, "install")
	own.serve(t, "--data-dir", own.dataDir)
	team := newTeam(t, own, files{"app/a.yaml": configMap("a", "1")})
	team.create(kustomization("app"))
	first := team.awaitReady("app").Status.LastFinishedRun
	team.push(files{"app/a.yaml": configMap("a", "2")})
	applied := team.awaitReady("app").Status.LastFinishedRun
	var failed []string
	for i := range 3 {
		team.push(files{"app/bad.yaml": fmt.Sprint("not: [yaml", i)})
		app := team.kustomization("app")
		team.await(app, func() bool {
			return app.Status.LastAttemptedRevision == team.revision && !isTrue(app.Status.Conditions, "Ready")
		})
		failed = append(failed, app.Status.LastFinishedRun)
	}
	require.Regexp(t, `(?s)Kustomization/\S+/app: \d old.*would drop \d+ runs and [1-9]\d* payloads`, own.run(t, "store", "trim", "--data-dir", own.dataDir, "--keep-days=0", "--keep-runs=1", "--dry-run"))
	own.run(t, "log", "--data-dir", own.dataDir, first)

	own.serveInstead(t, "--data-dir", own.dataDir, "--keep-runs=1", "--trim-interval=100ms")
	own.awaitLogged(t, "dropped payloads")
	own.wantExit(t, 1, "no such run", "log", "--data-dir", own.dataDir, failed[0])
	runs := visitStore(t, own.dataDir)
	kept, err := runs.Log.Runs(t.Context(), team.logKey("Kustomization", "app"), 10)
	must(t, err)
	require.Len(t, kept, 3)
	require.Equal(t, first, kept[0].First().Run, "a rollback needs it")
	require.Equal(t, applied, kept[1].First().Run)
	for _, run := range kept {
		must(t, engine.Reach(t.Context(), runs.Payloads(run.Last()), func(digest string) bool {
			_, err := runs.Content.Get(t.Context(), digest)
			must(t, err)
			return true
		}))
	}
	own.run(t, "verify", "--data-dir", own.dataDir)
	team.push(files{"app/a.yaml": configMap("a", "1"), "old.txt": "not: [yaml0"}, "app/bad.yaml") // content that was just collected
	team.awaitReady("app")
	team.wantConfigMaps("a=1")
}

func TestStoreUpkeep(t *testing.T) {
	t.Parallel()
	own := ownCluster(t)
	own.run(t, "install")
	// Each subtest has a store of its own, and leaves nothing for the next to reconcile.
	begin := func(t *testing.T, args ...string) *team {
		own.serveInstead(t, args...)
		team := teamOfTwo(t, own)
		t.Cleanup(func() {
			own.stopServing(t)
			must(t, own.Client.Patch(context.WithoutCancel(t.Context()), team.kustomization("app"), team.mergePatch("spec: {suspend: true}")))
		})
		return team
	}
	moveOn := func(team *team) {
		team.patch(team.kustomization("app"), "spec: {path: ./next}")
		team.awaitReady("app")
		team.wantConfigMaps("b=1", "keep=1")
	}

	t.Run("a backup restores to outside NATS, and its old work changes nothing", func(t *testing.T) {
		url, _ := startJetStream(t)
		dir, file := t.TempDir(), filepath.Join(t.TempDir(), "backup")
		team := begin(t, "--data-dir", dir)
		first := team.awaitReady("app").Status.LastFinishedRun
		write := own.proxy.hold("PATCH", team.configMapPath("stale"))
		team.push(files{"app/stale.yaml": configMap("stale", "1")})
		write.await(t)
		require.Contains(t, own.run(t, "store", "backup", file, "--data-dir", dir), "backed up")
		own.wantExit(t, 1, "exists already", "store", "backup", file, "--data-dir", dir)
		own.serveInstead(t, "--data-dir", dir)
		team.awaitReady("app")
		moveOn(team)
		before := team.awaitReady("app")
		own.stopServing(t)

		own.wantExit(t, 1, "not empty", "store", "restore", file, "--data-dir", dir)
		own.wantExit(t, 1, "not a backup", "store", "restore", filepath.Join(dir, "key"), "--nats", url)
		own.run(t, "store", "restore", file, "--nats", url)
		require.Equal(t, own.run(t, "log", first, "--data-dir", dir, "-o", "json"), own.run(t, "log", first, "--nats", url, "--key-file", filepath.Join(dir, "key"), "-o", "json"))
		kept := team.configMap("b")
		team.exists(kept)
		own.serve(t, "--nats", url, "--key-file", filepath.Join(dir, "key"))
		own.awaitLogged(t, "apply superseded")
		app := team.kustomization("app")
		team.await(app, func() bool { return app.Status.LastFinishedRun != before.Status.LastFinishedRun })
		team.awaitReady("app")
		team.wantConfigMaps("b=1", "keep=1")
		after := team.configMap("b")
		team.exists(after)
		require.Equal(t, kept.ResourceVersion, after.ResourceVersion)
	})

	t.Run("a folder's own key is replaced", func(t *testing.T) {
		dir := t.TempDir()
		team := begin(t, "--data-dir", dir)
		own.wantExit(t, 1, "stop it", "store", "rotate-key", "--data-dir", dir)
		own.wantExit(t, 1, "restart it with both keys first", "store", "rotate-key", "--data-dir", dir, "--key-file", newKeyFile(t), "--read-key-file", filepath.Join(dir, "key"))
		own.stopServing(t)
		own.run(t, "store", "rotate-key", "--data-dir", dir)
		retired, err := filepath.Glob(filepath.Join(dir, "key.retired-*"))
		must(t, err)
		own.wantExit(t, 1, "wrong sealing key", "serve", "--data-dir", dir, "--key-file", retired[0])
		own.serve(t, "--data-dir", dir)
		moveOn(team)
	})

	t.Run("a key in a Secret is rotated while serve runs", func(t *testing.T) {
		dir, oldKey, newKey := t.TempDir(), []byte(rand.Text()+rand.Text()), []byte(rand.Text()+rand.Text())
		flags := []string{"--data-dir", dir, "--key-secret", "default/sealing"}
		own.wantExit(t, 1, "from the Secret default/sealing", append([]string{"serve"}, flags...)...)
		secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "sealing"}, Data: map[string][]byte{"key": oldKey, "next": newKey}}
		must(t, own.Client.Create(t.Context(), secret))
		team := begin(t, flags...)
		secret.Data = map[string][]byte{"key": newKey, "old": oldKey}
		must(t, own.Client.Update(t.Context(), secret))
		rotate := append([]string{"store", "rotate-key"}, flags...)
		require.Regexp(t, `^moved [1-9]\d+ envelopes`, own.run(t, rotate...))
		team.reconcile("app") // it reads with the new key, and still seals with the old
		team.awaitReady("app")
		own.serveInstead(t, flags...)
		own.run(t, rotate...)
		require.Contains(t, own.run(t, rotate...), "moved 0 envelopes")
		delete(secret.Data, "old")
		must(t, own.Client.Update(t.Context(), secret))
		own.serveInstead(t, flags...)
		moveOn(team)
		require.NoFileExists(t, filepath.Join(dir, "key"))
	})

	t.Run("a rotation on NATS waits until every serve has the new key", func(t *testing.T) {
		url, _ := startJetStream(t)
		oldKey := newKeyFile(t)
		both := []string{"--nats", url, "--key-file", newKeyFile(t), "--read-key-file", oldKey}
		rotate := append([]string{"store", "rotate-key"}, both...)
		team := begin(t, "--nats", url, "--key-file", oldKey)
		worker, err := own.sluice.Serve(t.Context(), "--nats", url, "--key-file", oldKey, "--stages", "build")
		must(t, err)
		_, err = worker.AwaitLine("serving")
		must(t, err)
		own.wantExit(t, 1, "serve is running without the key", rotate...)
		own.serveInstead(t, both...)
		own.wantExit(t, 1, "serve is running without the key", rotate...)
		must(t, worker.Stop(syscall.SIGTERM))
		own.run(t, rotate...)
		moveOn(team)
		own.stopServing(t)
	})

	t.Run("a key that serve lacks shows in the status, until it has it", func(t *testing.T) {
		url, _ := startJetStream(t)
		oldKey, newKey := newKeyFile(t), newKeyFile(t)
		team := begin(t, "--nats", url, "--key-file", oldKey)
		rotateBehindServe(t, url, newKey, oldKey)
		source := team.source()
		showsWrongKey := func() bool {
			return strings.Contains(condition(source.Status.Conditions, "Ready").Message, "wrong sealing key")
		}
		for waiting := patience(t); !showsWrongKey(); { // for a few seconds, a run finds its payloads in memory
			require.NoError(t, waiting.Err())
			asked := team.request(source)
			team.await(source, func() bool { return showsWrongKey() || source.Status.LastHandledReconcileAt == asked })
		}
		own.serveInstead(t, "--nats", url, "--key-file", newKey, "--read-key-file", oldKey)
		team.await(source, func() bool { return isTrue(source.Status.Conditions, "Ready") })
		team.awaitReady("app")
		moveOn(team)
	})

	t.Run("an empty store deletes nothing, and still prunes what it never saw", func(t *testing.T) {
		team := begin(t, "--data-dir", t.TempDir())
		credentials := &corev1.Secret{ObjectMeta: team.named("git")}
		team.patch(credentials, "stringData: {password: wrong}")
		own.serveInstead(t, "--data-dir", t.TempDir())
		team.awaitNotReady("app", "ArtifactFailed", "waiting for 'GitRepository/NS/repo'")
		team.wantConfigMaps("a=1", "keep=1")
		team.patch(credentials, "stringData: {password: "+gitPassword+"}")
		team.request(team.source())
		team.awaitReady("app")
		team.wantConfigMaps("a=1", "keep=1")
		moveOn(team)
	})

	t.Run("a corrupt payload fails the run, and the next fetch heals it", func(t *testing.T) {
		dir := t.TempDir()
		team := begin(t, "--data-dir", dir)
		runs := visitStore(t, dir)
		digest, err := runs.Content.Put(t.Context(), []byte(team.expand(configMap("b", "1"))))
		must(t, err)
		entry, err := runs.Bus.Payloads.Get(t.Context(), strings.Replace(digest, ":", ".", 1))
		must(t, err)
		entry.Value()[len(entry.Value())-1] ^= 1
		_, err = runs.Bus.Payloads.Put(t.Context(), entry.Key(), entry.Value())
		must(t, err)

		team.serveInstead(t, "--data-dir", dir) // the first still has the good copy in memory
		team.patch(team.kustomization("app"), "spec: {path: ./next}")
		app := team.kustomization("app")
		team.await(app, func() bool { return condition(app.Status.Conditions, "Ready").Status == metav1.ConditionFalse })
		require.Contains(t, condition(app.Status.Conditions, "Ready").Message, "payload "+digest+": the payload is damaged")
		team.wantConfigMaps("a=1", "keep=1")

		source := team.source()
		token := team.request(source)
		team.await(source, func() bool { return source.Status.LastHandledReconcileAt == token })
		team.reconcile("app")
		team.awaitReady("app")
		team.wantConfigMaps("b=1", "keep=1")
	})

	for _, name := range []string{"SLUICE_EVENTS", "KV_sluice-payloads"} {
		t.Run("at the limit of "+name+", nothing is pruned until there is room", func(t *testing.T) {
			url, operator := startJetStream(t)
			team := begin(t, "--nats", url, "--key-file", newKeyFile(t))
			stream, err := operator.Stream(t.Context(), name)
			must(t, err)
			limit := func(bytes int64) {
				config := stream.CachedInfo().Config
				config.MaxBytes = bytes
				_, err := operator.UpdateStream(t.Context(), config)
				must(t, err)
			}
			limit(int64(stream.CachedInfo().State.Bytes) + 2000) // room for a run to start
			team.patch(team.kustomization("app"), "spec: {path: ./next, retryInterval: 1s}")
			own.awaitLogged(t, "the store is full")
			team.wantConfigMaps("a=1", "keep=1")
			limit(-1)
			team.awaitReady("app")
			team.wantConfigMaps("b=1", "keep=1")
		})
	}
}

// rotateBehindServe rotates the key without the command's check for running processes.
func rotateBehindServe(t *testing.T, url, newKeyFile, oldKeyFile string) {
	t.Helper()
	events, err := bus.Connect(t.Context(), url)
	must(t, err)
	defer events.Close()
	newKey, err := store.ReadKey(newKeyFile)
	must(t, err)
	oldKey, err := store.ReadKey(oldKeyFile)
	must(t, err)
	payloads, err := store.OpenPayloads(t.Context(), events, newKey.AlsoReading(oldKey))
	must(t, err)
	_, err = payloads.Rewrap(t.Context())
	must(t, err)
}
