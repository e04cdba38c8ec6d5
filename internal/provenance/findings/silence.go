package findings

import (
	"regexp"
	"slices"
	"strings"

	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/stages"
)

// ignoreComment matches "# sluice:ignore" and its optional list of codes.
var ignoreComment = regexp.MustCompile(`#\s*sluice:ignore\b((?:[ ,]+[a-z]+(?:-[a-z0-9]+)+)*)`)

// silenced reports whether a comment on the finding's line, or alone on the line above, turns it off.
func (a *analysis) silenced(finding Finding) bool {
	above := finding.Position
	above.Line--
	lines := []string{a.lineAt(finding.Position)}
	if line := a.lineAt(above); strings.HasPrefix(strings.TrimSpace(line), "#") {
		lines = append(lines, line)
	}
	return slices.ContainsFunc(lines, func(line string) bool {
		match := ignoreComment.FindStringSubmatch(line)
		if match == nil {
			return false
		}
		codes := strings.Fields(strings.ReplaceAll(match[1], ",", " "))
		return len(codes) == 0 || slices.Contains(codes, string(finding.Code))
	})
}

// lineAt returns the text at an absolute position, or "" if no run has that line.
func (a *analysis) lineAt(at stages.Position) string {
	holder := slices.IndexFunc(a.runs, func(run *provenance.Run) bool { return run.Source == at.Source && run.Tree().HasFile(at.File) })
	if holder < 0 || at.Line < 1 {
		return ""
	}
	if lines := a.runs[holder].Lines(at.File); at.Line <= len(lines) {
		return lines[at.Line-1]
	}
	return ""
}
