package cli

import (
	"cmp"
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sluice-gitops/sluice/api/plugin"
	"github.com/sluice-gitops/sluice/internal/view"
	"github.com/sluice-gitops/sluice/internal/web"
)

func newExplainCommand(compiled []plugin.Plugin) *cobra.Command {
	checkout := checkoutFlags{plugins: pluginFlags{compiled: compiled}}
	command := &cobra.Command{
		Use:   "explain (PATH | --run ID) (OBJECT | FILE[:LINE])",
		Short: "Tell one object's story, or one patch's, stage by stage, as diffs",
		Long: `Explain tells what happened to an object, named as Kind/namespace/name or
Kind/name, or what a patch did in each run that it reached. A patch is named by
the file and line of its list entry or its text, relative to its source.`,
		Example: `  sluice explain clusters/production Deployment/shop/cart
  sluice explain clusters/production infra/cache.yaml:15`,
		Args: checkout.recorded.pathOrRun(1),
	}
	checkout.registerWithRun(command)
	checkout.server.register(command.Flags())
	output := outputFlag(command, "text", "json")
	within := withinFlag(command)
	command.RunE = func(command *cobra.Command, args []string) error {
		path, subject := checkout.pathAndSubject(args)
		return question[view.Explanations]{
			ofRuns: func(s *session) (view.Explanations, error) {
				return view.Scope{Report: s.Report, Within: *within}.Explain(subject)
			},
			ofServer: func(ctx context.Context, server *web.Client, runs []string) (view.Explanations, error) {
				return server.Explain(ctx, runs[0], subject, *within)
			},
			show: func(c *console, told view.Explanations) error {
				if output.value == "json" {
					return c.stdout.json(told)
				}
				for i, story := range told.Explanations {
					if i > 0 {
						c.stdout.line()
					}
					c.stdout.story(story)
				}
				return nil
			},
		}.ask(command, &checkout, []string{path})
	}
	return command
}

func (p *printer) story(s view.Explanation) {
	if s.Patch == nil {
		p.line(bold(s.Object), faint(" in "+s.Run))
	} else {
		p.line(bold("patch "+s.Patch.At), faint(" in "+s.Run+": "), verdict(s.Patch.Verdict), faint(" in the "+string(s.Patch.Stage)+" stage"))
		p.labelled("target", s.Patch.Target)
	}
	for _, episode := range s.Steps {
		p.line()
		if s.Patch == nil {
			p.line(cyan(string(episode.Stage)), plain(": %s by %s", episode.Action, episode.Author))
		} else {
			p.line(cyan(episode.Object), plain(": %s", episode.Action))
		}
		p.diff(episode.Diff)
		if episode.Diff == "" && len(episode.Changes) > 0 {
			p.line(faint("  (only secret values changed)"))
		}
	}
	for _, finding := range s.Findings {
		p.line()
		finding.Target = ""                                    // it stands above
		finding.Title = cmp.Or(finding.Title, finding.Message) // a server sends only that
		p.finding(finding)
	}
}

// diff prints the hunks of a unified diff.
func (p *printer) diff(hunks string) {
	first := true
	for line := range strings.Lines(hunks) {
		switch line = strings.TrimSuffix(line, "\n"); {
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
