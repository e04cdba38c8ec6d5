package output

import (
	"cmp"
	"strings"

	"github.com/sluice-gitops/sluice/internal/view"
)

// Explanations prints the result of sluice explain.
func (c *Console) Explanations(all view.Explanations, format Format) error {
	if format == JSON {
		return c.Stdout.JSON(all)
	}
	for i, explanation := range all.Explanations {
		if i > 0 {
			c.Stdout.line()
		}
		c.Stdout.explanation(explanation)
	}
	return nil
}

func (p *Printer) explanation(s view.Explanation) {
	switch {
	case s.Object != "":
		p.line(bold(s.Object), faint(" in "+s.Run))
	case s.Entry != nil:
		p.line(bold(s.Entry.Name+" "+s.Entry.At), faint(" in "+s.Run+": "), verdict(s.Entry.Verdict), faint(" in the "+string(s.Entry.Stage)+" stage"))
	case s.Patch != nil:
		p.line(bold("patch "+s.Patch.At), faint(" in "+s.Run+": "), verdict(s.Patch.Verdict), faint(" in the "+string(s.Patch.Stage)+" stage"))
		p.labelled("target", s.Patch.Target)
	}
	for _, step := range s.Steps {
		p.line()
		if s.Object != "" {
			p.line(cyan(string(step.Stage)), plain(": %s by %s", step.Action, step.Author))
		} else {
			p.line(cyan(step.Object), plain(": %s", step.Action))
		}
		p.diff(step.Diff)
		if step.Diff == "" && len(step.Changes) > 0 {
			p.line(faint("  (only secret values changed)"))
		}
	}
	for _, finding := range s.Findings {
		p.line()
		finding.Target = ""                                    // printed above
		finding.Title = cmp.Or(finding.Title, finding.Message) // a server sends only the message
		p.Finding(finding)
	}
}

// diff prints the hunks of a unified diff.
func (p *Printer) diff(hunks string) {
	first := true
	for line := range strings.Lines(hunks) {
		line = strings.TrimSuffix(line, "\n")
		switch {
		case strings.HasPrefix(line, "@@") && !first:
			p.line(faint("   ..."))
		case strings.HasPrefix(line, "+"):
			p.line(green("  " + line))
		case strings.HasPrefix(line, "-"):
			p.line(red("  " + line))
		case !first:
			p.line(faint("  " + line))
		}
		first = false
	}
}
