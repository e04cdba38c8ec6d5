package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/sluice-gitops/sluice/api/fleet"
	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/test/kit/program"
)

// buildUsersModule builds a user's own sluice and a plain process in a module
// of their own, from the module cache alone, and returns their paths.
func buildUsersModule(t *testing.T) (ownMain, process string) {
	const ours = "github.com/sluice-gitops/sluice"
	root, err := filepath.Abs("../..")
	must(t, err)
	dir := t.TempDir()
	must(t, os.CopyFS(filepath.Join(dir, "ownmain"), os.DirFS(filepath.Join(root, "docs/examples/plugins/ownmain"))))
	must(t, os.CopyFS(filepath.Join(dir, "process"), os.DirFS("testdata/process")))
	for _, name := range []string{"go.mod", "go.sum"} {
		content, err := os.ReadFile(filepath.Join(root, name))
		must(t, err)
		must(t, os.WriteFile(filepath.Join(dir, name), content, 0o600))
	}
	for _, args := range [][]string{
		{"mod", "edit", "-module", "example.com/platform", "-require", ours + "@v0.0.0", "-replace", ours + "=" + root},
		{"build", "-buildvcs=false", "-ldflags=-w", "-o", "bin/", "./..."},
	} {
		command := exec.CommandContext(t.Context(), "go", args...)
		command.Dir, command.Env = dir, append(os.Environ(), "GOPROXY=off", "GOWORK=off")
		output, err := command.CombinedOutput()
		require.NoError(t, err, string(output))
	}
	return filepath.Join(dir, "bin/ownmain"), filepath.Join(dir, "bin/process")
}

func writePlugins(t *testing.T, entries ...string) string {
	path := filepath.Join(t.TempDir(), "plugins.yaml")
	must(t, os.WriteFile(path, []byte("plugins:\n- "+strings.Join(entries, "\n- ")), 0o600))
	return path
}

