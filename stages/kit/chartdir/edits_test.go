package chartdir_test

import (
	"context"
	"maps"
	"slices"
	"testing"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/stages/kit/chartdir"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
)

type files map[string]string

// tree uses each file's text as its digest.
func (f files) tree(folder string) (tree filetree.Tree) {
	for _, name := range slices.Sorted(maps.Keys(f)) {
		tree.Files = append(tree.Files, filetree.File{Path: folder + "/" + name, Digest: f[name], Size: int64(len(f[name]))})
	}
	return tree
}

type digestsAsContent struct{}

func (digestsAsContent) Get(_ context.Context, digest string) ([]byte, error) {
	return []byte(digest), nil
}

func TestEdits(t *testing.T) {
	packaged := files{"Chart.yaml": "as Helm writes it", "values.yaml": "a: 1", "templates/a.yaml": "a", "charts/db/templates/b.yaml": "b", ".helmignore": "*.bak"}
	for name, test := range map[string]struct {
		written     files
		valuesFiles []string
		want        string
		added       bool
	}{
		"nothing":                     {},
		"a template":                  {written: files{"templates/a.yaml": "new"}, want: "templates/a.yaml"},
		"a template, by three bytes":  {written: files{"templates/a.yaml": "abcd"}, want: "templates/a.yaml"},
		"a new template":              {written: files{"templates/c.yaml": "c"}, want: "templates/c.yaml", added: true},
		"a subchart's template":       {written: files{"charts/db/templates/b.yaml": "new"}, want: "charts/db/templates/b.yaml"},
		"the values":                  {written: files{"values.yaml": "a: 2"}, want: "values.yaml"},
		"a byte order mark":           {written: files{"templates/a.yaml": "\ufeffa"}},
		"an ignored file":             {written: files{"templates/a.bak": "old"}},
		"a document":                  {written: files{"README.md": "text"}},
		"Chart.yaml in its own style": {written: files{"Chart.yaml": "as a person writes it"}},
		"a packed subchart":           {written: files{"charts/db-1.0.0.tgz": "packed"}},
		"values that were merged":     {written: files{"values.yaml": "a: 2"}, valuesFiles: []string{"prod.yaml"}},
	} {
		t.Run(name, func(t *testing.T) {
			source := maps.Clone(packaged)
			maps.Copy(source, test.written)
			spec := sourcev1.HelmChartSpec{Chart: "./apps/chart/", ValuesFiles: test.valuesFiles}
			edits, err := chartdir.Edits(t.Context(), digestsAsContent{}, spec, source.tree("apps/chart"), packaged.tree("shop"))
			require.NoError(t, err)
			var want []filetree.Change
			if test.want != "" {
				want = append(want, filetree.Change{Path: "apps/chart/" + test.want, Added: test.added})
			}
			require.Equal(t, want, edits)
		})
	}
}

func TestAnEditedValuesFileIsAnEditOfTheChart(t *testing.T) {
	spec := sourcev1.HelmChartSpec{Chart: "chart", ValuesFiles: []string{"./env/prod.yaml"}}
	packaged := filetree.Tree{ValuesFiles: []filetree.File{{Path: "./env/prod.yaml", Digest: "old"}}}
	for text, want := range map[string][]filetree.Change{"old": nil, "new": {{Path: "env/prod.yaml"}}} {
		edits, err := chartdir.Edits(t.Context(), digestsAsContent{}, spec, files{"prod.yaml": text}.tree("env"), packaged)
		require.NoError(t, err)
		require.Equal(t, want, edits)
	}
}
