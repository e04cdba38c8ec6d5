package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/cmd/sluice/cli/internal/output"
	"github.com/sluice-gitops/sluice/internal/controller"
)

type approveOptions struct {
	store  storeFlags
	code   string
	reason string
	dryRun bool
}

func newApproveCommand() *cobra.Command {
	var options approveOptions
	command := &cobra.Command{
		Use:   "approve [KIND/]NAMESPACE/NAME | ID",
		Short: "Approve the deletions that a Kustomization or a HelmRelease holds",
		Long: `List the deletions that a Kustomization or a HelmRelease holds, and approve exactly those.
Name the object, or one of its runs. Without KIND, a Kustomization comes before a HelmRelease
of the same name. You need permission to get and patch the object.`,
		Example: `  sluice approve flux-system/apps --dry-run
  sluice approve flux-system/apps --code 5f1c09ab7e32d410 --reason moved
  sluice approve HelmRelease/shop/database --dry-run`,
		Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			return options.run(command.Context(), newConsole(command), args[0])
		},
	}
	options.store.register(command.Flags())
	command.Flags().StringVar(&options.code, "code", "", "approve only if the held deletions still have this approval `CODE`")
	command.Flags().StringVar(&options.reason, "reason", "", "say why, for the record")
	command.Flags().BoolVar(&options.dryRun, "dry-run", false, "only list what is held")
	return command
}

func (o *approveOptions) run(ctx context.Context, console *output.Console, named string) error {
	out := console.Stdout
	holder, err := o.store.findSubject(ctx, named)
	if err != nil {
		return err
	}
	deletions := *controller.ApplierOf(holder.object).Deletions
	held := deletions.In(api.DeletionHeld, api.DeletionUndecided)
	if len(held) == 0 {
		return fmt.Errorf("%s holds no deletions%s", holder.name, holder.hintAtHiddenStatus())
	}
	code := deletions.Approval
	if o.code != "" && o.code != code {
		return fmt.Errorf("%s is not the code of what %s holds now, which is %s: look at it with --dry-run", o.code, holder.name, code)
	}
	for _, group := range held {
		out.HeldDeletions(group)
	}
	if o.dryRun {
		out.Linef("To delete these: sluice approve %s --code %s", holder.name, code)
		return out.Err()
	}
	if err := holder.annotate(ctx, setting(api.ApproveAnnotation, code), o.reason, console.Stderr); err != nil {
		return err
	}
	when := "the controller next reconciles"
	if controller.ApplierOf(holder.object).Suspended {
		when = "you resume"
	}
	out.Linef("Approved, with the code %s. The objects are deleted when %s %s.", code, when, holder.name)
	return out.Err()
}
