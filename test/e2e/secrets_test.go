package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/fluxcd/pkg/apis/meta"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/test/kit/chartrepo"
	"github.com/sluice-gitops/sluice/test/kit/gitserver"
	"github.com/sluice-gitops/sluice/test/kit/sopstest"
	"github.com/sluice-gitops/sluice/test/kit/treegen"
)

const decryption = "decryption: {provider: sops, secretRef: {name: sops}}"

// giveAgeKey goes around expand, since a key can hold the letters NS.
func (e *team) giveAgeKey(key string) {
	e.t.Helper()
	secret := &corev1.Secret{ObjectMeta: e.named("sops"), StringData: map[string]string{"team.agekey": key}}
	require.NoError(e.t, client.IgnoreNotFound(e.Client.Delete(e.t.Context(), secret)))
	require.NoError(e.t, e.Client.Create(e.t.Context(), secret))
}

// pushVerbatim is push for ciphertext, which can hold the letters NS too.
func (e *team) pushVerbatim(content files, deleted ...string) {
	e.t.Helper()
	hash, err := e.repository.Commit(gitserver.Change{Message: "Change", Files: content, Delete: deleted})
	require.NoError(e.t, err)
	e.revision = "main@sha1:" + hash
	e.request(e.source())
}

// wantHidden looks in all that Sluice shows of a Kustomization's last run.
func (e *team) wantHidden(name, canary string) {
	e.t.Helper()
	object, events := e.kustomization(name), &corev1.EventList{}
	require.True(e.t, e.exists(object))
	require.NoError(e.t, e.Client.List(e.t.Context(), events, client.InNamespace(e.namespace)))
	shown, err := yaml.Marshal([]any{object, events, e.server.Log(), e.run(e.t, "log", "--data-dir", e.dataDir, object.Status.LastFinishedRun)})
	require.NoError(e.t, err)
	require.NotContains(e.t, string(shown), canary)
}

func TestDecryption(t *testing.T) {
	const canary = "canary-7c1e"
	team := newTeam(t, shared, files{"app/a.yaml": configMap("a", "1")})
	key, master := sopstest.NewAgeKey(t)
	wrongKey, _ := sopstest.NewAgeKey(t)
	team.create(kustomization("app", decryption, "targetNamespace: NS"))
	team.awaitNotReady("app", meta.BuildFailedReason, `spec.decryption: secrets "sops" not found`)
	team.giveAgeKey(wrongKey)
	team.awaitReady("app")

	team.pushVerbatim(files{"app/db.yaml": sopstest.Manifest(t, "{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {password: "+canary+"}}", master)}, "app/a.yaml")
	team.awaitNotReady("app", meta.BuildFailedReason, "app/db.yaml: Secret/NS/db: cannot be decrypted")
	team.wantConfigMaps("a=1")

	team.giveAgeKey(key)
	team.awaitReady("app")
	team.wantConfigMaps()
	db := &corev1.Secret{ObjectMeta: team.named("db")}
	require.True(t, team.exists(db))
	require.Equal(t, canary, string(db.Data["password"]))
	team.wantHidden("app", canary)

	// A neighbour with the same source gets nothing from the run that had the key.
	team.create(strings.Replace(kustomization("keyless", "decryption: {provider: sops}"), "./keyless", "./app", 1))
	team.awaitNotReady("keyless", meta.BuildFailedReason, "there is no *.agekey entry")

	team.pushVerbatim(files{"app/web.yaml": sopstest.Manifest(t, "{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {type: "+canary+", ports: [{port: 80}]}}", master)})
	team.awaitNotReady("app", meta.ReconciliationFailedReason, `Unsupported value: "***"`)
	team.wantHidden("app", canary)
}

