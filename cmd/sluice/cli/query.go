package cli

import (
	"context"
	"slices"

	"github.com/spf13/cobra"

	"github.com/sluice-gitops/sluice/cmd/sluice/cli/internal/output"
	"github.com/sluice-gitops/sluice/internal/web"
)

// query is a command whose result is computed either in this process or, with --server, by a running serve.
type query[Result any] struct {
	local  func(*session) (Result, error)
	remote func(ctx context.Context, server *web.Client, runs []string) (Result, error)
	show   func(*output.Console, Result) error
}

func (q query[Result]) run(command *cobra.Command, f *checkoutFlags, paths []string) error {
	recorded := f.recorded
	server, err := f.server.connect(slices.Concat(recorded.forCheckout, recorded.forStore))
	if err != nil {
		return err
	}
	if server == nil {
		return f.withRuns(command, paths, func(s *session) error {
			result, err := q.local(s)
			if err != nil {
				return err
			}
			return q.show(s.console, result)
		})
	}
	hasPath := len(paths) > 0 && !recorded.replacesPath
	if len(recorded.ids) == 0 || hasPath {
		return usagef("--server takes --run, and no PATH")
	}
	result, err := q.remote(command.Context(), server, recorded.ids)
	if err != nil {
		return err
	}
	console := newConsole(command)
	if err := q.show(console, result); err != nil {
		return err
	}
	return console.Stdout.Err()
}
