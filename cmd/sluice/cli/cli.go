// Package cli is the sluice command, for a main of your own to call.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/sluice-gitops/sluice/api/plugin"
	"github.com/sluice-gitops/sluice/engine"
)

// Exit statuses besides 0.
const (
	exitFailed    = 1
	exitWrongCall = 2
)

// usageError is a wrong call that only a command's own code can see.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// errReported fails a command that has already said why.
var errReported = errors.New("reported")

// Main runs the command in os.Args, and exits. The plugins are stages of every
// command that renders; docs/guides/plugins.md says how to order and configure them.
func Main(plugins ...plugin.Plugin) { os.Exit(run(plugins)) }

func run(plugins []plugin.Plugin) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal kills

	root := newRootCommand(plugins...)
	called := false
	root.PersistentPreRun = func(*cobra.Command, []string) { called = true }
	command, err := root.ExecuteContextC(ctx)
	_, wrongCall := errors.AsType[usageError](err)
	switch {
	case err == nil:
		return 0
	case errors.Is(err, errReported):
		return exitFailed
	case wrongCall || !called:
		root.PrintErrf("sluice: %s\nRun '%s --help' for usage.\n", printable(err.Error()), command.CommandPath())
		return exitWrongCall
	}
	root.PrintErrf("sluice: %s\n", printable(err.Error()))
	return exitFailed
}

func newRootCommand(plugins ...plugin.Plugin) *cobra.Command {
	root := &cobra.Command{
		Use:   "sluice",
		Short: "Reconcile Flux repositories, and say why each object looks as it does",
		Example: `  sluice check clusters/production
  sluice ui clusters/production
  sluice serve --listen 127.0.0.1:9440`,
		Version:       engine.ThisWriter().Sluice,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.AddCommand(newRenderCommand(plugins), newTreeCommand(plugins), newExplainCommand(plugins), newBlameCommand(plugins), newCheckCommand(plugins), newDiffCommand(plugins))
	root.AddCommand(newInstallCommand(), newServeCommand(plugins), newLogCommand(), newRollbackCommand(), newApproveCommand())
	root.AddCommand(newFleetCommand(), newAgentCommand(), newUICommand(plugins), newVersionCommand())
	root.AddCommand(auditCommands()...)
	root.AddCommand(newStoreCommand())
	return root
}