func TestDependencyBringsTheKey(t *testing.T) {
	team := newTeam(t, shared, files{"app/a.yaml": configMap("a", "1")})
	key, master := sopstest.NewAgeKey(t)
	team.pushVerbatim(files{
		"app/a.yaml":     sopstest.Manifest(t, team.expand(configMap("a", "2")), master),
		"keys/sops.yaml": fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {name: sops, namespace: %s}, stringData: {team.agekey: %s}}", team.namespace, key),
	})
	team.create(kustomization("app", decryption, "dependsOn: [{name: keys}]"))
	team.awaitNotReady("app", meta.DependencyNotReadyReason, "not found")
	team.create(kustomization("keys"))
	team.awaitReady("app")
	team.wantConfigMaps("a=2")
}

func TestRenderDecryptsOnlyWithAKeyFile(t *testing.T) {
	t.Parallel()
	root := t.TempDir()
	key, master := sopstest.NewAgeKey(t)
	for name, text := range map[string]string{
		"key.txt": key, "cluster/app.yaml": strings.ReplaceAll(kustomization("app", decryption), "NS", "flux-system"),
		"app/a.yaml": sopstest.Manifest(t, configMap("a", "canary-d04b"), master),
	} {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(root, name)), 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(root, name), []byte(text), 0o600))
	}
	call := []string{"render", filepath.Join(root, "cluster"), "--root", root}
	require.Contains(t, shared.run(t, call...), "is encrypted with SOPS, and is shown as it is")
	require.Contains(t, shared.run(t, append(call, "--age-key-file", filepath.Join(root, "key.txt"))...), "value: canary-d04b")
}

func TestVariablesFromAnEncryptedConfigMapAreMasked(t *testing.T) {
	const canary = "canary-51b9"
	app := files{"app/a.yaml": configMap("a", "${value}"), "app/b.yaml": configMap("b", "${region}")}
	team := newTeam(t, shared, app)
	key, master := sopstest.NewAgeKey(t)
	team.giveAgeKey(key)
	team.pushVerbatim(files{
		"settings/hidden.yaml": sopstest.Manifest(t, team.expand(configMap("hidden", canary)), master),
		"settings/open.yaml":   team.expand(core("ConfigMap", "open", "data: {region: north-west}")),
	})
	team.create(kustomization("settings", decryption))
	team.awaitReady("settings")
	spec := kustomization("app", "postBuild: {substituteFrom: [{kind: ConfigMap, name: hidden}, {kind: ConfigMap, name: open}]}")
	team.create(spec)
	run := team.awaitReady("app").Status.LastFinishedRun
	require.Contains(t, team.ask("blame", "--run", run, "ConfigMap/a"), "value: '***'")
	require.Contains(t, team.ask("blame", "--run", run, "ConfigMap/b"), "value: north-west")

	t.Log("a checkout without the key takes the value from the cluster")
	root := t.TempDir()
	must(t, treegen.Tree{"top/app.yaml": team.expand(spec), "app/a.yaml": team.expand(configMap("a", "plain")), "app/c.yaml": team.expand(configMap("c", "${value}"))}.Write(root))
	shown := team.run(t, "diff", "top", "--root", root, "--cluster")
	require.Contains(t, shown, team.expand("create ConfigMap/NS/c"))
	require.NotContains(t, shown, canary)

	team.push(files{"app/web.yaml": serviceOfType("web", "${value}")})
	team.awaitNotReady("app", meta.ReconciliationFailedReason, `Unsupported value: "***"`)
	team.wantHidden("app", canary)
}

