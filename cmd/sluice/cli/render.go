package cli

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/sluice-gitops/sluice/api/plugin"
	"github.com/sluice-gitops/sluice/cmd/sluice/cli/internal/output"
	"github.com/sluice-gitops/sluice/internal/review"
	"github.com/sluice-gitops/sluice/stages"
)

func newRenderCommand(compiled []plugin.Plugin) *cobra.Command {
	checkout := checkoutFlags{plugins: pluginFlags{compiled: compiled}}
	command := &cobra.Command{
		Use:   "render (PATH | --run ID | --at TIME)",
		Short: "Print the objects of a folder and of every Flux Kustomization below it, or what was running",
		Long: `Render builds PATH as kustomize would, then every Flux Kustomization and
ResourceSet in the output, at any depth. With --charts it renders the HelmReleases
too. It needs no cluster. With -o json it also prints what each patch did, and all
findings.

With --run, it prints the recorded objects of a run and of those below it. With --at, it
prints what each Kustomization and HelmRelease had applied by then. Both mask secrets.`,
		Example: `  sluice render clusters/production
  sluice render clusters/production --offline --var domain=example.com -o json
  sluice render --at 2026-03-14T09:30 -k flux-system/apps`,
		Args: cobra.MaximumNArgs(1),
	}
	checkout.registerWithRun(command)
	var owners logFilters
	flags := command.Flags()
	flags.StringVar(&checkout.recorded.at, "at", "", "print what was applied at `TIME`: a time, a duration ago (90m, 7d), or the end of a day")
	flags.StringVarP(&owners.owner, "kustomization", "k", "", "with --at, only this Kustomization or HelmRelease, as `[namespace/]name`")
	flags.StringVar(&owners.cluster, "cluster", "", "with --at, only this cluster: local, or the `[namespace/]name` of another")
	format := outputFlag(command, output.YAML, output.JSON)
	command.RunE = func(command *cobra.Command, args []string) error {
		if err := checkRenderFlags(command, &checkout.recorded, args); err != nil {
			return err
		}
		switch {
		case checkout.recorded.at != "":
			return checkout.recorded.renderAt(command, &owners, *format)
		case len(args) == 0:
			return checkout.withRuns(command, nil, func(s *session) error { return s.printRecorded(command.Context(), *format) })
		}
		return checkout.withReport(command, args[0], func(s *session) error {
			err := s.printRender(*format)
			if err == nil && s.Runs[0].Skipped {
				err = fmt.Errorf("%s is skipped, so nothing was rendered", args[0])
			}
			return err
		})
	}
	return command
}

func (s *session) printRender(format output.Format) error {
	if format == output.JSON {
		return s.console.Stdout.JSON(s.Report)
	}
	if err := s.console.Stdout.Objects(s.Report); err != nil {
		return err
	}
	for _, finding := range review.NewCheck(review.Cluster{}, s.Report).Findings {
		if finding.Severity == stages.Warning || meansIncompleteRender(finding.Code) {
			s.console.Stderr.Finding(finding.Finding)
		}
	}
	return nil
}

// meansIncompleteRender reports whether a note says that a cluster could get other objects than those printed.
func meansIncompleteRender(code stages.Code) bool {
	return slices.Contains([]stages.Code{
		stages.RunSkipped, stages.SourceAssumed, stages.SourceUnverified, stages.VariableUnknown, stages.SOPSEncrypted,
		stages.FleetUnrendered, stages.ClusterAssumed, stages.ValuesUnknown, stages.LookupUnanswered,
	}, code)
}
