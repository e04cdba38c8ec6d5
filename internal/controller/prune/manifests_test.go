package prune_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/api"
)

func TestAPruneWithAKustomizationThatAnEarlierCommitChanged(t *testing.T) {
	type files = map[string]string
	const object = "kind: ConfigMap\nmetadata:\n  name: web-config\n"
	for name, test := range map[string]struct {
		// earlier is what a commit writes once "b" is stuck. A later commit takes web-config from "a".
		earlier files
		waits   bool
	}{
		"a copy":           {files{"b/x.yaml": object}, true},
		"a copy in JSON":   {files{"b/x.json": `{"kind":"ConfigMap","metadata":{"name": "web-config"}}`}, true},
		"another name":     {files{"b/x.yaml": "{kind: ConfigMap, metadata: {name: web}}"}, false},
		"another kind":     {files{"b/x.yaml": "{kind: Secret, metadata: {name: web-config}}"}, false},
		"a copy elsewhere": {files{"shared/x.yaml": object, "b/kustomization.yaml": "resources: [../other]"}, false},
		"a base":           {files{"shared/x.yaml": object, "b/kustomization.yaml": "resources:\n- ../shared/\noops: ["}, true},
		"a base of a base": {files{
			"shared/x.yaml": object, "middle/Kustomization": "resources: [../shared/x.yaml, ../b]", "b/kustomization.yml": "components: [../middle]",
		}, true},
		"a remote base":          {files{"b/kustomization.yaml": "resources: [https://example.com/shared]"}, true},
		"a file of another type": {files{"b/x.txt": object, "b/kustomization.yaml": "resources: [x.txt]"}, true},
		"a patch of the name":    {files{"b/x.yaml": "{kind: ConfigMap, metadata: {name: x}}", "b/p.yaml": "[{op: replace, path: /metadata/name}]"}, true},
		"a child of the root":    {files{"shared/x.yaml": object, "b/x.yaml": "{kind: Kustomization, spec: {sourceRef: {}}}"}, true},
		"a prefix":               {files{"b/x.yaml": "{kind: ConfigMap, metadata: {name: config}}", "b/kustomization.yaml": "namePrefix: web-"}, true},
		"a variable":             {files{"b/x.yaml": "{kind: ConfigMap, metadata: {name: '${app}-config'}}"}, true},
		"another's variable":     {files{"b/x.yaml": "{kind: ConfigMap, metadata: {name: 'db-${part}'}}"}, false},
		"a generator":            {files{"b/kustomization.yaml": "configMapGenerator: [{name: web-config}]"}, true},
		"a HelmRelease":          {files{"b/x.yaml": "{kind: HelmRelease, metadata: {name: shop}}"}, true},
		"a child":                {files{"shared/x.yaml": object, "b/x.yaml": "{kind: Kustomization, spec: {path: ./shared}}"}, true},
		"an unrelated child":     {files{"shared/x.yaml": object, "b/x.yaml": "{kind: Kustomization, spec: {path: ./other}}"}, false},
	} {
		for way, stop := range map[string]func(*cluster){
			"suspended": func(c *cluster) { c.suspend("b", true) },
			"failing":   func(c *cluster) { c.commit(func(r revision) { r.setBroken("b", true) }) },
			"failing, with no render": func(c *cluster) {
				c.commit(func(r revision) { r.setBroken("b", true) })
				c.owners["b"].render = nil
			},
		} {
			t.Run(name+"/"+way, func(t *testing.T) {
				c, _, _ := withReleases(t)
				c.commit(func(r revision) { r.add("a", "web-config") })
				require.True(t, c.settle())
				stop(c)
				require.True(t, c.settle())
				c.commit(func(r revision) {
					for file, text := range test.earlier {
						r.write(file, text)
					}
				})
				require.True(t, c.settle())

				c.commit(func(r revision) { r.remove("web-config") })
				require.True(t, c.settle())
				require.Equal(t, test.waits, c.states()["web-config"] == api.DeletionUndecided)
				require.Equal(t, test.waits, len(c.deleted) == 0)
			})
		}
	}
}
