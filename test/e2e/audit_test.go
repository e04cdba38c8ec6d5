package e2e

import (
	"crypto/ed25519"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"filippo.io/age"
	"github.com/fluxcd/pkg/apis/meta"
	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/internal/history/replay"
	"github.com/sluice-gitops/sluice/test/kit/gitserver"
	"github.com/sluice-gitops/sluice/test/kit/sopstest"
)

const (
	auditedSecret = "canary-5e0a91"
	unreadText    = "unread-77c2d0"
	// missedPatch matches nothing, since the namespace is set after it.
	missedPatch = "patches: [{target: {name: a, namespace: NS}, patch: '- {op: replace, path: /data/value, value: patched}'}]"
)

// past is a log that serve has written, and the ids of its runs.
type past struct {
	*team
	origin                                             *gitserver.Server
	first, second, rollback, broken, sealed, sourceRun string
}

func recordPast(t *testing.T, own *cluster) *past {
	origin, err := gitserver.Start(gitserver.Options{})
	must(t, err)
	t.Cleanup(origin.Close)
	p := &past{team: &team{cluster: own, t: t, namespace: "shop"}, origin: origin}
	t.Cleanup(p.explainFailure)
	p.repository, err = origin.Create("shop")
	must(t, err)
	unplaced := func(value string) string {
		return strings.Replace(configMap("a", value), ", namespace: NS", "", 1)
	}
	p.commit(files{"app/a.yaml": unplaced("1"), "other/a.yaml": configMap("other", unreadText)})
	p.create("{apiVersion: v1, kind: Namespace, metadata: {name: NS}}")
	p.create(fmt.Sprintf("{apiVersion: source.toolkit.fluxcd.io/v1, kind: GitRepository, metadata: {name: repo, namespace: NS}, spec: {interval: 1h, url: %q, ref: {branch: main}}}", p.repository.URL))
	p.create(kustomization("app", "targetNamespace: NS", missedPatch))
	p.first = p.awaitReady("app").Status.LastFinishedRun
	p.push(files{"app/a.yaml": "a: ["})
	p.broken = p.awaitNotReady("app", meta.BuildFailedReason, "app/a.yaml").Status.LastFinishedRun

	key, master := sopstest.NewAgeKey(t)
	p.giveAgeKey(key)
	secret := sopstest.Manifest(t, "{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {password: "+auditedSecret+"}}", master)
	p.pushVerbatim(files{"app/a.yaml": unplaced("2"), "db/db.yaml": secret})
	p.second = p.awaitReady("app").Status.LastFinishedRun
	p.create(kustomization("db", decryption, "targetNamespace: NS"))
	p.sealed = p.awaitReady("db").Status.LastFinishedRun

	app := p.kustomization("app")
	own.run(t, "rollback", p.first, "--data-dir", own.dataDir)
	p.await(app, func() bool {
		return app.Status.LastFinishedRun != p.second && isTrue(app.Status.Conditions, meta.ReadyCondition)
	})
	p.wantConfigMaps("a=1")
	p.rollback, p.sourceRun = app.Status.LastFinishedRun, "1"
	return p
}

// writeSigner writes name.key and name.pub as openssl would.
func writeSigner(t *testing.T, name string) {
	public, private, err := ed25519.GenerateKey(nil)
	must(t, err)
	privateDER, err := x509.MarshalPKCS8PrivateKey(private)
	must(t, err)
	publicDER, err := x509.MarshalPKIXPublicKey(public)
	must(t, err)
	must(t, os.WriteFile(name+".key", pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: privateDER}), 0o600))
	must(t, os.WriteFile(name+".pub", pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: publicDER}), 0o600))
}

func TestLastingHeadStaysThroughQuietRuns(t *testing.T) {
	team := newTeam(t, shared, files{"app/a.yaml": configMap("a", "1")})
	team.create(kustomization("app"))
	team.awaitReady("app")
	team.patch(team.kustomization("app"), "spec: {interval: 1s}")
	app := team.awaitReady("app")
	noted := app.Status.LastingHead
	require.NotEmpty(t, noted)
	for range 2 {
		before := app.Status.ChainHead
		team.await(app, func() bool { return app.Status.ChainHead != before })
		require.Equal(t, noted, app.Status.LastingHead)
	}
	require.Contains(t, team.ask("verify", "-k", team.namespace+"/app"), noted)
	team.patch(app, "spec: {suspend: true}")
}