func TestDiffShowsOnlyTheLiveValuesThatAreKnownNotToBeSecret(t *testing.T) {
	p := &planter{team: newTeam(t, shared, files{
		"app/rotated.yaml": core("ConfigMap", "rotated", "data:\n  value: a ${value} b\n  ${key}: x"),
		"app/derived.yaml": configMap("derived", "${long:2:10}"), "app/open.yaml": configMap("open", "public"),
	}), canaries: canaries{}}
	key, master := sopstest.NewAgeKey(t)
	p.giveAgeKey(key)
	p.pushVerbatim(files{"app/decrypted.yaml": sopstest.Manifest(t, p.expand(configMap("decrypted", p.on("a decrypted value"))), master)})
	p.secret("variables", map[string]string{"value": p.on("a value"), "key": p.on("a key"), "long": "xx" + p.on("a part of a value")})
	p.create(kustomization("app", fromVariables, decryption))
	app := p.awaitReady("app")
	checkout := t.TempDir()
	for _, name := range []string{"rotated", "derived", "decrypted", "open"} {
		must(t, treegen.Tree{name + ".yaml": p.expand(configMap(name, "plain"))}.Write(checkout))
	}
	wantMasked := func() {
		t.Helper()
		shown := p.run(t, "diff", checkout, "--root", checkout, "--cluster")
		require.Regexp(t, `(?s)- +value: '\*\*\*'.*\+ +value: plain`, shown)
		require.Regexp(t, `- +value: public`, shown)
		p.wantNone(t, "sluice diff", []byte(shown))
	}
	wantMasked()

	p.patch(app, "spec: {suspend: true, postBuild: null, decryption: null}")
	p.secret("variables", map[string]string{"value": "rotated", "key": "rotated"})
	wantMasked()
}

func TestALivePatchMasksTheEarlierValueOfAnObjectWithSecrets(t *testing.T) {
	p := &planter{team: newTeam(t, shared, files{
		"owner/hidden.yaml": configMap("hidden", "${value}"), "owner/open.yaml": configMap("open", "public"), "app/a.yaml": configMap("a", "1"),
	}), canaries: canaries{}}
	p.secret("variables", map[string]string{"value": p.on("the owner's variable")})
	p.create(kustomization("owner", fromVariables))
	p.patch(p.awaitReady("owner"), "spec: {suspend: true}")
	p.create(kustomization("app", `patches: [{live: true, target: {kind: ConfigMap, namespace: NS, name: "hidden|open"},
    patch: "- {op: copy, from: /data/value, path: /data/copy}\n- {op: replace, path: /data/value, value: patched}"}]`))
	run := p.awaitReady("app").Status.LastFinishedRun
	require.Contains(t, p.ask("explain", "--run", run, "ConfigMap/open"), "-data.value: public")
	require.Contains(t, p.ask("explain", "--run", run, "ConfigMap/hidden"), "-data.value: '***'")
	for _, args := range [][]string{{"explain", "--run", run, "ConfigMap/hidden"}, {"tree", "--run", run}, {"log", "--object", "ConfigMap/hidden"}} {
		p.wantNone(t, fmt.Sprint("sluice ", args), []byte(p.ask(append(args, "-o", "json")...)))
	}
	blamed, _ := p.sluice.Run(t.Context(), "blame", "--run", run, "ConfigMap/hidden", "--data-dir", p.dataDir)
	p.wantNone(t, "sluice blame", []byte(blamed))
}

func TestAChartMasksWhatItMakesOfTheSecretsThatItLooksUp(t *testing.T) {
	p := &planter{team: newTeam(t, shared, files{"settings/open.yaml": configMap("open", "north-west")}), canaries: canaries{}}
	key, master := sopstest.NewAgeKey(t)
	p.giveAgeKey(key)
	p.pushVerbatim(files{"settings/hidden.yaml": sopstest.Manifest(t, p.expand(configMap("hidden", p.on("a decrypted ConfigMap"))), master)})
	p.create(kustomization("settings", decryption))
	p.awaitReady("settings")
	p.secret("found", map[string]string{"value": p.on("a part of a Secret"), "pin": "4711"})
	p.serveCharts(shop("1.0.0", chartrepo.Files{"templates/found.yaml": `apiVersion: v1
kind: ConfigMap
metadata: {name: found}
data:
  hidden: {{ (lookup "v1" "ConfigMap" .Release.Namespace "hidden").data.value }}
  open: {{ (lookup "v1" "ConfigMap" .Release.Namespace "open").data.value }}
  part: {{ (lookup "v1" "Secret" .Release.Namespace "found").data.value | b64dec | trunc 10 }}
  pin: is {{ (lookup "v1" "Secret" .Release.Namespace "found").data.pin | b64dec }}
`}))
	p.create(helmRelease("app"))
	shown := p.ask("blame", "--run", p.awaitRelease("app", 1).Status.LastFinishedRun, "ConfigMap/found")
	for _, want := range []string{"hidden: '***'", "open: north-west", "part: '***'", "pin: '***'"} {
		require.Contains(t, shown, want)
	}
}

