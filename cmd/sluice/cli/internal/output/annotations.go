package output

import (
	"fmt"
	"strings"

	"github.com/sluice-gitops/sluice/internal/review"
)

// annotation is a finding or a failure, for a code review tool.
type annotation struct {
	// level is error, warning or note.
	level, rule, message string
	// file is relative to the repository, and empty for a place outside it.
	file string
	line int
}

func annotations(check review.Check) []annotation {
	var all []annotation
	for _, failure := range check.Failures {
		if !failure.Old {
			message := failure.Run + " failed" + inClusters(failure.Clusters) + ": " + failure.Error
			all = append(all, annotation{level: "error", rule: "run-failed", message: message, file: failure.Place.File, line: failure.Place.Line})
		}
	}
	for _, finding := range check.Folded() {
		a := annotation{level: string(finding.Severity), rule: string(finding.Code), message: finding.Message, file: finding.Place.File, line: finding.Place.Line}
		if a.file == "" && finding.At != "" {
			a.message = finding.At + " in " + finding.Source + ": " + a.message
		}
		if finding.Fix != "" {
			a.message += "\nFix: " + finding.Fix
		}
		if len(finding.Clusters) > 0 {
			a.message += "\nClusters: " + listSome(finding.Clusters)
		}
		all = append(all, a)
	}
	return all
}

// workflowCommand returns the line that makes GitHub Actions show the annotation.
func (a annotation) workflowCommand() string {
	data := strings.NewReplacer("%", "%25", "\r", "%0D", "\n", "%0A")
	property := strings.NewReplacer("%", "%25", "\r", "%0D", "\n", "%0A", ":", "%3A", ",", "%2C")
	properties := "title=" + property.Replace(a.rule)
	if a.file != "" {
		properties = fmt.Sprintf("file=%s,line=%d,%s", property.Replace(Printable(a.file)), max(a.line, 1), properties)
	}
	return fmt.Sprintf("::%s %s::%s\n", strings.Replace(a.level, "note", "notice", 1), properties, data.Replace(Printable(a.message)))
}
