package cli

import (
	"context"
	"fmt"

	"github.com/spf13/pflag"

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

	change, override bool
	server           serverFlag
	// storeFlagNames are the flags that name a store.
	storeFlagNames []string
}

func newApproveCommand() *cobra.Command {
	var options approveOptions
	command := &cobra.Command{
		Use:   "approve [KIND/]NAMESPACE/NAME | ID",
		Short: "Approve held deletions, or the change that a ChangePolicy holds",
		Long: `List the deletions that a Kustomization or a HelmRelease holds, and approve exactly those.
Name the object, or one of its runs. Without KIND, a Kustomization comes before a HelmRelease
of the same name. You need permission to get and patch the object.

With --change, approve the render that a ChangePolicy holds, also of a Fleet. That needs
permission to get the object and the policy, and to patch the policy's status. With --server
or a store's flags, it shows the whole diff. Otherwise it lists the first changed fields.`,
		Example: `  sluice approve flux-system/apps --dry-run
  sluice approve flux-system/apps --code 5f1c09ab7e32d410 --reason moved
  sluice approve HelmRelease/shop/database --dry-run
  sluice approve shop/cart --change --dry-run --server http://127.0.0.1:9440
  sluice approve Fleet/fleets/shop --change --override --reason outage`,
		Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			if options.change {
				return options.approveChange(command, args[0])
			}
			if options.override || options.server.given() {
				return usagef("--override and --server are for --change")
			}
			return options.run(command.Context(), newConsole(command), args[0])
		},
	}
	options.store.register(command.Flags())
	command.Flags().VisitAll(func(flag *pflag.Flag) { options.storeFlagNames = append(options.storeFlagNames, flag.Name) })
	options.server.register(command.Flags())
	command.Flags().BoolVar(&options.change, "change", false, "approve the change that a ChangePolicy holds, and no deletions")
	command.Flags().BoolVar(&options.override, "override", false, "in an emergency, let this one change past the windows too; needs --reason")
	command.Flags().StringVar(&options.code, "code", "", "approve only if what is held still has this `CODE`")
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
		if controller.ApplierOf(holder.object).Runs.Change.IsHeld() {
			return fmt.Errorf("%s holds no deletions; for the change that a ChangePolicy holds, add --change", holder.name)
		}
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
