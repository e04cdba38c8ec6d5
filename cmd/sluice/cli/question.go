package cli

import (
	"context"
	"os"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/sluice-gitops/sluice/internal/web"
)

// tokenVariable is no flag, since other users of a machine can list those.
const tokenVariable = "SLUICE_TOKEN"

// serverFlag names a sluice serve to ask, in place of its store.
type serverFlag struct {
	url   string
	flags *pflag.FlagSet
}

func (f *serverFlag) register(flags *pflag.FlagSet) {
	f.flags = flags
	flags.StringVar(&f.url, "server", "", "ask the sluice serve at `URL` in place of its store, with the Kubernetes token in $"+tokenVariable)
}

func (f *serverFlag) given() bool { return f.flags.Changed("server") }

// connect returns nil if the flag is not given. It refuses the flags that a server cannot heed.
func (f *serverFlag) connect(unheeded []string) (*web.Client, error) {
	if !f.given() {
		return nil, nil
	}
	if i := slices.IndexFunc(unheeded, f.flags.Changed); i >= 0 {
		return nil, usagef("give --server or --%s, not both", unheeded[i])
	}
	client, err := web.NewClient(f.url, os.Getenv(tokenVariable))
	if err != nil {
		return nil, usagef("--server: %w", err)
	}
	return client, nil
}

// question is a command whose answer can come from runs at hand, or from a server.
type question[Answer any] struct {
	ofRuns   func(*session) (Answer, error)
	ofServer func(ctx context.Context, server *web.Client, runs []string) (Answer, error)
	show     func(*console, Answer) error
}

func (q question[Answer]) ask(command *cobra.Command, f *checkoutFlags, paths []string) error {
	recorded := f.recorded
	server, err := f.server.connect(slices.Concat(recorded.forCheckout, recorded.forStore))
	switch {
	case err != nil:
		return err
	case server == nil:
		return f.withRuns(command, paths, func(s *session) error {
			answer, err := q.ofRuns(s)
			if err != nil {
				return err
			}
			return q.show(s.console, answer)
		})
	case len(recorded.ids) == 0 || len(paths) > 0 && !recorded.alone:
		return usagef("--server takes --run, and no PATH")
	}
	answer, err := q.ofServer(command.Context(), server, recorded.ids)
	if err != nil {
		return err
	}
	c := newConsole(command)
	if err := q.show(c, answer); err != nil {
		return err
	}
	return c.stdout.err
}
