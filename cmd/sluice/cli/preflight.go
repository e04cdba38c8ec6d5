package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/sluice-gitops/sluice/cmd/sluice/cli/internal/kube"
	"github.com/sluice-gitops/sluice/cmd/sluice/cli/internal/output"
	"github.com/sluice-gitops/sluice/cmd/sluice/cli/internal/workers"
	"github.com/sluice-gitops/sluice/internal/preflight"
	"github.com/sluice-gitops/sluice/internal/preview"
	"github.com/sluice-gitops/sluice/stages/kit/cloud"
	"github.com/sluice-gitops/sluice/stages/kit/target"
)

// preflightFlags are the flags of sluice preflight.
type preflightFlags struct {
	back         bool
	fetchTimeout time.Duration
	scope        preflight.Scope
	children     childFlags
}

func newPreflightCommand() *cobra.Command {
	var flags preflightFlags
	command := &cobra.Command{
		Use:   "preflight",
		Short: "Say what a move from Flux would stall or change in the cluster of $KUBECONFIG, and print the steps",
		Long: `Preflight reads Flux's controllers and objects, fetches and renders as serve would,
and compares the result with the cluster by dry runs. It writes nothing. It exits
with 1 if anything blocks the move.`,
		Example: `  sluice preflight
  sluice preflight --helm=false -o json
  sluice preflight --back`,
		Args: cobra.NoArgs,
	}
	command.Flags().BoolVar(&flags.back, "back", false, "check the way back, from Sluice to Flux")
	command.Flags().BoolVar(&flags.scope.Helm, "helm", true, "replace helm-controller too, if the cluster has HelmReleases")
	command.Flags().BoolVar(&flags.scope.FluxSources, "flux-sources", false, "keep source-controller")
	command.Flags().DurationVar(&flags.fetchTimeout, "fetch-timeout", time.Minute, "leave a source unchecked if a fetch takes longer than this")
	flags.children.register(command.Flags())
	format := outputFlag(command, output.Text, output.JSON)
	command.RunE = func(command *cobra.Command, _ []string) error {
		if flags.back && slices.ContainsFunc([]string{"helm", "flux-sources", "fetch-timeout"}, command.Flags().Changed) {
			return usagef("--back fetches nothing and checks all objects, so it takes none of --helm, --flux-sources and --fetch-timeout")
		}
		if flags.fetchTimeout <= 0 {
			return usagef("--fetch-timeout must be positive")
		}
		console := newConsole(command)
		report, err := flags.check(command.Context(), console)
		if err != nil {
			return err
		}
		if *format == output.JSON {
			err = console.Stdout.JSON(report)
		} else {
			console.Stdout.Preflight(report)
		}
		if report.Count(preflight.Blocker) > 0 {
			return cmp.Or(err, console.Stdout.Err(), errReported)
		}
		return cmp.Or(err, console.Stdout.Err())
	}
	return command
}

func (f *preflightFlags) check(ctx context.Context, console *output.Console) (preflight.Report, error) {
	config, _, err := kube.Connect()
	if err != nil {
		return preflight.Report{}, err
	}
	targets, err := target.NewResolver(config, target.Options{NoImpersonation: true})
	if err != nil {
		return preflight.Report{}, err
	}
	own := targets.Own().Client
	cluster, err := preflight.Read(ctx, own)
	switch {
	case err != nil:
		return preflight.Report{}, err
	case cluster.IsEmpty():
		return preflight.Report{}, fmt.Errorf("the cluster at %s has none of Flux's controllers or objects", config.Host)
	case f.back:
		return preflight.CheckBack(cluster), nil
	}
	scope := f.scope
	scope.Helm = scope.Helm && cluster.UsesHelm()
	settings := preflight.Translate(cluster.Controllers, scope)
	children, err := f.children.newPool(zap.NewNop())
	if err != nil {
		return preflight.Report{}, err
	}
	defer children.Close()
	// The zero rules lend no identity, so no token is made and no metadata service is asked.
	access := workers.Cluster{Client: own, Targets: targets, Cloud: cloud.New(own), Namespace: cluster.Namespace(), SOPS: workers.SOPSOptions{AgeSecret: settings.AgeSecret()}}
	previewer, err := preview.Start(ctx, workers.ForPreflight(access, children))
	if err != nil {
		return preflight.Report{}, err
	}
	defer previewer.Close()
	progress := console.Progress("checking")
	defer progress.Clear()
	return preflight.Check(ctx, preflight.Env{Config: config, Targets: targets, Previewer: previewer, FetchTimeout: f.fetchTimeout, Progress: progress.Show}, cluster, settings)
}