func TestPluginsOfAUsersModuleAndOfAProcess(t *testing.T) {
	const password = "never-seen-outside"
	t.Parallel()
	ownMain, processBinary := buildUsersModule(t)
	own := ownCluster(t)
	stock := own.sluice
	own.sluice.Binary = ownMain
	own.run(t, "install")
	census := "{name: census, process: true, only: ['*/app'], timeout: 10s}"
	policy := func(forbidden string) string {
		return fmt.Sprintf(`{name: policy, policies: [
  {name: values, kinds: [ConfigMap], expression: "object.data.value != '%s'", field: /data/value, message: it is forbidden},
  {name: short, kinds: [ConfigMap], expression: "size(object.data.value) < 4", field: /data/value, action: warn}]}`, forbidden)
	}
	own.serve(t, "--data-dir", own.dataDir, "--plugins", writePlugins(t, census, policy("bad")))
	_, err := own.server.AwaitLine("serving")
	must(t, err)
	url, err := os.ReadFile(filepath.Join(own.dataDir, "endpoint"))
	must(t, err)
	process, err := program.Program{Binary: processBinary}.Start(t.Context(), string(url))
	must(t, err)
	team := newTeam(t, own, files{
		"app/a.yaml":      configMap("a", "long"),
		"app/secret.yaml": "{apiVersion: v1, kind: Secret, metadata: {name: db, namespace: NS}, stringData: {password: " + password + "}}",
	})
	recorded := func(args ...string) string { // by a binary that has no plug-in
		t.Helper()
		output, err := stock.Run(t.Context(), append(args, "--data-dir", own.dataDir)...)
		require.NoError(t, err, output)
		return output
	}
	team.create("{apiVersion: v1, kind: ServiceAccount, metadata: {name: theirs, namespace: NS}}")
	team.create(kustomization("app", `patches: [{live: true, target: {kind: ServiceAccount, namespace: NS, name: theirs}, patch: '[{"op": "add", "path": "/automountServiceAccountToken", "value": false}]'}]`))
	app := team.awaitReady("app")
	first := app.Status.LastFinishedRun
	team.wantConfigMaps("a=long", "census=2")
	secret := &corev1.Secret{ObjectMeta: team.named("db")}
	require.True(t, team.exists(secret))
	require.Equal(t, password, string(secret.Data["password"]))
	require.Equal(t, team.expand("NS@example.com"), secret.Annotations["example.com/contact"])
	seen, err := process.AwaitLine(`"password"`)
	must(t, err)
	require.NotContains(t, seen, password)

	t.Log("what they did shows under their names")
	require.Len(t, app.Status.Warnings, 1)
	require.Equal(t, []string{"plugin-policy-short", "app/a.yaml:4"}, []string{app.Status.Warnings[0].Code, app.Status.Warnings[0].At})
	require.Regexp(t, `contact +example.com/contact: \S+ +# plug-in contact`, recorded("blame", "--run", first, "ConfigMap/a"))
	require.Regexp(t, `(?s)applied in live-plan\n[^\n]*ServiceAccount/\S+/theirs.*plug-in census applied\n[^\n]*census  \(created\)`, recorded("tree", "--run", first))

	t.Log("a render can be larger than a message, and an object that a plug-in made is kept from drifting")
	large := files{"app/a.yaml": configMap("a", "2")}
	for i := range 3 {
		large[fmt.Sprintf("app/large%d.yaml", i)] = fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: z%d, namespace: NS}, data: {value: z, more: %s}}", i, strings.Repeat("x", 600_000))
	}
	team.push(large)
	second := team.awaitReady("app").Status.LastFinishedRun
	require.Regexp(t, `data.value: "?2"? → "?5"? +set by plug-in census, in census`, recorded("log", "--changes", "--object", team.expand("ConfigMap/NS/census")))
	require.Contains(t, recorded("diff", "--run", second), "data.value: set by plug-in census")
	team.push(files{"app/a.yaml": configMap("a", "3")}, "app/large0.yaml", "app/large1.yaml", "app/large2.yaml")
	team.awaitReady("app")
	counted := team.configMap("census")
	team.patch(counted, "data: {value: drifted}")
	team.await(counted, func() bool { return counted.Data["value"] == "2" })

	t.Log("a refused run applies and prunes nothing, and is no target for a rollback")
	team.push(files{"app/b.yaml": configMap("b", "bad")}, "app/a.yaml")
	app = team.awaitNotReady("app", stages.PluginRefusedReason, "plug-in policy refused the run: ConfigMap/NS/b breaks the policy values: it is forbidden")
	require.Equal(t, "app/b.yaml:4", app.Status.Warnings[0].At)
	team.wantConfigMaps("a=3", "census=2")
	own.wantExit(t, 1, "did not apply", "rollback", "--data-dir", own.dataDir, app.Status.LastFinishedRun)

	t.Log("a changed configuration renders again, and a process that is absent fails the run by name")
	require.Error(t, process.Stop(syscall.SIGKILL))
	must(t, own.server.Stop(syscall.SIGTERM))
	own.serve(t, "--data-dir", own.dataDir, "--plugins", writePlugins(t, strings.Replace(census, "10s", "1s", 1), policy("worse")))
	app = team.awaitNotReady("app", stages.PluginFailedReason, "plug-in census failed: no process listens on sluice.plugin.census.jobs")
	require.Contains(t, recorded("log", app.Status.LastFinishedRun), "PluginsChanged")
	team.wantConfigMaps("a=3", "census=2")

	t.Log("a rollback needs no plug-in")
	own.run(t, "rollback", "--data-dir", own.dataDir, first)
	team.awaitRolledBack("app", first)
	team.wantConfigMaps("a=long", "census=2")

	t.Log("the members of a Fleet share what the plug-ins made")
	shop := newTeam(t, own, files{"app/a.yaml": configMap("a", "1")})
	shop.addCluster("eu")
	shop.addCluster("us")
	shop.create(fleetOf(nil))
	shop.awaitFleet(fleet.Complete, "eu=Healthy", "us=Healthy")
	for _, name := range []string{"shop.eu", "shop.us"} {
		require.Contains(t, recorded("blame", "--run", shop.awaitReady(name).Status.LastFinishedRun, "ConfigMap/a"), "# plug-in contact")
	}
	calls := 0
	for entry, err := range visitStore(t, own.dataDir).Log.Events(t.Context(), bus.Key{Namespace: shop.namespace}, 0) {
		if must(t, err); entry.Stage == "contact" {
			calls++
		}
	}
	require.Equal(t, 1, calls)

	t.Log("every run replays with no plug-in, also from a bundle")
	require.Contains(t, recorded("replay", "--all"), " 0 different, 0 unreadable")
	bundle, key := filepath.Join(t.TempDir(), "runs"), filepath.Join(t.TempDir(), "signer")
	writeSigner(t, key)
	recorded("export", "--all", "--to", bundle, "--signing-key", key+".key")
	output, err := stock.Run(t.Context(), "replay", "--all", "--bundle", bundle, "--bundle-key", bundle+".key")
	require.NoError(t, err, output)

	t.Log("the bundle has no hash against which to test guesses about an entry")
	var specs string
	for _, content := range unpackBundle(t, bundle) {
		if strings.Contains(string(content), `"plugins":[`) {
			specs += string(content)
		}
	}
	require.Contains(t, specs, `"digest":"hmac-sha256:`)
	require.NotContains(t, specs, `"digest":"sha256:`)
}

