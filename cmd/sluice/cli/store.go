package cli

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"go.uber.org/zap"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/sluice-gitops/sluice/cmd/sluice/cli/internal/output"
	"github.com/sluice-gitops/sluice/engine"
	"github.com/sluice-gitops/sluice/internal/history/retention"
	"github.com/sluice-gitops/sluice/stages/kit/phrase"
)

func newStoreCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "store",
		Short:   "Back up, restore, trim and re-key the log",
		Example: "  sluice store backup sluice.backup --data-dir /var/lib/sluice",
		Args:    cobra.NoArgs,
		RunE:    func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	command.AddCommand(newTrimCommand(), newBackupCommand(), newRestoreCommand(), newRotateKeyCommand())
	return command
}

type trimOptions struct {
	store  storeFlags
	kept   retentionFlags
	bytes  resource.QuantityValue
	dryRun bool
}

func newTrimCommand() *cobra.Command {
	var options trimOptions
	command := &cobra.Command{
		Use:   "trim",
		Short: "Drop old and quiet runs, and the payloads that no kept run needs",
		Long: `Drop old and quiet runs, and the payloads that no kept run needs.
Trim cannot see the limits that serve runs with, so give both --keep-days and --keep-runs,
or --keep-bytes, or all three.`,
		Example: `  sluice store trim --keep-days 400 --keep-runs 20000 --dry-run
  sluice store trim --keep-bytes 2Gi`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if err := cmp.Or(options.kept.check(), checkKeepBytes(options.bytes)); err != nil {
				return err
			}
			hasBoth := command.Flags().Changed("keep-days") && command.Flags().Changed("keep-runs")
			if !hasBoth && options.bytes.IsZero() {
				return usagef("give both --keep-days and --keep-runs, with the values that serve uses, or --keep-bytes: dropped runs cannot be recovered")
			}
			return options.trim(command.Context(), command)
		},
	}
	options.store.register(command.Flags())
	options.kept.register(command.Flags(), retention.Policy{})
	command.Flags().Var(&options.bytes, "keep-bytes", "also drop the oldest runs of all objects, until the store holds about `BYTES`, such as 2Gi")
	command.Flags().BoolVar(&options.dryRun, "dry-run", false, "print what would be dropped, and drop nothing")
	return command
}

func (o *trimOptions) trim(ctx context.Context, command *cobra.Command) error {
	events, err := o.store.visit(ctx)
	if err != nil {
		return err
	}
	defer events.Close()
	key, err := o.store.key()
	if err != nil {
		return err
	}
	runs, err := engine.New(ctx, events, key, zap.NewNop())
	if err != nil {
		return err
	}
	targets, err := retention.RollbackTargets(ctx, runs)
	if err != nil {
		return err
	}
	keeper := &retention.Keeper{Engine: runs, Policy: o.kept.policy(), Keep: targets, DryRun: o.dryRun}
	reclaimed, err := o.reclaim(ctx, keeper)
	out := command.OutOrStdout()
	for _, dropped := range reclaimed.Trimmed {
		fmt.Fprintf(out, "%s: %d old, %d quiet\n", output.Printable(dropped.Object.String()), dropped.Old, dropped.Quiet)
	}
	for _, digest := range reclaimed.Lost {
		command.PrintErrf("warning: a kept run needs the payload %s, which is missing or damaged\n", output.Printable(digest))
	}
	verb := "dropped"
	if o.dryRun {
		verb = "would drop"
	}
	fmt.Fprintf(out, "%s %s and %s\n", verb, phrase.Count(reclaimed.Runs(), "run", "runs"), phrase.Count(reclaimed.Payloads, "payload", "payloads"))
	return err
}

func (o *trimOptions) reclaim(ctx context.Context, keeper *retention.Keeper) (retention.Reclaimed, error) {
	if o.bytes.IsZero() {
		return keeper.Reclaim(ctx, time.Now())
	}
	return keeper.Shrink(ctx, time.Now(), o.bytes.Value())
}
