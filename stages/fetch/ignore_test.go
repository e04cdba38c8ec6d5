package fetch_test

import (
	"maps"
	"slices"
	"strings"
	"testing"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/test/kit/fetchtest"
	"github.com/sluice-gitops/sluice/test/kit/gitserver"
)

func TestIgnoreRules(t *testing.T) {
	for name, test := range map[string]struct {
		// rules maps a .sourceignore to its text; the other lists are paths with spaces between.
		rules                map[string]string
		ignore               *string
		files, kept, omitted string
	}{
		"the defaults drop images, CI and VCS files": {
			files: "a.yaml b/logo.png .github/x/ci.yaml b/.sops.yaml .gitignore",
			kept:  "a.yaml", omitted: ".github .gitignore b/.sops.yaml b/logo.png",
		},
		"a pattern in spec.ignore replaces all defaults but the VCS ones": {
			ignore: new("*.md"),
			files:  "a.md logo.png .github/ci.yaml .gitignore",
			kept:   ".github/ci.yaml logo.png", omitted: ".gitignore a.md",
		},
		"a pattern at any depth replaces them everywhere, and holds only below": {
			rules: map[string]string{"b/.sourceignore": "*.md"},
			files: "a.md b/a.md logo.png",
			kept:  "a.md b/.sourceignore logo.png", omitted: "b/a.md",
		},
		"comments alone keep the defaults": {
			ignore: new("# nothing\n\n"),
			files:  "a.yaml logo.png",
			kept:   "a.yaml", omitted: "logo.png",
		},
		"a negation reaches into an excluded folder": {
			ignore: new("/*\n!/deploy/prod/"),
			files:  "README.md src/a/main.go deploy/prod/a.yaml deploy/test/a.yaml",
			kept:   "deploy/prod/a.yaml", omitted: "README.md deploy/test src",
		},
		"a file in an excluded folder still counts, and outranks the one above": {
			rules: map[string]string{".sourceignore": "+a/", "+a/.sourceignore": "!keep.yaml"},
			files: "+a/keep.yaml +a/drop.yaml",
			kept:  "+a/keep.yaml .sourceignore", omitted: "+a/.sourceignore +a/drop.yaml",
		},
		"spec.ignore has the last word": {
			rules:  map[string]string{"a/.sourceignore": "*.yaml"},
			ignore: new("!x.yaml"),
			files:  "a/x.yaml a/y.yaml",
			kept:   "a/.sourceignore a/x.yaml", omitted: "a/y.yaml",
		},
	} {
		t.Run(name, func(t *testing.T) {
			files := map[string]string{}
			maps.Copy(files, test.rules)
			for path := range strings.FieldsSeq(test.files) {
				files[path] = path
			}
			onDisk := fetchtest.Folder(fetchtest.WriteFolder(t, files))
			onDisk.Folder.Ignore = test.ignore
			got := fetchtest.New().Fetch(t, onDisk)
			require.Equal(t, strings.Fields(test.kept), slices.Sorted(maps.Keys(got.Files)))
			require.Equal(t, strings.Fields(test.omitted), slices.Sorted(maps.Keys(got.Omitted)))

			_, repository := fetchtest.ServeGit(t, gitserver.Options{})
			fetchtest.Commit(t, repository, files)
			inGit := fetchtest.GitSource(repository.URL, sourcev1.GitRepositoryRef{Branch: "main"})
			inGit.Git.Spec.Ignore = test.ignore
			require.Equal(t, got.Digest, fetchtest.New().Fetch(t, inGit).Digest, "a commit and its checkout give one tree")
		})
	}
}
