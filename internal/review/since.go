package review

import (
	"regexp"
	"slices"

	"github.com/sluice-gitops/sluice/stages"
)

// lineNumber matches the line in a position, which an unrelated edit can change.
var lineNumber = regexp.MustCompile(`(\.\w+):\d+`)

func withoutLines(text string) string { return lineNumber.ReplaceAllString(text, "$1") }

// Since leaves out the findings that an earlier revision has too, and marks the failures that it has.
// Each earlier finding accounts for one, so that a second copy of an old mistake is new.
func (c Check) Since(earlier Check) Check {
	sharesRun := func(a, b *Finding) bool {
		return slices.ContainsFunc(a.Runs, func(run string) bool { return slices.Contains(b.Runs, run) })
	}
	sameMessage := func(a, b *Finding) bool { return withoutLines(a.Message) == withoutLines(b.Message) }
	sameLine := func(a, b *Finding) bool {
		return a.Position.File == b.Position.File && a.Line == b.Line && a.Target == b.Target
	}
	// The surest matches come first. Between two revisions a file can move, a cause can change, and a run can get a new name.
	matchers := []func(a, b *Finding) bool{
		func(a, b *Finding) bool { return sharesRun(a, b) && sameLine(a, b) && sameMessage(a, b) },
		func(a, b *Finding) bool { return sharesRun(a, b) && sameMessage(a, b) && a.Target == b.Target },
		func(a, b *Finding) bool { return sharesRun(a, b) && sameLine(a, b) && a.Target != "" },
		func(a, b *Finding) bool { return sameLine(a, b) && sameMessage(a, b) },
	}
	unmatched := map[stages.Code][]*Finding{}
	for _, old := range earlier.Findings {
		unmatched[old.Code] = append(unmatched[old.Code], old)
	}
	c.Findings = slices.Clone(c.Findings)
	for _, matches := range matchers {
		c.Findings = slices.DeleteFunc(c.Findings, func(finding *Finding) bool {
			i := slices.IndexFunc(unmatched[finding.Code], func(old *Finding) bool { return old.Severity == finding.Severity && matches(old, finding) })
			if i < 0 {
				return false
			}
			unmatched[finding.Code] = slices.Delete(unmatched[finding.Code], i, i+1)
			if finding.Severity == stages.Warning {
				c.Old++
			}
			return true
		})
	}
	markOld(c.Failures, earlier.Failures)
	return c
}

// markOld marks the failures that all their clusters had before.
func markOld(failures, earlier []*Failure) {
	for _, failure := range failures {
		var found bool
		var clusters []string
		for _, old := range earlier {
			if old.Run == failure.Run && withoutLines(old.Error) == withoutLines(failure.Error) {
				found = true
				clusters = union(clusters, old.Clusters)
			}
		}
		failure.Old = found && len(union(slices.Clone(clusters), failure.Clusters)) == len(clusters)
	}
}
