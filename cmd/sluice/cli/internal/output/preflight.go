package output

import (
	"strings"

	"github.com/sluice-gitops/sluice/internal/preflight"
	"github.com/sluice-gitops/sluice/stages/kit/phrase"
)

// Preflight prints what stands in the way of a move, a summary, and the steps.
func (p *Printer) Preflight(report preflight.Report) {
	colours := map[preflight.Level]func(string) span{preflight.Blocker: red, preflight.Change: yellow, preflight.Unchecked: yellow, preflight.Note: cyan}
	for _, item := range report.Items {
		p.line(colours[item.Level](string(item.Level)), plain(": "), bold(item.Object))
		p.labelled("why", item.Message)
		if item.Owner != item.Object {
			p.labelled("owner", item.Owner)
		}
		p.labelled("fix", item.Fix)
		p.line()
	}
	counts := report.Counts
	p.line(bold(strings.Join([]string{
		phrase.Count(report.Count(preflight.Blocker), "blocker", "blockers"),
		phrase.Count(report.Count(preflight.Change), "change", "changes"),
		phrase.Count(report.Count(preflight.Unchecked), "thing", "things") + " not checked",
	}, ", ")), plain(", in %s, %s and %s", phrase.Count(counts.Sources, "source", "sources"),
		phrase.Count(counts.Kustomizations, "Kustomization", "Kustomizations"), phrase.Count(counts.HelmReleases, "HelmRelease", "HelmReleases")))
	if counts.Objects > 0 {
		p.Linef("%s compared with the cluster", phrase.Count(counts.Objects, "object was", "objects were"))
	}
	if counts.Estimated > 0 {
		p.Linef("For %d of them you may not make a dry run, so a field that would be removed or refused was not seen", counts.Estimated)
	}
	p.line()
	if report.Count(preflight.Blocker) > 0 {
		p.line(bold("Once the blockers are gone:"))
	} else {
		p.line(bold("To move:"))
	}
	for i, step := range report.Steps {
		p.Linef("%d. %s", i+1, step.Text)
		for _, command := range step.Commands {
			p.Linef("     %s", command)
		}
	}
}
