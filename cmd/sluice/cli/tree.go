package cli

import (
	"github.com/spf13/cobra"

	"github.com/sluice-gitops/sluice/api/plugin"
	"github.com/sluice-gitops/sluice/cmd/sluice/cli/internal/output"
)

func newTreeCommand(compiled []plugin.Plugin) *cobra.Command {
	checkout := checkoutFlags{plugins: pluginFlags{compiled: compiled}}
	command := &cobra.Command{
		Use:   "tree (PATH | --run ID)",
		Short: "Show the Kustomizations, their objects, and what each patch changed",
		Example: `  sluice tree clusters/production
  sluice tree clusters/production --objects=false`,
		Args: checkout.recorded.pathOrRun(0, 1),
	}
	checkout.registerWithRun(command)
	format := outputFlag(command, output.Text, output.JSON)
	objects := command.Flags().Bool("objects", true, "list each Kustomization's objects")
	command.RunE = func(command *cobra.Command, args []string) error {
		return checkout.withRuns(command, args, func(s *session) error { return s.console.Tree(s.Report, *objects, *format) })
	}
	return command
}