func TestASecretInANameIsMaskedUntilItsObjectIsDeleted(t *testing.T) {
	t.Parallel()
	own := ownCluster(t)
	own.run(t, "install")
	own.serve(t, "--data-dir", own.dataDir, "--listen", "127.0.0.1:0")
	p := &planter{team: newTeam(t, own, files{
		"app/a.yaml": configMap(`"a-${name}"`, "1"), "app/b.yaml": configMap(`"b-${long:0:12}"`, "1"), "app/child.yaml": kustomization("child", fromVariables),
		"child/c.yaml": configMap(`"c-${childs}"`, "1"),
	}), canaries: canaries{}}
	p.secret("variables", map[string]string{"name": p.on("a name"), "long": p.on("a part of a variable"), "childs": p.on("a child's name")})
	key, master := sopstest.NewAgeKey(t)
	p.giveAgeKey(key)
	p.pushVerbatim(files{
		"app/kustomization.yaml": `resources: [a.yaml, b.yaml, child.yaml, d.yaml]
secretGenerator: [{name: login, namespace: ` + p.namespace + `, files: [user], options: {disableNameSuffixHash: true}}]
patches: [{path: login.yaml}]
replacements: [{source: {kind: Secret, fieldPath: stringData.name}, targets: [{select: {name: d}, fieldPaths: [metadata.name]}]}]
`,
		"app/user": "plain", "app/d.yaml": p.expand(configMap("d", "1")),
		"app/login.yaml": sopstest.Manifest(t, p.expand(core("Secret", "login", "stringData: {name: "+p.on("a decrypted name")+"}")), master),
	})
	p.create(kustomization("app", fromVariables, decryption))
	p.awaitReady("app")
	p.awaitReady("child")
	wantNone := func() {
		t.Helper()
		p.searchCluster(t)
		found := own.readAPI(t, "objects?q=ConfigMap")
		require.Contains(t, string(found), p.expand("ConfigMap/NS/a-***"))
		p.wantNone(t, "the page", append(found, own.readAPI(t, "overview")...))
	}
	wantNone()

	p.push(files{"app/kustomization.yaml": "resources: []"})
	held := []string{"ConfigMap/NS/a-***", "ConfigMap/NS/***", "ConfigMap/NS/***", "Secret/NS/login", "Kustomization/NS/child", "ConfigMap/NS/c-***"}
	code := p.awaitHeld("app", held...).Status.Deletions.Approval

	t.Log("the masks outlast the variables and the log")
	must(t, own.server.Stop(syscall.SIGTERM))
	p.patch(p.kustomization("app"), "spec: {postBuild: null}")
	own.dataDir = t.TempDir()
	own.serve(t, "--data-dir", own.dataDir, "--listen", "127.0.0.1:0")
	require.Equal(t, code, p.awaitHeld("app", held...).Status.Deletions.Approval)
	p.wantNone(t, "sluice approve", []byte(p.run(t, "approve", p.namespace+"/app", "--dry-run")))
	wantNone()

	t.Log("the real name approves one object, and the code the rest")
	p.patch(p.kustomization("app"), "metadata: {annotations: {"+api.ApproveAnnotation+": ConfigMap/NS/a-"+p.on("a name")+"}}")
	p.awaitEventSaying(meta.ProgressingReason, "a-*** deleted")
	p.awaitHeld("app", held[1:]...)
	p.approve("app")
	p.searchCluster(t)
	p.searchAudit(t)
	p.wantNone(t, "the log", []byte(p.run(t, "log", "--data-dir", own.dataDir, "--since", "1h", "-o", "json")))
	changes := p.run(t, "log", "--data-dir", own.dataDir, "--since", "1h", "--changes")
	require.Contains(t, changes, p.expand("delete ConfigMap/NS/a-***"))
	p.wantNone(t, "the log's changes", []byte(changes))
}

