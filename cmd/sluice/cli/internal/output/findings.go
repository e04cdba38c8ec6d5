package output

import (
	"cmp"
	"fmt"

	"github.com/sluice-gitops/sluice/internal/provenance/findings"
	"github.com/sluice-gitops/sluice/internal/review"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/phrase"
)

// placeColumn is where a finding's position starts, if its title leaves room.
const placeColumn = 60

// Finding prints a finding's position, cause and fix.
func (p *Printer) Finding(finding findings.Finding) {
	severity := yellow("warning")
	if finding.Severity == stages.Note {
		severity = cyan("note")
	}
	title := bold(": " + finding.Title + "  ").padded(placeColumn - len(severity.text))
	p.line(severity, title, plain("%s", finding.At))
	p.labelled("target", finding.Target)
	p.labelled("why", finding.Detail)
	p.labelled("fix", finding.Fix)
}

// Failure prints a failed run's error.
func (p *Printer) Failure(run *findings.RunReport) {
	name := run.Name
	if run.Run != nil {
		name = run.Run.Label()
	}
	p.Failures([]*review.Failure{{Run: name, Error: run.Error}}, "")
}

// Failures prints the errors of failed runs. Ref names the revision that the old ones are from.
func (p *Printer) Failures(failures []*review.Failure, ref string) {
	for _, failure := range failures {
		if failure.Old {
			p.Note(failure.Run+" fails"+inClusters(failure.Clusters)+", as it does at "+ref, failure.Error)
			continue
		}
		p.line(red("error"), bold(": "+failure.Run+" failed"+inClusters(failure.Clusters)))
		p.labelled("why", failure.Error)
	}
}

func inClusters(names []string) string {
	if len(names) == 0 {
		return ""
	}
	return " on " + listSome(names)
}

// Check prints the result of sluice check: the findings to stdout, and a summary to stderr.
// Ref names the revision that it was compared with, if any.
func (c *Console) Check(check review.Check, ref string, format Format) error {
	var err error
	switch format {
	case JSON:
		err = c.Stdout.JSON(check)
	case SARIF:
		err = c.Stdout.JSON(sarif(annotations(check)))
	case GitLab:
		err = c.Stdout.JSON(codeQuality(annotations(check)))
	case GitHub:
		for _, a := range annotations(check) {
			c.Stdout.write(a.workflowCommand())
		}
	default:
		for _, finding := range check.Folded() {
			c.Stdout.Finding(finding.Finding)
			c.Stdout.line(faint("  code").padded(labelWidth), faint(string(finding.Code)+", in "+listSome(finding.Runs)+inClusters(finding.Clusters)))
			c.Stdout.line()
		}
	}
	c.Stderr.Failures(check.Failures, ref)
	c.Stderr.checkSummary(check, ref)
	return cmp.Or(err, c.Stdout.err)
}

func (p *Printer) checkSummary(check review.Check, ref string) {
	var warnings, failures int
	for _, finding := range check.Findings {
		if finding.Severity == stages.Warning {
			warnings++
		}
	}
	for _, failure := range check.Failures {
		if !failure.Old {
			failures++
		}
	}
	summary := phrase.Count(warnings, "warning", "warnings") + " and " + phrase.Count(len(check.Findings)-warnings, "note", "notes")
	if failures > 0 {
		summary = phrase.Count(failures, "failure", "failures") + ", " + summary
	}
	if ref != "" {
		summary += " since " + ref
	}
	p.Linef("%s, from %s in %s%s", summary, phrase.Count(check.Patches, "patch", "patches"), phrase.Count(check.Runs, "run", "runs"), inClusters(check.Clusters))
	if check.Old > 0 {
		p.Linef("not shown: %s that %s has too; leave out --ref to see all", phrase.Count(check.Old, "warning", "warnings"), ref)
	}
	for _, gap := range check.Gaps {
		p.Linef("not checked: %s", describeGap(gap))
	}
	if kinds := check.WithoutSchema; len(kinds) > 0 {
		p.Linef("not validated, for want of a CRD in the tree or in --schemas: %s (%s)", phrase.Count(len(kinds), "kind", "kinds"), listSome(kinds))
	}
	if len(check.Unrendered) > 0 {
		p.line(red("error"), plain(": no Kustomization of %s was rendered", listSome(check.Unrendered)))
	}
}

func describeGap(gap review.Gap) string {
	return fmt.Sprintf(gap.What, phrase.Count(len(gap.Names), gap.Noun, gap.Noun+"s")) + " (" + listSome(gap.Names) + "); " + gap.Remedy
}
