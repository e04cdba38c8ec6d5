package cli

import (
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/spf13/cobra"

	"github.com/sluice-gitops/sluice/api/plugin"
	"github.com/sluice-gitops/sluice/cmd/sluice/cli/internal/output"
	"github.com/sluice-gitops/sluice/stages"
)

func newCheckCommand(compiled []plugin.Plugin) *cobra.Command {
	checkout := checkoutFlags{plugins: pluginFlags{compiled: compiled}}
	command := &cobra.Command{
		Use:   "check (PATH | --run ID)",
		Short: "Report references that lead nowhere, invalid objects, and settings with no effect",
		Long: `Check renders PATH and reports all findings. It exits with 1 if a run fails or
there is a warning. To silence a finding, use --ignore, or put the comment
"# sluice:ignore CODE" on or above its line.`,
		Example: `  sluice check clusters/production
  sluice check clusters/production -o github --ignore patch-stops-above --ignore 'vendor/**'`,
		Args: checkout.recorded.pathOrRun(0),
	}
	checkout.registerWithRun(command)
	checkout.schemas.register(command.Flags())
	format := outputFlag(command, output.Text, output.JSON, output.SARIF, output.GitHub)
	ignored := command.Flags().StringArray("ignore", nil, "silence findings by `CODE`, by FILE[:LINE], where FILE can be a folder or a glob, or by CODE@FILE[:LINE]; repeatable")
	notes := command.Flags().Bool("notes", true, "report notes as well as warnings")
	command.RunE = func(command *cobra.Command, args []string) error {
		return checkout.withRuns(command, args, func(s *session) error {
			found := slices.DeleteFunc(output.UniqueFindings(s.Report), func(finding *output.Finding) bool {
				if finding.Severity == stages.Note && !*notes {
					return true
				}
				return slices.ContainsFunc(*ignored, func(rule string) bool { return silences(rule, finding) })
			})
			if err := s.console.Check(s.Report, found, s.options, *format); err != nil {
				return err
			}
			if slices.ContainsFunc(found, func(finding *output.Finding) bool { return finding.Severity == stages.Warning }) {
				return errReported
			}
			return nil
		})
	}
	return command
}

// silences reports whether rule, a value of --ignore, covers the finding.
func silences(rule string, finding *output.Finding) bool {
	code := string(finding.Code)
	place := strings.TrimPrefix(rule, code+"@")
	if place == code {
		return true
	}
	file, line, hasLine := strings.Cut(place, ":")
	if hasLine && !strings.HasSuffix(finding.At, ":"+line) {
		return false
	}
	return doublestar.MatchUnvalidated(path.Join(file, "**"), finding.Position.File)
}
