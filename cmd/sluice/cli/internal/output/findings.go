package output

import (
	"github.com/sluice-gitops/sluice/internal/preview"
	"github.com/sluice-gitops/sluice/internal/provenance/findings"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/phrase"
)

// placeColumn is where a finding's position starts, if its title leaves room.
const placeColumn = 60

// Finding prints a finding's position, cause and fix, and the runs that have it.
func (p *Printer) Finding(finding findings.Finding, runs ...string) {
	severity := yellow("warning")
	if finding.Severity == stages.Note {
		severity = cyan("note")
	}
	title := bold(": " + finding.Title + "  ").padded(placeColumn - len(severity.text))
	p.line(severity, title, plain("%s", finding.At))
	p.labelled("target", finding.Target)
	p.labelled("why", finding.Detail)
	p.labelled("fix", finding.Fix)
	if len(runs) > 0 {
		p.line(faint("  code").padded(labelWidth), faint(string(finding.Code)+", in "+listSome(runs)))
	}
}

// Failure prints a failed run's error.
func (p *Printer) Failure(run *findings.RunReport) {
	name := run.Name
	if run.Run != nil {
		name = run.Run.Label()
	}
	p.line(red("error"), bold(": "+name+" failed"))
	p.labelled("why", run.Error)
}

// Finding is a finding with all the runs that have it.
type Finding struct {
	findings.Finding
	Runs []string `json:"runs"`
}

// UniqueFindings lists each finding of a report once. A shared file gives the same finding in many runs.
func UniqueFindings(report *findings.Report) []*Finding {
	type key struct{ source, at, message string }
	all := []*Finding{}
	known := map[key]*Finding{}
	for _, run := range report.Runs {
		for _, finding := range run.Findings {
			k := key{finding.Source, finding.At, finding.Message}
			if known[k] == nil {
				known[k] = &Finding{Finding: finding}
				all = append(all, known[k])
			}
			known[k].Runs = append(known[k].Runs, run.Run.Label())
		}
	}
	return all
}

type checkDocument struct {
	Findings []*Finding  `json:"findings"`
	Failures []failedRun `json:"failures"`
	// WithoutSchema has the kinds that were not validated.
	WithoutSchema []string `json:"kindsWithoutSchema,omitempty"`
}

type failedRun struct {
	Run   string `json:"run"`
	Error string `json:"error"`
}

// Check prints the result of sluice check: the given findings of report, and its failed runs.
// checkout says which positions are in the repository.
func (c *Console) Check(report *findings.Report, found []*Finding, checkout preview.Options, format Format) error {
	switch format {
	case JSON:
		document := checkDocument{Findings: found, Failures: []failedRun{}, WithoutSchema: report.WithoutSchema}
		for _, run := range report.Runs {
			if run.Error != "" {
				document.Failures = append(document.Failures, failedRun{Run: run.Run.Label(), Error: run.Error})
			}
		}
		return c.Stdout.JSON(document)
	case SARIF:
		return c.Stdout.JSON(sarif(annotations(report, found, checkout)))
	case GitHub:
		for _, a := range annotations(report, found, checkout) {
			c.Stdout.write(a.workflowCommand())
		}
	default:
		c.checkText(report, found)
	}
	return c.Stdout.err
}

func (c *Console) checkText(report *findings.Report, found []*Finding) {
	var warnings, patches int
	for _, finding := range found {
		c.Stdout.Finding(finding.Finding, finding.Runs...)
		c.Stdout.line()
		if finding.Severity == stages.Warning {
			warnings++
		}
	}
	for _, run := range report.Runs {
		patches += len(run.Patches)
	}
	c.Stderr.Linef("%s and %s, from %s in %s",
		phrase.Count(warnings, "warning", "warnings"), phrase.Count(len(found)-warnings, "note", "notes"),
		phrase.Count(patches, "patch", "patches"), phrase.Count(len(report.Runs), "run", "runs"))
	if kinds := report.WithoutSchema; len(kinds) > 0 {
		c.Stderr.Linef("not validated, for want of a CRD in the tree or in --schemas: %s (%s)", phrase.Count(len(kinds), "kind", "kinds"), listSome(kinds))
	}
}
