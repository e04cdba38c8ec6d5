package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/sluice-gitops/sluice/api/plugin"
	"github.com/sluice-gitops/sluice/cmd/sluice/cli/internal/output"
	"github.com/sluice-gitops/sluice/internal/view"
	"github.com/sluice-gitops/sluice/internal/web"
)

func newBlameCommand(compiled []plugin.Plugin) *cobra.Command {
	checkout := checkoutFlags{plugins: pluginFlags{compiled: compiled}}
	command := &cobra.Command{
		Use:   "blame (PATH | --run ID) OBJECT [FIELD]",
		Short: "Show an object's final YAML, each line with the file, line and stage that last set it",
		Long: `Blame shows an object's final YAML, each line with the file, line and stage that
last set it. OBJECT is Kind/namespace/name or Kind/name, where the kind may be
one of kubectl's short names. With FIELD, it shows only that field. Secrets are
masked.

With --charts, a line of a chart's object names its template and the values that
it uses. For a HelmRelease, blame also shows where each value comes from.`,
		Example: `  sluice blame clusters/production Deployment/shop/cart
  sluice blame clusters/production deploy/cart spec.replicas`,
		Args: checkout.recorded.pathOrRun(1, 3),
	}
	checkout.registerWithRun(command)
	checkout.server.register(command.Flags())
	format := outputFlag(command, output.Text, output.JSON)
	within := withinFlag(command)
	command.RunE = func(command *cobra.Command, args []string) error {
		asked, err := checkout.parseObjectArgs(args)
		if err != nil {
			return err
		}
		return query[view.Blame]{
			local: func(s *session) (view.Blame, error) {
				return view.Scope{Report: s.Report, Within: *within, Field: asked.field}.Blame(asked.subject)
			},
			remote: func(ctx context.Context, server *web.Client, runs []string) (view.Blame, error) {
				return server.Blame(ctx, runs[0], asked.subject, asked.field, *within)
			},
			show: func(c *output.Console, blame view.Blame) error { return c.Blame(blame, *format) },
		}.run(command, &checkout, []string{asked.path})
	}
	return command
}

func withinFlag(command *cobra.Command) *string {
	return command.Flags().String("in", "", "look only in this Kustomization or HelmRelease, as `namespace/name`")
}
