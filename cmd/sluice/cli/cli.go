// Package cli is the sluice command. Call [Main] from your own main to build it with Go plug-ins.
//
// Each command is in the file of its name, and newRootCommand lists them all. This package parses flags
// and calls the packages that do the work. Below it, internal/output prints results, internal/server
// assembles serve, internal/workers binds the stages, and internal/pluginconfig and internal/repoconfig read
// the plug-in file and .sluice.yaml.
package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	_ "golang.org/x/crypto/x509roots/fallback" // the image has no files of certificates

	"github.com/sluice-gitops/sluice/api/plugin"
	"github.com/sluice-gitops/sluice/cmd/sluice/cli/internal/output"
	"github.com/sluice-gitops/sluice/engine"
)

// Exit statuses besides 0.
const (
	exitFailed = 1
	exitUsage  = 2
)

// usageError is an error in the arguments or flags that cobra cannot detect.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// errReported fails a command that has already printed the reason.
var errReported = errors.New("reported")

// Main runs the command in os.Args, and exits. The plugins are stages of every
// command that renders; docs/guides/plugins.md says how to order and configure them.
func Main(plugins ...plugin.Plugin) { os.Exit(run(plugins)) }

func run(plugins []plugin.Plugin) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal kills the process

	root := newRootCommand(plugins...)
	parsed := false
	root.PersistentPreRun = func(*cobra.Command, []string) { parsed = true }
	command, err := root.ExecuteContextC(ctx)
	_, isUsageError := errors.AsType[usageError](err)
	switch {
	case err == nil:
		return 0
	case errors.Is(err, errReported):
		return exitFailed
	case isUsageError || !parsed:
		root.PrintErrf("sluice: %s\nRun '%s --help' for usage.\n", output.Printable(err.Error()), command.CommandPath())
		return exitUsage
	}
	root.PrintErrf("sluice: %s\n", output.Printable(err.Error()))
	return exitFailed
}

func newRootCommand(plugins ...plugin.Plugin) *cobra.Command {
	root := &cobra.Command{
		Use:   "sluice",
		Short: "Reconcile Flux repositories, and explain where each rendered field comes from",
		Example: `  sluice check
  sluice diff --ref origin/main
  sluice ui
  sluice serve --listen 127.0.0.1:9440`,
		Version:       engine.ThisWriter().Sluice,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.AddCommand(newRenderCommand(plugins), newTreeCommand(plugins), newExplainCommand(plugins), newBlameCommand(plugins), newCheckCommand(plugins), newDiffCommand(plugins))
	root.AddCommand(newPreflightCommand(), newInstallCommand(), newServeCommand(plugins), newStatusCommand(), newLogCommand(), newRollbackCommand(), newApproveCommand())
	root.AddCommand(newFleetCommand(), newAgentCommand(), newUICommand(plugins), newVersionCommand())
	root.AddCommand(newReplayCommand(), newExportCommand(), newVerifyCommand(), newStoreCommand(), newChildCommand())
	rewordArgumentErrors(root)
	return root
}

// rewordArgumentErrors makes each command say which arguments it takes, in place of cobra's count.
func rewordArgumentErrors(command *cobra.Command) {
	for _, below := range command.Commands() {
		rewordArgumentErrors(below)
	}
	validate := command.Args
	if validate == nil || command.HasSubCommands() {
		return
	}
	command.Args = func(command *cobra.Command, args []string) error {
		err := validate(command, args)
		if _, isOurs := errors.AsType[usageError](err); err == nil || isOurs {
			return err
		}
		_, wanted, _ := strings.Cut(command.Use, " ")
		given := "none was given"
		if len(args) > 0 {
			given = "got " + strings.Join(args, " ")
		}
		return usagef("%s takes %s, but %s", command.Name(), cmp.Or(wanted, "no argument"), given)
	}
}

func newConsole(command *cobra.Command) *output.Console {
	return output.NewConsole(command.OutOrStdout(), command.ErrOrStderr())
}
