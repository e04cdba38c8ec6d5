package keys_test

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/engine"
	"github.com/sluice-gitops/sluice/internal/preview"
	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/internal/provenance/diff"
	"github.com/sluice-gitops/sluice/internal/provenance/findings"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/build"
	"github.com/sluice-gitops/sluice/stages/fetch"
	"github.com/sluice-gitops/sluice/stages/keys"
	"github.com/sluice-gitops/sluice/stages/kit/redact"
	"github.com/sluice-gitops/sluice/stages/namespace"
	"github.com/sluice-gitops/sluice/stages/patch"
	"github.com/sluice-gitops/sluice/stages/postbuild"
	"github.com/sluice-gitops/sluice/test/kit/sopstest"
)

const (
	canary = "canary-3f9a"
	secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: s}\nstringData: {password: " + canary + "}\n"
	app    = `apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: app, namespace: flux-system}
spec:
  interval: 1h
  prune: true
  path: ./app
  sourceRef: {kind: GitRepository, name: flux-system}
  decryption: {provider: sops}
  postBuild: {substitute: {region: north}}
`
)

type (
	// files are those of the folder app.
	files   map[string]string
	entries map[string]string
)

func render(t *testing.T, ring entries, content files) *findings.RunReport {
	t.Helper()
	return renderWith(t, keys.Stage{}, ring, content)
}

func renderWith(t *testing.T, stage keys.Stage, ring entries, content files) *findings.RunReport {
	t.Helper()
	root := t.TempDir()
	content["../cluster/app.yaml"] = app
	for name, text := range content {
		file := filepath.Join(root, "app", name)
		require.NoError(t, os.MkdirAll(filepath.Dir(file), 0o700))
		require.NoError(t, os.WriteFile(file, []byte(text), 0o600))
	}
	stage.Keyring = func(context.Context, string, *kustomizev1.Decryption) (map[string][]byte, error) {
		data := map[string][]byte{}
		for name, value := range ring {
			data[name] = []byte(value)
		}
		return data, nil
	}
	previewer, err := preview.Start(t.Context(), []engine.Worker{
		{Name: stages.Fetch, Stage: &fetch.Stage{Folders: true}},
		{Name: stages.Keys, Stage: &stage},
		{Name: stages.Build, Stage: build.Stage{Decrypt: keys.Decrypt}},
		{Name: stages.Patch, Stage: patch.Stage{Decrypt: keys.Decrypt}},
		{Name: stages.Namespace, Stage: namespace.Stage{}},
		{Name: stages.PostBuild, Stage: postbuild.Stage{Decrypt: keys.Decrypt}},
	})
	require.NoError(t, err)
	t.Cleanup(previewer.Close)
	runs, err := previewer.Render(t.Context(), preview.Options{Root: root, Path: "cluster", Offline: true, Decrypt: true})
	require.NoError(t, err)
	report, err := findings.Explain(runs, findings.Options{})
	require.NoError(t, err)
	return report.Runs[1]
}

func marshal(t *testing.T, value any) string {
	t.Helper()
	encoded, err := json.Marshal(value)
	require.NoError(t, err)
	return string(encoded)
}