func TestAudit(t *testing.T) {
	t.Parallel()
	own, err := startCluster(t.TempDir())
	must(t, err)
	stop := sync.OnceValue(own.stop)
	t.Cleanup(func() { must(t, stop()) })
	own.run(t, "install")
	own.serve(t, "--data-dir", own.dataDir)
	p, dir := recordPast(t, own), t.TempDir()
	in := func(name string) string { return filepath.Join(dir, name) }
	data, signer := "--data-dir="+own.dataDir, "--signer="+in("signer.pub")
	export := func(t *testing.T, name string, args ...string) string {
		return own.run(t, append([]string{"export", data, "--to", in(name), "--signing-key", in("signer.key")}, args...)...)
	}
	writeSigner(t, in("signer"))

	t.Run("while serve runs, the log and a bundle agree with the cluster", func(t *testing.T) {
		require.Contains(t, own.run(t, "verify", data, "--cluster"), "No problem")
		export(t, "to-head", p.first, "--to-head")
		require.Contains(t, own.run(t, "verify", "--bundle", in("to-head"), signer, "--cluster"), "No problem")
		export(t, "short", p.first)
		own.wantExit(t, 1, "no event has the cluster's head", "verify", "--bundle", in("short"), signer, "--cluster")
	})
	must(t, own.server.Stop(syscall.SIGTERM))
	own.server = nil
	t.Run("in a store, verify names", p.testTamperedStores)
	must(t, stop())
	p.origin.Close()

	t.Run("every run replays with no source and no cluster, and nothing is written", func(t *testing.T) {
		before := p.extent(t)
		var replays struct{ Runs []replay.Result }
		must(t, json.Unmarshal([]byte(own.run(t, "replay", "--all", data, "-o", "json")), &replays))
		verdicts := map[string]replay.Verdict{}
		for _, result := range replays.Runs {
			verdicts[result.Run] = result.Verdict
		}
		for _, id := range []string{p.first, p.second, p.broken, p.sealed, p.rollback} {
			require.Equal(t, replay.Same, verdicts[id], id)
		}
		require.Contains(t, own.run(t, "replay", p.sourceRun, data), "the run of a source")
		require.Contains(t, own.run(t, "replay", p.broken, data), "in build, as it did: app/a.yaml")
		require.Regexp(t, `then +sluice \S+, kustomize v0\.21\.1\n`, own.run(t, "replay", p.rollback, data))

		must(t, os.WriteFile(in("fixed.yaml"), []byte(p.expand(kustomization("app", "targetNamespace: NS", strings.Replace(missedPatch, ", namespace: NS", "", 1)))), 0o600))
		for _, id := range []string{p.first, p.rollback} {
			tried := own.run(t, "replay", id, data, "--with", in("fixed.yaml"))
			for _, want := range []string{"spec.patches[0]: applied, was unmatched", "mended: patch matches nothing", "+  value: patched"} {
				require.Contains(t, tried, want)
			}
		}
		require.Equal(t, before, p.extent(t))
	})

	t.Run("a bundle has what was read, and seals what is secret", func(t *testing.T) {
		printed := export(t, "all", "--all")
		require.Regexp(t, p.sealed+` +Kustomization/shop/db +yes: it has a SOPS document`, printed)
		require.Contains(t, printed, "the names and sizes of all files")
		for name, content := range unpackBundle(t, in("all")) {
			require.NotRegexp(t, unreadText+"|"+auditedSecret+"|AGE-SECRET-KEY", string(content), name)
		}
		all := "--bundle=" + in("all")
		for _, id := range []string{p.first, p.broken, p.rollback} {
			require.Contains(t, own.run(t, "replay", id, all, signer), "same: run "+id)
		}
		own.wantExit(t, 1, "needs the bundle's key", "replay", p.sealed, all, signer)
		require.Contains(t, own.run(t, "replay", "--all", all, signer, "--bundle-key", in("all.key")), " 0 different, 0 unreadable")
		require.Contains(t, own.run(t, "verify", all), "the signer is not pinned")

		must(t, os.WriteFile(in("moved.yaml"), []byte(p.expand(strings.Replace(kustomization("app"), "./app", "./other", 1))), 0o600))
		own.wantExit(t, 1, "not recorded: the file other/a.yaml", "replay", p.first, all, signer, "--with", in("moved.yaml"))
		must(t, os.WriteFile(in("moved.yaml"), []byte(p.expand(strings.Replace(kustomization("app", decryption), "./app", "./db", 1))), 0o600))
		own.wantExit(t, 1, "something that was not recorded: db/db.yaml", "replay", p.second, data, "--with", in("moved.yaml"))
	})

	t.Run("runs are chosen by Kustomization and time, and sealed for a recipient", func(t *testing.T) {
		require.Contains(t, export(t, "app", "-k", "shop/app", "--since", "1d"), "no run needs one")
		require.NoFileExists(t, in("app.key"))
		own.wantExit(t, 1, "no kept run matches", "export", data, "--to", in("none"), "--signing-key", in("signer.key"), "--until", "1d")
		own.wantExit(t, 2, "file already exists", "export", data, "--to", in("app"), "--signing-key", in("signer.key"), "--all")

		identity, err := age.GenerateX25519Identity()
		must(t, err)
		must(t, os.WriteFile(in("auditor"), []byte(identity.String()), 0o600))
		export(t, "db", "-k", "db", "--recipient", identity.Recipient().String())
		require.NoFileExists(t, in("db.key"))
		own.run(t, "replay", p.sealed, "--bundle", in("db"), "--bundle-key", in("auditor"))
		own.wantExit(t, 1, "which the given key is not", "replay", p.sealed, "--bundle", in("db"), "--bundle-key", in("all.key"))
	})

	t.Run("in a bundle, verify names", func(t *testing.T) { p.testTamperedBundles(t, in("app"), signer) })
}
