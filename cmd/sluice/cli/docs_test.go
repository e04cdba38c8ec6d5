package cli

import (
	"cmp"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	// example is a console block whose first line runs sluice on docs/examples.
	example = regexp.MustCompile("(?s)```console\n\\$ (?:go run \\./cmd/)?sluice ([^\n]*docs/examples/[^\n]*)\n(.*?)```")
	// excerpt is a YAML block whose first line names the file that it is from.
	excerpt     = regexp.MustCompile("(?s)```yaml\n# (docs/examples/[^\n]*)\n(.*?)```")
	findingCode = regexp.MustCompile(`Code = "([a-z-]+)"`)

	codeBlock    = regexp.MustCompile("(?ms)^ *```.*?^ *```")
	markdownLink = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	heading      = regexp.MustCompile(`(?m)^#+ (.*)$`)
	// notInAnchor matches what GitHub drops from a heading to make its anchor.
	notInAnchor = regexp.MustCompile(`[^\pL\pN _-]`)
)

func TestManualShowsWhatSluiceDoes(t *testing.T) {
	t.Chdir("../../..")
	t.Setenv("COLUMNS", "100")
	ran := 0
	for _, page := range manualPages(t) {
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
	checks, err := filepath.Glob("../../../internal/provenance/findings/*.go")
	require.NoError(t, err)
	require.NotEmpty(t, checks)
	var codes [][]string
	for _, file := range append(checks, "../../../stages/finding.go") {
		codes = append(codes, findingCode.FindAllStringSubmatch(read(t, file), -1)...)
	}
	require.NotEmpty(t, codes)
	for _, code := range codes {
		require.Contains(t, read(t, "../../../docs/reference/findings.md"), "| `"+code[1]+"` |")
	}
}

func TestManualLinksResolve(t *testing.T) {
	t.Chdir("../../..")
	checked := 0
	for _, page := range manualPages(t) {
		for _, link := range markdownLink.FindAllStringSubmatch(prose(t, page), -1) {
			if strings.Contains(link[1], "://") {
				continue
			}
			checked++
			path, anchor, hasAnchor := strings.Cut(link[1], "#")
			target := page
			if path != "" {
				target = filepath.Join(filepath.Dir(page), path)
			}
			_, err := os.Stat(target)
			if assert.NoError(t, err, "%s links to %s", page, link[1]) && hasAnchor {
				assert.Contains(t, anchors(t, target), anchor, "%s links to %s", page, link[1])
			}
		}
	}
	require.NotZero(t, checked)
}

// manualPages lists the Markdown files at the repository's root and below docs.
// The root must be the working directory.
func manualPages(t *testing.T) []string {
	t.Helper()
	pages, err := filepath.Glob("*.md")
	require.NoError(t, err)
	err = filepath.WalkDir("docs", func(path string, _ fs.DirEntry, err error) error {
		if filepath.Ext(path) == ".md" {
			pages = append(pages, path)
		}
		return err
	})
	require.NoError(t, err)
	return pages
}

// prose returns a page without its code blocks.
func prose(t *testing.T, page string) string {
	t.Helper()
	return codeBlock.ReplaceAllString(read(t, page), "")
}

// anchors returns the anchors that GitHub gives to a page's headings.
func anchors(t *testing.T, page string) []string {
	t.Helper()
	var names []string
	for _, match := range heading.FindAllStringSubmatch(prose(t, page), -1) {
		name := notInAnchor.ReplaceAllString(strings.ToLower(match[1]), "")
		names = append(names, strings.ReplaceAll(name, " ", "-"))
	}
	return names
}

func read(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(content)
}
