package oracle

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fluxcd/pkg/kustomize"
	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/internal/preview"
	"github.com/sluice-gitops/sluice/test/kit/gitserver"
	"github.com/sluice-gitops/sluice/test/kit/rendertest"
)

func configMap(name string) string {
	return "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: " + name + "\ndata:\n  key: value\n"
}

// serveRemotes returns what fills in $REPO, $WEB and $FIRST, which is the hash of an old commit.
func serveRemotes(t *testing.T) *strings.Replacer {
	files := map[string]string{
		"/object.yaml":      configMap("downloaded"),
		"/deep/down/o.yaml": configMap("deep"),
		"/deep/down/b.yaml": "kind: a: b",
		"/patch.yaml":       strings.Replace(configMap("app"), "value", "patched", 1),
		"/ops.yaml":         "- {op: add, path: /data/added, value: by-url}",
		"/settings.env":     "COLOUR=blue",
		"/specs.yaml":       "namePrefix: [{kind: ConfigMap, path: data/key}]",
		"/prefixer.yaml":    "{apiVersion: builtin, kind: PrefixTransformer, metadata: {name: p}, prefix: p-, fieldSpecs: [{path: metadata/name}]}",
		"/replace.yaml":     "{source: {name: app}, targets: [{select: {name: app}, fieldPaths: [data.key]}]}",
	}
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		content, found := files[r.URL.Path]
		if !found {
			w.WriteHeader(http.StatusNotFound)
		}
		_, _ = w.Write([]byte(content + r.URL.Query().Get("more")))
	}))
	t.Cleanup(web.Close)
	server, err := gitserver.Start(gitserver.Options{})
	require.NoError(t, err)
	t.Cleanup(server.Close)
	commit := func(repository *gitserver.Repository, change gitserver.Change) string {
		hash, err := repository.Commit(change)
		require.NoError(t, err)
		return hash
	}
	library, err := server.Create("library")
	require.NoError(t, err)
	vendored := commit(library, gitserver.Change{Files: map[string]string{"kustomization.yaml": "resources: [lib.yaml]", "lib.yaml": configMap("library")}})
	repository, err := server.Create("bases")
	require.NoError(t, err)
	first := commit(repository, gitserver.Change{Submodules: map[string]string{"vendor": vendored}, Files: map[string]string{
		".gitmodules":                  "[submodule \"vendor\"]\npath = vendor\nurl = ../library.git\n",
		".sourceignore":                "*.yaml",
		"kustomization.yaml":           "resources: [app]",
		"app/kustomization.yaml":       "resources: [app.yaml]\nconfigMapGenerator: [{name: made, literals: [a=b]}]",
		"app/app.yaml":                 configMap("app"),
		"overlay/kustomization.yaml":   "resources: [../app]\nnameSuffix: -overlay",
		"component/kustomization.yaml": "kind: Component\ncommonAnnotations: {from: component}",
		"nested/kustomization.yaml":    "resources: [" + library.URL + ", " + web.URL + "/object.yaml, '" + repository.URL + "?ref=v1']",
		"sideways/kustomization.yaml":  "resources: [../app/app.yaml]",
		"escape/kustomization.yaml":    "resources: [../../local]",
		"loop/kustomization.yaml":      "resources: [" + repository.URL + "//loop]",
		"upward/kustomization.yaml":    "resources: [..]",
		"bare/object.yaml":             configMap("bare"),
	}})
	require.NoError(t, repository.Tag("v1"))
	commit(repository, gitserver.Change{Files: map[string]string{"app/app.yaml": configMap("app") + "  newer: 'yes'\n"}})
	return strings.NewReplacer("$REPO", repository.URL, "$WEB", web.URL, "$FIRST", first)
}

