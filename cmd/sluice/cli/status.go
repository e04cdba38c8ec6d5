package cli

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/cmd/sluice/cli/internal/clusterstate"
	"github.com/sluice-gitops/sluice/cmd/sluice/cli/internal/output"
	"github.com/sluice-gitops/sluice/internal/overview"
	"github.com/sluice-gitops/sluice/internal/view"
)

// statusInterval is how often --watch looks at its cache.
const statusInterval = 500 * time.Millisecond

type statusOptions struct {
	namespace string
	watch     bool
	format    *output.Format
	// name is as the command line has it. filter selects what it names.
	name   string
	filter bus.Key
}

func newStatusCommand() *cobra.Command {
	var options statusOptions
	command := &cobra.Command{
		Use:   "status [[[KIND/]NAMESPACE/]NAME]",
		Short: "Show what fails, waits, is held or is rolled back, at which commit, and why",
		Long: `Status shows the failures that cause others first, each with the change behind it and
the command to run next. Failing sources, held deletions, rollbacks and suspensions follow.
With NAME, it shows that object and what it waits for.

It needs only a kubeconfig. It exits with 1 if anything fails, or if no sluice serve
keeps the statuses current.`,
		Example: `  sluice status
  sluice status flux-system/apps
  sluice status --namespace shop --watch`,
		Args: cobra.MaximumNArgs(1),
		RunE: options.run,
	}
	command.Flags().StringVarP(&options.namespace, "namespace", "n", "", "look only at `NAMESPACE` (default: all, or else the kubeconfig's if you may not list all)")
	command.Flags().BoolVarP(&options.watch, "watch", "w", false, "show each change, until interrupted")
	options.format = outputFlag(command, output.Text, output.JSON)
	return command
}

func (o *statusOptions) run(command *cobra.Command, args []string) error {
	ctx := command.Context()
	if err := refuseEmpty(command.Flags()); err != nil {
		return err
	}
	if len(args) > 0 {
		if err := o.parseName(args[0]); err != nil {
			return err
		}
	}
	reader, seen, err := clusterstate.Open(ctx, o.namespace, o.filter.Namespace)
	if err != nil {
		return err
	}
	if !o.summarize(&seen) {
		return fmt.Errorf("no Kustomization, HelmRelease, Fleet or source that you may list is named %s", o.name)
	}
	out := newConsole(command).Stdout
	if o.watch {
		return o.follow(ctx, reader, out)
	}
	if err := out.Status(seen, o.filter, *o.format, time.Now()); err != nil || !seen.Fails() {
		return err
	}
	return errReported
}

func (o *statusOptions) parseName(text string) error {
	parts := strings.Split(text, "/")
	if len(parts) > 3 || slices.Contains(parts, "") {
		return usagef("%q is none of NAME, NAMESPACE/NAME and KIND/NAMESPACE/NAME", text)
	}
	parts = append(make([]string, 3-len(parts)), parts...)
	o.name = text
	o.filter = bus.Key{Kind: parts[0], Namespace: parts[1], Name: parts[2]}
	for _, kind := range overview.Kinds(true) {
		if strings.EqualFold(kind.Kind, o.filter.Kind) {
			o.filter.Kind = kind.Kind
		}
	}
	return nil
}

// summarize reports false if the overview lacks the object that is named.
func (o *statusOptions) summarize(seen *view.Overview) bool {
	found := o.name == "" || overview.Narrow(seen, o.filter.Matches)
	overview.Summarize(seen)
	return found
}

func (o *statusOptions) follow(ctx context.Context, reader *clusterstate.Reader, out *output.Printer) error {
	if err := reader.Watch(ctx); err != nil {
		return err
	}
	var shown []byte
	for ; ctx.Err() == nil; sleep(ctx, statusInterval) {
		seen, err := reader.Read(ctx)
		if err != nil && ctx.Err() == nil {
			return err
		}
		o.summarize(&seen)
		if next := output.StatusText(seen, o.filter, *o.format); ctx.Err() == nil && !bytes.Equal(next, shown) {
			shown = next
			if err := out.StatusUpdate(seen, o.filter, *o.format); err != nil {
				return err
			}
		}
	}
	return nil
}
