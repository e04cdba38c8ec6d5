package layout_test

import (
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/internal/buildfiles"
	"github.com/sluice-gitops/sluice/internal/layout"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
)

type files map[string]string

func flux(name, path string) string { return fluxFrom("GitRepository", "flux-system", name, path) }

func fluxFrom(kind, source, name, path string) string {
	return "---\napiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization\nmetadata: {name: " + name + "}\nspec: {path: '" + path + "', sourceRef: {kind: " + kind + ", name: " + source + "}}\n"
}

func TestFind(t *testing.T) {
	const object = "{apiVersion: v1, kind: ConfigMap}"
	cluster := func(folder, root string, by layout.Sign) layout.Cluster {
		return layout.Cluster{Folder: folder, Root: root, By: by}
	}
	for name, test := range map[string]struct {
		files files
		want  []layout.Cluster
	}{
		"no Flux objects": {files{"a/a.yaml": object}, nil},
		"bootstrapped, and not yet": {
			files{"clusters/a/flux-system/gotk-sync.yaml": flux("flux-system", "./clusters/a"), "clusters/b/flux-system/gotk-sync.yaml": "# to be generated"},
			[]layout.Cluster{cluster("clusters/a", ".", layout.BySyncFile), cluster("clusters/b", ".", layout.BySyncFile)},
		},
		"beside a bootstrapped one, but no application that is switched off": {
			files{
				"clusters/a/flux-system/gotk-sync.yaml": flux("flux-system", "clusters/a"), "clusters/b/apps.yaml": flux("apps", "apps"),
				"apps/kustomization.yaml": "resources: []", "old/web/ks.yaml": flux("web", "old/web/app"),
			},
			[]layout.Cluster{cluster("clusters/a", ".", layout.BySyncFile), cluster("clusters/b", ".", layout.ByUnrendered)},
		},
		"a gotk-sync.yaml that clusters share": {
			files{
				"base/flux-system/gotk-sync.yaml": flux("flux-system", "./overridden"), "base/flux-system/kustomization.yaml": "resources: [gotk-sync.yaml]",
				"a/kustomization.yaml": "resources: [../base/flux-system]", "b/kustomization.yaml": "resources: [../base/flux-system]",
			},
			[]layout.Cluster{cluster("a", ".", layout.ByUnrendered), cluster("b", ".", layout.ByUnrendered)},
		},
		"a FluxInstance": {
			files{"setup/flux.yaml": "{apiVersion: fluxcd.controlplane.io/v1, kind: FluxInstance, spec: {sync: {url: 'oci://a/b', path: ./clusters/a}}}", "clusters/a/a.yaml": object},
			[]layout.Cluster{{Folder: "clusters/a", Root: ".", URL: "oci://a/b", By: layout.ByFluxInstance, Syncs: []string{"setup/flux.yaml"}}},
		},
		"the values of its chart, for a subfolder": {
			files{"k8s/flux/values.yaml": "instance: {sync: {path: clusters/a}}", "k8s/clusters/a/a.yaml": object},
			[]layout.Cluster{{Folder: "k8s/clusters/a", Root: "k8s", By: layout.ByFluxInstance, Syncs: []string{"k8s/flux/values.yaml"}}},
		},
		"overlays whose patch names themselves": {
			files{
				"flux/base.yaml": flux("root", "clusters/${name}"), "clusters/base/kustomization.yaml": "resources: [../../flux/base.yaml]",
				"clusters/a/kustomization.yaml": "{resources: [../base], patches: [{path: ../../flux/a.yaml}]}", "flux/a.yaml": flux("root", "clusters/a"),
				"clusters/b/kustomization.yaml": "{resources: [../base], patches: [{path: ../../flux/b.yaml}]}", "flux/b.yaml": flux("root", "clusters/b"),
			},
			[]layout.Cluster{cluster("clusters/a", ".", layout.BySelf), cluster("clusters/b", ".", layout.BySelf)},
		},
		"nested Kustomizations are no clusters": {
			files{"top/ks.yaml": flux("apps", "apps/${env}"), "apps/dev/kustomization.yaml": "resources: [web.yaml]", "apps/dev/web.yaml": flux("web", "web"), "apps/dev/off/ks.yaml": flux("off", "off")},
			[]layout.Cluster{cluster("top", ".", layout.ByUnrendered)},
		},
		"nor is an application whose folder holds its Kustomization": {
			files{"top/ks.yaml": flux("apps", "apps"), "apps/web/ks.yaml": flux("web", "apps/web")},
			[]layout.Cluster{cluster("top", ".", layout.ByUnrendered)},
		},
		"the folders of one cluster, and those of two": {
			files{"clusters/a/apps/ks.yaml": flux("apps", "x"), "clusters/a/infra/ks.yaml": flux("infra", "y"), "clusters/eu/b/ks.yaml": flux("apps", "x"), "clusters/eu/c/ks.yaml": flux("apps", "x")},
			[]layout.Cluster{cluster("clusters/a", ".", layout.ByUnrendered), cluster("clusters/eu/b", ".", layout.ByUnrendered), cluster("clusters/eu/c", ".", layout.ByUnrendered)},
		},
		"a source that is a subfolder": {
			files{"k8s/cluster/ks.yaml": flux("a", "./a"), "k8s/a/a.yaml": object},
			[]layout.Cluster{cluster("k8s/cluster", "k8s", layout.ByUnrendered)},
		},
		"a path of another source does not make a subfolder the source": {
			files{"clusters/staging/ks.yaml": fluxFrom("ExternalArtifact", "apps", "a", "./staging") + fluxFrom("GitRepository", "team", "b", "./staging")},
			[]layout.Cluster{cluster("clusters/staging", ".", layout.ByUnrendered)},
		},
		"invalid YAML": {files{"cluster/ks.yaml": flux("a", "a") + "x: ["}, []layout.Cluster{cluster("cluster", ".", layout.ByUnrendered)}},
	} {
		t.Run(name, func(t *testing.T) {
			index := &buildfiles.Index{Read: func(file string) string { return test.files[file] }}
			for _, file := range slices.Sorted(maps.Keys(test.files)) {
				index.Tree.Files = append(index.Tree.Files, filetree.File{Path: file})
			}
			require.Equal(t, test.want, layout.Find(index))
		})
	}
}
