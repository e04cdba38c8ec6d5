package findings_test

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"
	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/internal/preview"
	"github.com/sluice-gitops/sluice/internal/provenance/findings"
	"github.com/sluice-gitops/sluice/internal/schema"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/test/kit/rendertest"
	"github.com/sluice-gitops/sluice/test/kit/treegen"
)

var update = flag.Bool("update", false, "rewrite each case's want from what the code says")

// A case in testdata/ is a repository laid over testdata/common.txt, with these special names:
//
//	spec:DIR/NAME  the rest of the spec of the Kustomization NAME, kept in DIR, that renders the folder NAME
//	release:DIR/NAME  the rest of the spec of the HelmRelease shop/NAME, kept in DIR
//	want           the verdicts and findings
//	fixN/FILE      the repository after following a fix that is given in words; empty deletes FILE
//
// A case named release-* also has testdata/chart.txt, and is rendered with its charts.
// A case named schema-* has its objects validated.
// Every fix must make its finding go away, with no patch left unmatched.
func TestCases(t *testing.T) {
	common, err := txtar.ParseFile("testdata/common.txt")
	require.NoError(t, err)
	chart, err := txtar.ParseFile("testdata/chart.txt")
	require.NoError(t, err)
	files, err := filepath.Glob("testdata/*.txtar")
	require.NoError(t, err)
	sluice := rendertest.Start(t)
	for _, file := range files {
		t.Run(strings.TrimSuffix(filepath.Base(file), ".txtar"), func(t *testing.T) {
			archive, err := txtar.ParseFile(file)
			require.NoError(t, err)
			base := common.Files
			if strings.HasPrefix(filepath.Base(file), "release-") {
				base = slices.Concat(base, chart.Files)
			}
			explain := func(tree treegen.Tree) *findings.Report { return explainTree(t, sluice, tree, optionsFor(file)) }
			tree, fixes := unpack(slices.Concat(base, archive.Files))
			report := explain(tree)
			checkWant(t, file, archive, summarize(report))

			for _, run := range report.Runs {
				for _, finding := range run.Findings {
					if finding.Injected {
						finding.Edits = nil // its text stands inside the parent's patch
					}
					for _, edit := range finding.Edits {
						requireMended(t, explain(applyEdit(t, tree, finding.Position, edit)), finding.Code)
					}
					if finding.Severity == stages.Warning && len(finding.Edits) == 0 {
						require.NotEmpty(t, fixes, "the case must try this fix: %s", finding.Fix)
					}
				}
			}
			for _, fix := range fixes {
				mended := maps.Clone(tree)
				maps.Copy(mended, fix)
				maps.DeleteFunc(mended, func(_, content string) bool { return content == "" })
				requireMended(t, explain(mended), "")
			}
		})
	}
}

func optionsFor(file string) findings.Options {
	if strings.HasPrefix(filepath.Base(file), "schema-") {
		return findings.Options{Schemas: schema.New("")}
	}
	return findings.Options{}
}

func unpack(files []txtar.File) (tree treegen.Tree, fixes map[string]treegen.Tree) {
	tree, fixes = treegen.Tree{}, map[string]treegen.Tree{}
	for _, file := range files {
		into, name, content := tree, file.Name, string(file.Data)
		if fix, rest, _ := strings.Cut(name, "/"); strings.HasPrefix(fix, "fix") {
			if fixes[fix] == nil {
				fixes[fix] = treegen.Tree{}
			}
			into, name = fixes[fix], rest
		}
		if place, isSpec := strings.CutPrefix(name, "spec:"); isSpec {
			name, content = place+".yaml", kustomization(filepath.Base(place), content)
		}
		if place, isSpec := strings.CutPrefix(name, "release:"); isSpec {
			name, content = place+".yaml", helmRelease(filepath.Base(place), content)
		}
		into[name] = content
	}
	delete(tree, "want")
	return tree, fixes
}

// kustomization puts the first line of spec on line 11.
func kustomization(name, spec string) string {
	text := fmt.Sprintf(`apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: %[1]s
  namespace: flux-system
spec:
  interval: 1m
  prune: true
  path: ./%[1]s
  sourceRef: {kind: GitRepository, name: flux-system}
`, name)
	return text + indented(spec)
}

// helmRelease puts the first line of spec on line 6.
func helmRelease(name, spec string) string {
	return `apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: ` + name + `, namespace: shop}
spec:
  chart: {spec: {chart: ./chart, sourceRef: {kind: GitRepository, name: flux-system, namespace: flux-system}}}
` + indented(spec)
}

func indented(lines string) (text string) {
	for line := range strings.Lines(lines) {
		text += "  " + line
	}
	return text
}

func explainTree(t *testing.T, sluice *preview.Previewer, tree treegen.Tree, options findings.Options) *findings.Report {
	t.Helper()
	root := t.TempDir()
	require.NoError(t, tree.Write(root))
	runs, err := sluice.Render(t.Context(), preview.Options{Root: root, Path: treegen.Entry, Offline: true, Charts: tree["chart/Chart.yaml"] != ""})
	require.NoError(t, err)
	report, err := findings.Explain(runs, options)
	require.NoError(t, err)
	return report
}

func summarize(report *findings.Report) string {
	var text strings.Builder
	for _, run := range report.Runs {
		if run.Error != "" {
			fmt.Fprintf(&text, "%s: error: %s\n", run.Run.Label(), run.Error)
		}
		for _, patch := range run.Patches {
			fmt.Fprintf(&text, "%s: patch %s %s in %s\n", run.Run.Label(), patch.At, patch.Verdict, patch.Stage)
		}
		for _, entry := range run.Entries {
			fmt.Fprintf(&text, "%s: %s %s %s\n", run.Run.Label(), entry.Name, entry.At, entry.Verdict)
		}
		for _, finding := range run.Findings {
			fmt.Fprintf(&text, "%s: %s %s %s\n  %s\n  fix: %s\n", run.Run.Label(), finding.Severity, finding.Code, finding.At, finding.Message, finding.Fix)
		}
	}
	return strings.ReplaceAll(text.String(), "flux-system/", "")
}

func checkWant(t *testing.T, file string, archive *txtar.Archive, got string) {
	t.Helper()
	want := &archive.Files[slices.IndexFunc(archive.Files, func(file txtar.File) bool { return file.Name == "want" })]
	if *update {
		want.Data = []byte(got)
		require.NoError(t, os.WriteFile(file, txtar.Format(archive), 0o644))
	}
	require.Equal(t, string(want.Data), got)
}

// requireMended allows no warning with code, or none at all for "".
func requireMended(t *testing.T, report *findings.Report, code stages.Code) {
	t.Helper()
	for _, run := range report.Runs {
		require.Empty(t, run.Error)
		for _, finding := range run.Findings {
			if finding.Severity == stages.Warning {
				require.False(t, code == "" || code == finding.Code || finding.Code == stages.PatchUnmatched, "after the fix:\n%s", summarize(report))
			}
		}
	}
}
