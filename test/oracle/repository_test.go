package oracle

import (
	"flag"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/internal/preview"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/test/kit/rendertest"
)

var (
	roots   = flag.String("root", "../../docs/examples/shop,../../docs/examples/tenants", "the checkouts to compare: globs, with commas between")
	entries = flag.String("entries", "cluster,clusters/*", "the folders in each to start from: globs, with commas between")
)

func TestRepository(t *testing.T) {
	for _, root := range folders(t, "", *roots) {
		for _, entry := range folders(t, root, *entries) {
			path, err := filepath.Rel(root, entry)
			require.NoError(t, err)
			t.Run(filepath.Join(filepath.Base(root), path), func(t *testing.T) {
				count := renderWithAllVariables(t, preview.Options{Root: root, Path: filepath.ToSlash(path)}).compareAll(t)
				t.Logf("%d runs equal, with %d objects; %d beyond the oracle", count.equal, count.objects, count.beyond)
				require.Zero(t, count.refused, "runs that fail in Flux too; is the root right?")
				require.Positive(t, count.objects)
			})
		}
	}
}

// folders returns the absolute paths of the folders that match patterns, from dir.
func folders(t *testing.T, dir, patterns string) (found []string) {
	t.Helper()
	for pattern := range strings.SplitSeq(patterns, ",") {
		absolute, err := filepath.Abs(filepath.Join(dir, pattern))
		require.NoError(t, err)
		matches, err := filepath.Glob(absolute)
		require.NoError(t, err)
		for _, match := range matches {
			if info, err := os.Stat(match); err == nil && info.IsDir() {
				found = append(found, match)
			}
		}
	}
	require.NotEmpty(t, found, "no folder matches %s", filepath.Join(dir, patterns))
	return found
}

var variableUse = regexp.MustCompile(`\$\{([A-Za-z_]\w*)`)

// renderWithAllVariables makes up a value for each variable that only a cluster
// or a key could give, since Flux cannot leave one as written.
func renderWithAllVariables(t *testing.T, options preview.Options) rendering {
	t.Helper()
	sluice := rendertest.Start(t)
	options.Variables = map[string]string{}
	for _, run := range render(t, sluice, options).runs {
		if slices.ContainsFunc(run.Notes, func(note stages.Finding) bool { return note.Code == stages.VariableUnknown }) {
			for _, use := range variableUse.FindAllStringSubmatch(asText(t, run.Objects), -1) {
				options.Variables[use[1]] = "made-up"
			}
		}
	}
	return render(t, sluice, options)
}
