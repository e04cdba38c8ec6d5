package output

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/sluice-gitops/sluice/internal/preview"
	"github.com/sluice-gitops/sluice/internal/provenance/findings"
	"github.com/sluice-gitops/sluice/stages"
)

// annotation is a finding or a failure, for a code review tool.
type annotation struct {
	// level is error, warning or note.
	level, rule, message string
	// file is relative to the checkout, and empty for a place outside it.
	file string
	line int
}

// errorPlace matches the FILE[:LINE] at the start of a run's error.
var errorPlace = regexp.MustCompile(`^([^\s:]+\.\w+)(?::(\d+))?: `)

func annotations(report *findings.Report, found []*Finding, checkout preview.Options) []annotation {
	var all []annotation
	for _, run := range report.Runs {
		if run.Error == "" {
			continue
		}
		a := annotation{level: "error", rule: "run-failed", message: run.Name + " failed: " + run.Error}
		if match := errorPlace.FindStringSubmatch(run.Error); match != nil {
			a.line, _ = strconv.Atoi(match[2])
			a.file = pathInCheckout(checkout, stages.Position{Source: run.Run.SourceOf(match[1]), File: match[1]})
		}
		all = append(all, a)
	}
	for _, finding := range found {
		a := annotation{level: string(finding.Severity), rule: string(finding.Code), message: finding.Message, file: pathInCheckout(checkout, finding.Position), line: finding.Position.Line}
		if a.file == "" && finding.At != "" {
			a.message = finding.At + " in " + finding.Source + ": " + a.message
		}
		if finding.Fix != "" {
			a.message += "\nFix: " + finding.Fix
		}
		all = append(all, a)
	}
	return all
}

// pathInCheckout returns the path of a position's file in the checkout, or "" if the file is outside it.
func pathInCheckout(checkout preview.Options, at stages.Position) string {
	if at.Source == preview.Checkout {
		return at.File
	}
	folder, mapped := checkout.Folders[at.Source]
	relative, err := filepath.Rel(checkout.Root, filepath.Join(folder, at.File))
	if !mapped || err != nil || !filepath.IsLocal(relative) {
		return ""
	}
	return filepath.ToSlash(relative)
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
