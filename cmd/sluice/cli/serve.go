package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/sluice-gitops/sluice/api/plugin"
	"github.com/sluice-gitops/sluice/cmd/sluice/cli/internal/server"
)

func newServeCommand(compiled []plugin.Plugin) *cobra.Command {
	flags := serveFlags{plugins: pluginFlags{compiled: compiled}}
	command := &cobra.Command{
		Use:   "serve",
		Short: "Reconcile the sources, Kustomizations and HelmReleases of the cluster of $KUBECONFIG",
		Long: `Serve reconciles until it is stopped. It keeps the log in a data folder, or on
external NATS servers, where any number of processes can share the work.`,
		Example: `  sluice serve --data-dir /var/lib/sluice --listen 127.0.0.1:9440
  sluice serve --nats nats://nats:4222 --key-file /etc/sluice/key --stages build,patch`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			logger, err := flags.logLevel.logger(command.ErrOrStderr())
			if err != nil {
				return err
			}
			options, err := flags.serverOptions()
			if err != nil {
				return err
			}
			logIgnored(logger, command.Flags(), flags.gates)
			tuneForServing()
			options.Logger = logger
			options.Children, err = flags.children.newPool(logger)
			if err != nil {
				return err
			}
			defer options.Children.Close()
			err = serve(command.Context(), &flags.store, options)
			if command.Context().Err() != nil {
				return nil // stopped by a signal, perhaps during startup
			}
			return err
		},
	}
	flags.register(command.Flags())
	return command
}

func serve(ctx context.Context, flags *storeFlags, options server.Options) error {
	exporter, err := server.NewTraceExporter(ctx, options.Logger)
	if err != nil {
		return usageError{err}
	}
	options.TraceExporter = exporter
	events, key, err := flags.host(ctx)
	if err != nil {
		return err
	}
	defer events.Close()
	return server.Run(ctx, events, key, options)
}