func TestRemotesEqualKustomizes(t *testing.T) {
	remotes, sluice := serveRemotes(t), rendertest.Start(t)
	for _, variable := range gitserver.Environment() {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
	hushKustomize(t)
	const app = "resources: [$REPO//app]\n"
	for name, test := range map[string]struct{ kustomization, refusal string }{
		"the top of a repository":      {"resources: [$REPO]", ""},
		"a folder at a tag":            {"resources: ['$REPO//app?ref=v1']", ""},
		"a folder after .git":          {"resources: ['git::$REPO/overlay?version=main&timeout=60']", ""},
		"an old commit":                {"bases: ['$REPO//app?ref=$FIRST']", ""},
		"a submodule":                  {"resources: [$REPO//vendor]", ""},
		"remotes within a remote":      {"resources: [$REPO//nested]", ""},
		"a remote below a local base":  {"resources: [../local]", ""},
		"a component":                  {app + "components: [$REPO//component]", ""},
		"files as resources":           {"resources: [$WEB/object.yaml, $WEB/deep/down/o.yaml]", ""},
		"patches":                      {app + "patches: [{path: $WEB/patch.yaml}]\npatchesJson6902: [{path: $WEB/ops.yaml, target: {version: v1, kind: ConfigMap, name: app}}]", ""},
		"a strategic merge":            {app + "patchesStrategicMerge: [$WEB/patch.yaml]", ""},
		"a generator's files":          {"configMapGenerator: [{name: g, envs: [$WEB/settings.env], files: [$WEB/ops.yaml, named=$WEB/patch.yaml]}]", ""},
		"URLs that differ in a query":  {"configMapGenerator: [{name: a, envs: ['$WEB/settings.env?more=A']}, {name: b, envs: ['$WEB/settings.env?more=B']}]", ""},
		"configurations, replacements": {app + "namePrefix: x-\nconfigurations: [$WEB/specs.yaml]\nreplacements: [{path: $WEB/replace.yaml}]", ""},
		"a transformer":                {app + "transformers: [$WEB/prefixer.yaml]", ""},
		"a transformer's own file":     {app + "transformers: [patcher.yaml]", ""},
		"an inline transformer's file": {app + "transformers: ['{apiVersion: builtin, kind: PatchTransformer, metadata: {name: p}, path: \"$WEB/patch.yaml\"}']", ""},

		"no submodules":                  {"resources: ['$REPO//vendor?submodules=false']", "submodule that was not fetched"},
		"a file beside its folder":       {"resources: [$REPO//sideways]", "only files in or below its folder"},
		"a base outside the repository":  {"resources: [$REPO//escape]", "escape/kustomization.yaml:1: resources[0]: ../../local is outside http"},
		"a cycle of URLs":                {"resources: [$REPO//loop]", "cycle"},
		"a cycle of folders":             {"resources: [$REPO//upward]", "cycle"},
		"a folder with no kustomization": {"resources: [$REPO//bare]", "has no kustomization.yaml"},
		"a missing tag":                  {"\nresources: ['$REPO?ref=v9']", `root/kustomization.yaml:2: resources[0]: it is not a file`},
		"a missing file":                 {"resources: [$WEB/gone.yaml]", "404"},
		"a broken file":                  {"resources: [$WEB/deep/down/b.yaml]", "/deep/down/b.yaml:1: invalid YAML"},
	} {
		t.Run(name, func(t *testing.T) {
			root := t.TempDir()
			for file, content := range map[string]string{
				"root/kustomization.yaml":  test.kustomization + "\nbuildMetadata: [originAnnotations, transformerAnnotations]\n",
				"root/patcher.yaml":        "{apiVersion: builtin, kind: PatchTransformer, metadata: {name: p}, path: '$WEB/patch.yaml'}",
				"local/kustomization.yaml": "resources: [$REPO//overlay]",
			} {
				require.NoError(t, os.MkdirAll(filepath.Join(root, filepath.Dir(file)), 0o700))
				require.NoError(t, os.WriteFile(filepath.Join(root, file), []byte(remotes.Replace(content)), 0o600))
			}
			runs, err := sluice.Render(t.Context(), preview.Options{Root: root, Path: "root"})
			require.NoError(t, err)
			built, err := kustomize.SecureBuild(root, filepath.Join(root, "root"), true)
			if test.refusal != "" {
				require.Error(t, err, "kustomize refuses it too")
				require.Contains(t, runs[0].Error, test.refusal)
				return
			}
			require.NoError(t, err)
			require.Empty(t, runs[0].Error)
			want, err := read(built)
			require.NoError(t, err)
			require.NotEmpty(t, want)
			require.Equal(t, asText(t, want), asText(t, runs[0].Objects))
		})
	}
}