func TestAChildMasksTheVariablesOfAParentThatHasNoRecordedRun(t *testing.T) {
	p := &planter{team: newTeam(t, shared, files{"child/a.yaml": serviceOfType("a", "${handed}")}), canaries: canaries{}}
	canary := p.on("a parent's variable")
	p.secret("variables", map[string]string{"type": canary})
	p.create(kustomization("parent", fromVariables, "suspend: true"))
	parent := p.kustomization("parent")
	p.await(parent, func() bool { return len(parent.Finalizers) > 0 })
	p.applyAsFlux("parent", p.expand(kustomization("child", "postBuild: {substitute: {handed: "+canary+"}}")))
	child := p.awaitNotReady("child", meta.ReconciliationFailedReason, `Unsupported value: "***"`)
	p.wantNone(t, "the log", []byte(p.ask("log", child.Status.LastFinishedRun)))
}

func TestAChildMasksAndSealsWhatItsParentDecrypted(t *testing.T) {
	p := &planter{team: newTeam(t, shared, files{"child/a.yaml": serviceOfType("a", "${handed}")}), canaries: canaries{}}
	key, master := sopstest.NewAgeKey(t)
	p.giveAgeKey(key)
	spec := p.expand(kustomization("child", "postBuild: {substitute: {handed: "+p.on("a decrypted variable")+"}}"))
	p.pushVerbatim(files{"parent/child.yaml": sopstest.Fields(t, spec, "^handed$", master)})
	p.create(kustomization("parent", decryption, "suspend: true"))
	parent := p.kustomization("parent")
	p.await(parent, func() bool { return len(parent.Finalizers) > 0 })
	signer := filepath.Join(t.TempDir(), "signer")
	writeSigner(t, signer)
	wantHidden := func() {
		t.Helper()
		run := p.awaitNotReady("child", meta.ReconciliationFailedReason, `Unsupported value: "***"`).Status.LastFinishedRun
		p.wantNone(t, "the record", []byte(p.ask("log", run)+p.ask("blame", "--run", run, "Service/a")))
		dir := t.TempDir()
		require.Regexp(t, run+` +\S+ +yes`, p.ask("export", run, "--to", filepath.Join(dir, "run"), "--signing-key", signer+".key"))
		p.wantNoneInFolder(t, dir)
	}

	t.Log("the log has no render of the parent")
	p.applyAsFlux("parent", spec)
	wantHidden()

	t.Log("it has one")
	p.patch(parent, "spec: {suspend: false}")
	p.awaitReady("parent")
	p.reconcile("child")
	wantHidden()
}

func TestAChildAwaitsItsParentsFirstRenderAndMasksNoPlainValue(t *testing.T) {
	t.Parallel()
	own := ownCluster(t)
	own.run(t, "install")
	spec := kustomization("child", "postBuild: {substitute: {region: north-west}}")
	team := newTeam(t, own, files{"parent/child.yaml": spec, "child/a.yaml": configMap("a", "${region}")})
	team.create(kustomization("parent", "decryption: {provider: sops}"))
	team.applyAsFlux("parent", team.expand(spec))
	own.serve(t, "--data-dir", own.dataDir)
	require.Contains(t, team.ask("blame", "--run", team.awaitReady("child").Status.LastChangingRun, "ConfigMap/a"), "value: north-west")
}
