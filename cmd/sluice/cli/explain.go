package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/sluice-gitops/sluice/api/plugin"
	"github.com/sluice-gitops/sluice/cmd/sluice/cli/internal/output"
	"github.com/sluice-gitops/sluice/internal/view"
	"github.com/sluice-gitops/sluice/internal/web"
)

func newExplainCommand(compiled []plugin.Plugin) *cobra.Command {
	checkout := checkoutFlags{plugins: pluginFlags{compiled: compiled}}
	command := &cobra.Command{
		Use:   "explain (PATH | --run ID) (OBJECT [FIELD] | FILE[:LINE])",
		Short: "Show how each stage changed an object, or what a patch did, as diffs",
		Long: `Explain shows what happened to an object, named as Kind/namespace/name or
Kind/name, or what a patch did in each run that it reached. A patch is named by
the file and line of its list entry or its text, relative to its source. So is
an entry of images, replacements or replicas, or a generator that merges.

The kind may be one of kubectl's short names. With FIELD, it shows only the steps
that changed that field.`,
		Example: `  sluice explain clusters/production Deployment/shop/cart
  sluice explain clusters/production deploy/cart spec.replicas
  sluice explain clusters/production infra/cache.yaml:15`,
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
		return query[view.Explanations]{
			local: func(s *session) (view.Explanations, error) {
				return view.Scope{Report: s.Report, Within: *within, Field: asked.field}.Explain(asked.subject)
			},
			remote: func(ctx context.Context, server *web.Client, runs []string) (view.Explanations, error) {
				return server.Explain(ctx, runs[0], asked.subject, asked.field, *within)
			},
			show: func(c *output.Console, all view.Explanations) error { return c.Explanations(all, *format) },
		}.run(command, &checkout, []string{asked.path})
	}
	return command
}
