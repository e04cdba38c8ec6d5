package cli

import (
	"strings"

	"github.com/mitchellh/go-wordwrap"

	"github.com/sluice-gitops/sluice/internal/provenance/findings"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/phrase"
)

const (
	// placeColumn is where a finding's place starts, if its title leaves room.
	placeColumn = 60
	labelWidth  = 11
	maxWidth    = 100
)

// finding prints where, what, why, and the edit that mends it.
func (p *printer) finding(finding findings.Finding, runs ...string) {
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

func (p *printer) failure(run *findings.RunReport) {
	name := run.Name
	if run.Run != nil {
		name = run.Run.Label()
	}
	p.line(red("error"), bold(": "+name+" failed"))
	p.labelled("why", run.Error)
}

func (p *printer) labelled(label, text string) {
	if text == "" {
		return
	}
	if p.width > 2*labelWidth {
		text = wordwrap.WrapString(text, uint(min(p.width, maxWidth)-labelWidth))
	}
	for line := range strings.SplitSeq(text, "\n") {
		p.line(faint("  "+label).padded(labelWidth), plain("%s", line))
		label = ""
	}
}

func listSome(names []string) string {
	const shown = 3
	if len(names) <= shown {
		return strings.Join(names, ", ")
	}
	return strings.Join(names[:shown], ", ") + " and " + phrase.Count(len(names)-shown, "other", "others")
}

// gathered is a finding, and all the runs that have it.
type gathered struct {
	findings.Finding
	Runs []string `json:"runs"`
}

// gather lists a report's findings once each: a shared file has the same one in many runs.
func gather(report *findings.Report) []*gathered {
	type key struct{ source, at, message string }
	findings, known := []*gathered{}, map[key]*gathered{}
	for _, run := range report.Runs {
		for _, finding := range run.Findings {
			k := key{finding.Source, finding.At, finding.Message}
			if known[k] == nil {
				known[k] = &gathered{Finding: finding}
				findings = append(findings, known[k])
			}
			known[k].Runs = append(known[k].Runs, run.Run.Label())
		}
	}
	return findings
}
