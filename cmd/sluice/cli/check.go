package cli

import (
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/spf13/cobra"

	"github.com/sluice-gitops/sluice/api/plugin"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/phrase"
)

func newCheckCommand(compiled []plugin.Plugin) *cobra.Command {
	checkout := checkoutFlags{plugins: pluginFlags{compiled: compiled}}
	command := &cobra.Command{
		Use:   "check (PATH | --run ID)",
		Short: "Report patches that match nothing, and other surprises",
		Long: `Check renders PATH and reports all findings. It exits with 1 if a run fails or
there is a warning. To silence a finding, use --ignore, or put the comment
"# sluice:ignore CODE" on or above its line.`,
		Example: `  sluice check clusters/production
  sluice check clusters/production -o github --ignore patch-stops-above --ignore 'vendor/**'`,
		Args: checkout.recorded.pathOrRun(0),
	}
	checkout.registerWithRun(command)
	output := outputFlag(command, "text", "json", "sarif", "github")
	ignored := command.Flags().StringArray("ignore", nil, "silence findings by `CODE`, by FILE[:LINE], where FILE can be a folder or a glob, or by CODE@FILE[:LINE]; repeatable")
	notes := command.Flags().Bool("notes", true, "report notes as well as warnings")
	command.RunE = func(command *cobra.Command, args []string) error {
		return checkout.withRuns(command, args, func(s *session) error {
			findings := slices.DeleteFunc(gather(s.Report), func(finding *gathered) bool {
				return finding.Severity == stages.Note && !*notes || slices.ContainsFunc(*ignored, finding.silencedBy)
			})
			err := s.printFindings(findings, output.value)
			if slices.ContainsFunc(findings, func(finding *gathered) bool { return finding.Severity == stages.Warning }) && err == nil {
				err = errReported
			}
			return err
		})
	}
	return command
}

// silencedBy reports whether a value of --ignore covers the finding.
func (g *gathered) silencedBy(rule string) bool {
	if place, forCode := strings.CutPrefix(rule, string(g.Code)+"@"); forCode {
		rule = place
	}
	file, line, hasLine := strings.Cut(rule, ":")
	matches := doublestar.MatchUnvalidated(path.Join(file, "**"), g.Position.File)
	return rule == string(g.Code) || matches && (!hasLine || strings.HasSuffix(g.At, ":"+line))
}

type checkDocument struct {
	Findings []*gathered `json:"findings"`
	Failures []failedRun `json:"failures"`
}

type failedRun struct {
	Run   string `json:"run"`
	Error string `json:"error"`
}

func (s *session) printFindings(findings []*gathered, format string) error {
	out := s.console.stdout
	switch format {
	case "json":
		document := checkDocument{Findings: findings, Failures: []failedRun{}}
		for _, run := range s.Runs {
			if run.Error != "" {
				document.Failures = append(document.Failures, failedRun{Run: run.Run.Label(), Error: run.Error})
			}
		}
		return out.json(document)
	case "sarif":
		return out.json(sarif(s.annotations(findings)))
	case "github":
		for _, a := range s.annotations(findings) {
			out.write(a.workflowCommand())
		}
		return out.err
	}
	warnings, patches := 0, 0
	for _, finding := range findings {
		out.finding(finding.Finding, finding.Runs...)
		out.line()
		if finding.Severity == stages.Warning {
			warnings++
		}
	}
	for _, run := range s.Runs {
		patches += len(run.Patches)
	}
	s.console.stderr.line(plain("%s and %s, from %s in %s", phrase.Count(warnings, "warning", "warnings"), phrase.Count(len(findings)-warnings, "note", "notes"),
		phrase.Count(patches, "patch", "patches"), phrase.Count(len(s.Runs), "run", "runs")))
	return out.err
}