func TestAPluginWithNoWorkerFailsTheRun(t *testing.T) {
	t.Parallel()
	own := ownCluster(t)
	own.run(t, "install")
	plugins := writePlugins(t, `{name: policy, timeout: 1s, policies: [{name: any, expression: "true"}]}`)
	own.serve(t, "--data-dir", own.dataDir, "--plugins", plugins, "--stages", "watch,fetch,build,patch,namespace,postbuild,apply,health")
	team := newTeam(t, own, files{"app/a.yaml": configMap("a", "1")})
	team.create(kustomization("app"))
	team.awaitNotReady("app", stages.PluginFailedReason, "plug-in policy failed: no worker has served it")
	team.wantConfigMaps()

	url, err := os.ReadFile(filepath.Join(own.dataDir, "endpoint"))
	must(t, err)
	noCluster := program.Program{Binary: binary}
	worker, err := noCluster.Serve(t.Context(), "--nats", string(url), "--key-file", filepath.Join(own.dataDir, "key"), "--plugins", plugins, "--stages", "policy")
	must(t, err)
	_, err = worker.AwaitLine("serving")
	must(t, err)
	team.request(team.kustomization("app"))
	team.awaitReady("app")
	team.wantConfigMaps("a=1")
	must(t, worker.Stop(syscall.SIGTERM))
}

func TestAPluginRemovesObjectsOnlyIfItsEntryAllowsThat(t *testing.T) {
	t.Parallel()
	own := ownCluster(t)
	own.run(t, "install")
	own.serve(t, "--data-dir", own.dataDir)
	team := newTeam(t, own, files{"app/a.yaml": configMap("a", "1"), "app/b.yaml": configMap("b", "1"), "app/c.yaml": configMap("c", "1")})
	team.create(kustomization("app"))
	team.awaitReady("app")

	answer := team.expand(`{kind: ResourceList, items: [{apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: NS}, data: {value: "1"}}]}`)
	entry := "name: first, krm: {command: [/bin/echo, '" + answer + "']}"
	own.serveInstead(t, "--data-dir", own.dataDir, "--plugins", writePlugins(t, "{"+entry+"}"))
	team.awaitNotReady("app", stages.PluginFailedReason, "its response lacks ConfigMap/NS/b and 1 more")
	team.wantConfigMaps("a=1", "b=1", "c=1")

	own.serveInstead(t, "--data-dir", own.dataDir, "--plugins", writePlugins(t, "{removes: true, "+entry+"}"))
	team.awaitReady("app")
	team.wantConfigMaps("a=1")
}
