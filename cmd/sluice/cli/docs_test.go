package cli

import (
	"cmp"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var (
	// example is a console block whose first line runs sluice on docs/examples.
	example = regexp.MustCompile("(?s)```console\n\\$ (?:go run \\./cmd/)?sluice ([^\n]*docs/examples/[^\n]*)\n(.*?)```")
	// excerpt is a YAML block whose first line names the file that it is from.
	excerpt     = regexp.MustCompile("(?s)```yaml\n# (docs/examples/[^\n]*)\n(.*?)```")
	findingCode = regexp.MustCompile(`Code = "([a-z-]+)"`)
)

func TestManualShowsWhatSluiceDoes(t *testing.T) {
	t.Chdir("../../..")
	t.Setenv("COLUMNS", "100")
	pages, err := filepath.Glob("docs/*.md")
	require.NoError(t, err)
	ran := 0
	for _, page := range append(pages, "README.md") {
		text := read(t, page)
		for _, block := range excerpt.FindAllStringSubmatch(text, -1) {
			require.Contains(t, read(t, block[1]), block[2], page)
		}
		actual := example.ReplaceAllStringFunc(text, func(block string) string {
			ran++
			command, _, _ := strings.Cut(strings.TrimPrefix(block, "```console\n"), "\n")
			return "```console\n" + command + "\n" + printed(t, example.FindStringSubmatch(block)[1]) + "```"
		})
		if *update {
			require.NoError(t, os.WriteFile(page, []byte(actual), 0o644))
		} else {
			require.Equal(t, text, actual, "%s is stale: run this test with -update", page)
		}
	}
	require.NotZero(t, ran)
}

func printed(t *testing.T, arguments string) string {
	t.Helper()
	var out strings.Builder
	root := newRootCommand()
	root.SetOut(&out)
	root.SetErr(&out)
	root.SetArgs(strings.Fields(arguments))
	require.ErrorIs(t, cmp.Or(root.ExecuteContext(t.Context()), errReported), errReported)
	return out.String()
}

func TestEveryFindingIsDocumented(t *testing.T) {
	codes := findingCode.FindAllStringSubmatch(read(t, "../../../stages/finding.go"), -1)
	require.NotEmpty(t, codes)
	for _, code := range codes {
		require.Contains(t, read(t, "../../../docs/findings.md"), "| `"+code[1]+"` |")
	}
}

func read(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(content)
}