func encode(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

func wantCanary(t *testing.T, run *findings.RunReport) {
	t.Helper()
	require.Empty(t, run.Error)
	require.Equal(t, map[string]any{"password": canary}, run.Objects[0].Object["stringData"])
	require.NotContains(t, run.Objects[0].Object, "sops")
}

func TestFormats(t *testing.T) {
	key, master := sopstest.NewAgeKey(t)
	ring := entries{"team.agekey": "# created: today\n" + key + "\n"}
	for name, test := range map[string]struct {
		format stages.Format
		plain  string
	}{
		"a.yaml":            {stages.FormatYAML, "password: " + canary + "\n"},
		"a.json":            {stages.FormatJSON, "{\n\t\"password\": \"" + canary + "\"\n}\n"},
		".dockerconfigjson": {stages.FormatJSON, "{\n\t\"auths\": \"" + canary + "\"\n}\n"},
		"a.env":             {stages.FormatDotenv, "PASSWORD=" + canary + "\n"},
		"a.ini":             {stages.FormatINI, "[db]\npassword = " + canary + "\n"},
		"tls.key":           {stages.FormatBinary, "\x00" + canary},
	} {
		t.Run(name+" is decrypted as a generator's file and as a Secret's value", func(t *testing.T) {
			encrypted := sopstest.File(t, test.plain, test.format, master)
			run := render(t, ring, files{
				"kustomization.yaml": "resources: [value.yaml]\nsecretGenerator: [{name: generated, files: [" + name + "=file]}]",
				"file":               encrypted,
				"value.yaml":         "{apiVersion: v1, kind: Secret, metadata: {name: s}, data: {" + name + ": " + encode(encrypted) + "}}",
			})
			require.Empty(t, run.Error)
			require.Len(t, run.Objects, 2)
			for _, object := range run.Objects {
				require.Equal(t, map[string]any{name: encode(test.plain)}, object.Object["data"])
			}
		})
	}

	t.Run("an env file of a base gives the keys and the hash of its plain text", func(t *testing.T) {
		generated := func(env string) *findings.RunReport {
			return render(t, ring, files{"kustomization.yaml": "resources: [base]", "base/kustomization.yaml": "secretGenerator: [{name: s, envs: [vars]}]", "base/vars": env})
		}
		const env = "PASSWORD=" + canary + "\n"
		run := generated(sopstest.File(t, env, stages.FormatDotenv, master))
		require.Empty(t, run.Error)
		require.Equal(t, generated(env).Objects, run.Objects)
	})

	t.Run("an object is decrypted after kustomize's edits and before substitution", func(t *testing.T) {
		run := render(t, ring, files{
			"kustomization.yaml": "namespace: prod\nresources: [s.yaml]",
			"s.yaml":             sopstest.Manifest(t, strings.Replace(secret, canary, "'in-${region}'", 1), master),
		})
		require.Empty(t, run.Error)
		require.Equal(t, map[string]any{"password": "in-north"}, run.Objects[0].Object["stringData"])
	})

	t.Run("the annotation leaves an object encrypted, and needs no key", func(t *testing.T) {
		disabled := strings.Replace(secret, "{name: s}", "{name: s, annotations: {kustomize.toolkit.fluxcd.io/decrypt: Disabled}}", 1)
		run := render(t, nil, files{"s.yaml": sopstest.Manifest(t, disabled, master)})
		require.Empty(t, run.Error)
		require.Contains(t, run.Objects[0].Object, "sops")
	})

	t.Run("a file that the render does not use needs no key", func(t *testing.T) {
		_, foreign := sopstest.NewAgeKey(t)
		wantCanary(t, render(t, ring, files{
			"kustomization.yaml": "resources: [s.yaml]",
			"s.yaml":             sopstest.Manifest(t, secret, master), "theirs.yaml": sopstest.Manifest(t, secret, foreign),
		}))
	})
}

func TestFailuresNameTheFileAndNoSecret(t *testing.T) {
	key, master := sopstest.NewAgeKey(t)
	otherKey, _ := sopstest.NewAgeKey(t)
	right, wrong := entries{"a.agekey": key}, entries{"a.agekey": otherKey}
	manifest := sopstest.Manifest(t, secret, master)
	t.Setenv("SOPS_AGE_KEY", key)
	for name, test := range map[string]struct {
		ring    entries
		content files
		message string
	}{
		"the process' own key is not used": {nil, files{"s.yaml": manifest}, "app/s.yaml: Secret/s: cannot be decrypted: none of its keys can be used: age age1"},
		"a wrong key":                      {wrong, files{"s.yaml": manifest}, "no *.agekey entry fits"},
		"a malformed key":                  {entries{"a.agekey": canary}, files{"s.yaml": manifest}, "a.agekey is no list of age identities"},
		"a key that runs a plug-in":        {entries{"a.agekey": "AGE-PLUGIN-TEST-10Q32NLXM"}, files{"s.yaml": manifest}, "a.agekey is no list of age identities"},
		"a generator's file": {wrong, files{
			"kustomization.yaml": "secretGenerator: [{name: s, envs: [a.env]}]", "a.env": sopstest.File(t, "A="+canary, stages.FormatDotenv, master),
		}, "a.env cannot be decrypted"},
		"a patch":                      {wrong, files{"kustomization.yaml": "patches: [{path: p.yaml}]", "p.yaml": sopstest.File(t, secret, stages.FormatYAML, master)}, "app/p.yaml cannot be decrypted"},
		"a value added in the clear":   {right, files{"s.yaml": strings.Replace(manifest, "stringData:\n", "stringData:\n    added: "+canary+"\n", 1)}, "stringData.added was added or changed"},
		"a value moved to another key": {right, files{"s.yaml": strings.Replace(manifest, "password:", "moved:", 1)}, "stringData.moved was added or changed"},
		"kustomize quotes a decrypted patch": {right, files{
			"kustomization.yaml": "patches: [{path: p.yaml}]", "p.yaml": sopstest.File(t, strings.Replace(secret, "name: s", "name: "+canary, 1), stages.FormatYAML, master),
		}, redact.Mask},
	} {
		t.Run(name, func(t *testing.T) {
			run := render(t, test.ring, test.content)
			require.Contains(t, run.Error, test.message)
			require.NotContains(t, marshal(t, run), canary)
			require.Empty(t, run.Objects)
		})
	}
}

func TestExplanationsMaskWhatWasDecrypted(t *testing.T) {
	key, master := sopstest.NewAgeKey(t)
	version := func(value string) *findings.RunReport {
		return render(t, entries{"a.agekey": key}, files{
			"kustomization.yaml": `resources: [whole.yaml, plain.yaml]
patches: [{path: patch.yaml}, {patch: '{apiVersion: v1, kind: ConfigMap, metadata: {name: plain}, data: {over: public}}'}]
replacements: [{source: {name: plain, fieldPath: data.token}, targets: [{select: {name: copy}, fieldPaths: [data.open]}]}]`,
			"whole.yaml": sopstest.Manifest(t, "{apiVersion: example.com/v1, kind: Login, metadata: {name: whole}, spec: {pin: 9182, hosts: [{name: "+value+", url: 'x/"+value+"/${region}'}]}}", master),
			"plain.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: plain}\ndata: {open: visible}\n---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: copy}\ndata: {open: x}\n",
			"patch.yaml": sopstest.File(t, "{apiVersion: v1, kind: ConfigMap, metadata: {name: plain}, data: {token: "+value+"-2, over: zq7}}", stages.FormatYAML, master),
		})
	}
	before, run := version(canary+"-old"), version(canary)
	require.Empty(t, run.Error)
	shown := marshal(t, run.Patches) + marshal(t, run.Findings) + marshal(t, diff.Compare([]*provenance.Run{before.Run}, []*provenance.Run{run.Run}))
	for i, object := range run.Run.Rendered() {
		require.Contains(t, marshal(t, run.Objects[i]), canary)
		require.JSONEq(t, marshal(t, run.Objects[i].Object), marshal(t, object.Document()), "the record is complete")
		lines, err := object.Blame()
		require.NoError(t, err)
		shown += marshal(t, lines) + marshal(t, diff.Creation(object))
	}
	login := run.Run.Rendered()[0]
	shown += marshal(t, diff.FromCluster(login, map[string]any{"spec": map[string]any{"dropped": canary[:8]}}, login.Document(), provenance.ClusterSecrets{}))
	for _, hidden := range []string{canary[:8], "9182", "zq7"} {
		require.NotContains(t, shown, hidden)
	}
	for _, public := range []string{"visible", "kind: ConfigMap", "name: plain", "spec.decryption", redact.Mask + " (changed)"} {
		require.Contains(t, shown, public)
	}
}
