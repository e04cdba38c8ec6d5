package e2e

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/test/kit/chartrepo"
	"github.com/sluice-gitops/sluice/test/kit/treegen"
)

func TestDiffFollowsCharts(t *testing.T) {
	const (
		settings = "{kind: ConfigMap, name: settings, valuesKey: value}"
		vault    = "{kind: Secret, name: vault}"
		more     = `apiVersion: v1
kind: ConfigMap
metadata: {name: more}
data:
  region: {{ .Values.region | default "nowhere" }}
  server: {{ .Capabilities.KubeVersion }} {{ .Capabilities.APIVersions.Has "helm.toolkit.fluxcd.io/v2/HelmRelease" }}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: login}, data: {url: "db://{{ .Values.password | default "guest" }}"}}
{{ if .Values.spare }}---
{apiVersion: v1, kind: ConfigMap, metadata: {name: spare}}
{{ end }}{{ if .Values.look }}---
{apiVersion: v1, kind: ConfigMap, metadata: {name: found}, data: {value: "is {{ dig "data" "value" "" (lookup "v1" "Secret" .Release.Namespace "found") | b64dec }}"}}
{{ end }}`
	)
	release := func(values string, from ...string) string {
		return helmRelease("app", "values: {"+values+"}", "valuesFrom: ["+strings.Join(from, ", ")+"]")
	}
	p := &planter{team: newTeam(t, shared, files{"top/app.yaml": release("word: one, spare: true", settings, vault)}), canaries: canaries{}}
	chart := shop("1.0.0", chartrepo.Files{"templates/more.yaml": more, "templates/test.yaml": testHook})
	p.serveCharts(chart)
	p.create(configMap("settings", "region: north"))
	p.secret("vault", map[string]string{"values.yaml": "password: " + p.on("a value")})
	p.secret("found", map[string]string{"value": p.on("a Secret that a template looks up")})
	p.create(kustomization("top"))
	first := p.awaitRelease("app", 1).Status.LastFinishedRun
	charts := t.TempDir()
	must(t, treegen.Tree(chart).Write(charts))
	diff := func(release string, args ...string) string {
		t.Helper()
		root := t.TempDir()
		must(t, treegen.Tree{"cluster/top.yaml": p.expand(kustomization("top")), "top/app.yaml": p.expand(release)}.Write(root))
		output := p.run(t, slices.Concat([]string{"diff", "cluster", "--root", root, "--charts", "--source", p.expand("HelmRepository/NS/charts=") + charts}, args)...)
		p.wantNone(t, fmt.Sprint("sluice diff ", args), []byte(output))
		return strings.ReplaceAll(output, p.namespace, "NS")
	}

	t.Log("the cluster gives the values that the tree lacks, its version and its APIs")
	require.Equal(t, "No object differs.\n", diff(release("word: one, spare: true", settings, vault), "--cluster"))
	require.Equal(t, "No object differs.\n", p.ask("diff", "--run", first, "--cluster"))

	t.Log("a change has its cause")
	changed := release("word: two", settings, vault)
	for _, shown := range []string{diff(changed, "--cluster"), diff(changed, "--run", first, "--data-dir", p.dataDir)} {
		require.Regexp(t, `(?s)update ConfigMap/(NS/)?app.*data.value: set by word from spec.values at top/app.yaml:7.*-  value: 1.0.0 one\n +\+  value: 1.0.0 two`, shown)
		require.Regexp(t, `delete ConfigMap/(NS/)?spare`, shown)
	}

	t.Log("a secret that only the other side has stays masked")
	const masked = `- +url: '\*\*\*'\s+\+ +url: `
	require.Regexp(t, masked, diff(release("word: one", settings), "--cluster"))
	require.Regexp(t, masked, diff(release("word: one", settings), "--run", first, "--data-dir", p.dataDir))
	looking := release("look: true", settings, vault)
	p.push(files{"top/app.yaml": looking})
	p.awaitRelease("app", 2)
	require.Regexp(t, `- +value: '\*\*\*'\s+\+ +value: 'is '`, diff(looking, "--cluster"))
	withoutLookup := strings.Replace(more, `lookup "v1" "Secret" .Release.Namespace "found"`, "dict", 1)
	must(t, treegen.Tree{"templates/more.yaml": withoutLookup}.Write(charts))
	require.Regexp(t, `- +value: '\*\*\*'\s+\+ +value: 'is '`, diff(looking, "--cluster"))

	t.Log("the log also knows what no Secret in the cluster tells")
	p.push(files{"top/app.yaml": release("word: plain")})
	plain := p.awaitRelease("app", 3).Status.LastFinishedRun
	p.push(files{"top/app.yaml": release("word: plain", vault)})
	p.patch(p.awaitRelease("app", 4), "spec: {suspend: true}")
	p.secret("vault", map[string]string{"values.yaml": "password: another"})
	require.Regexp(t, masked+"db://guest", p.ask("diff", "--run", plain, "--cluster"))
}

func TestAReleaseIsRefusedByAPolicyAndAudited(t *testing.T) {
	t.Parallel()
	own := ownCluster(t)
	own.run(t, "install")
	own.serve(t, "--helm", "--data-dir", own.dataDir, "--plugins", writePlugins(t,
		`{name: policy, policies: [{name: words, kinds: [ConfigMap], expression: "!object.data.value.endsWith('bad')", field: /data/value, message: it is forbidden}]}`))
	team := newTeam(t, own, nil)
	team.serveCharts(shop("1.0.0", chartrepo.Files{"templates/drawn.yaml": "{apiVersion: v1, kind: Secret, metadata: {name: drawn}, stringData: {a: r{{ randAlpha 9 }}}}"}))
	team.create("{apiVersion: v1, kind: Secret, metadata: {name: vault, namespace: NS}, stringData: {values.yaml: 'unused: " + auditedSecret + "'}}")
	team.create(helmRelease("app", "valuesFrom: [{kind: Secret, name: vault}]", "upgrade: {remediation: {retries: 1, strategy: uninstall}}"))
	app := team.awaitRelease("app", 1)
	installed := app.Status.LastFinishedRun

	team.patch(app, "spec: {values: {word: bad}}")
	refused := team.awaitReleaseFailure("app", stages.PluginRefusedReason, "breaks the policy words: it is forbidden").Status.LastFinishedRun
	team.patch(app, "spec: {values: null}")
	team.awaitRelease("app", 1)
	team.wantConfigMaps("app=1.0.0 default")
	team.wantHistory("app", "deployed shop-1.0.0")

	bundle, signer := filepath.Join(t.TempDir(), "runs"), filepath.Join(t.TempDir(), "signer")
	writeSigner(t, signer)
	require.Regexp(t, installed+` +HelmRelease/NS/app +yes`, team.ask("export", "--all", "--to", bundle, "--signing-key", signer+".key"))
	for name, content := range unpackBundle(t, bundle) {
		require.NotContains(t, string(content), auditedSecret, name)
	}
	require.Contains(t, own.run(t, "verify", "--bundle", bundle, "--signer", signer+".pub", "--cluster"), "No problem")

	must(t, own.server.Stop(syscall.SIGTERM))
	own.server = nil
	own.wantExit(t, 1, "needs the bundle's key", "replay", installed, "--bundle", bundle)
	require.Regexp(t, `(?s)same: run `+installed+`.*randAlpha`, own.run(t, "replay", installed, "--bundle", bundle, "--bundle-key", bundle+".key"))
	require.Contains(t, own.run(t, "replay", refused, "--bundle", bundle, "--bundle-key", bundle+".key"), "same: run "+refused)
}
