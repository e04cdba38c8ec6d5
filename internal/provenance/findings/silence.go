package findings

import (
	"regexp"
	"slices"
	"strings"

	"github.com/sluice-gitops/sluice/internal/provenance"
)

// ignoreComment matches "# sluice:ignore" and its optional list of codes.
var ignoreComment = regexp.MustCompile(`#\s*sluice:ignore\b((?:[ ,]+[a-z]+(?:-[a-z0-9]+)+)*)`)

// silenced reports whether a comment on the finding's line, or alone on the line above, turns it off.
func (a *analysis) silenced(finding Finding) bool {
	at := finding.Position
	holder := slices.IndexFunc(a.runs, func(run *provenance.Run) bool { return run.Source == at.Source && run.Tree().HasFile(at.File) })
	if holder < 0 || at.Line == 0 {
		return false
	}
	lines := a.runs[holder].Lines(at.File)
	for n := max(at.Line-1, 1); n <= min(at.Line, len(lines)); n++ {
		match := ignoreComment.FindStringSubmatch(lines[n-1])
		applies := n == at.Line || strings.HasPrefix(strings.TrimSpace(lines[n-1]), "#")
		if match == nil || !applies {
			continue
		}
		codes := strings.Fields(strings.ReplaceAll(match[1], ",", " "))
		if len(codes) == 0 || slices.Contains(codes, string(finding.Code)) {
			return true
		}
	}
	return false
}
