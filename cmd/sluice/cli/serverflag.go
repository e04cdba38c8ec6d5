package cli

import (
	"os"
	"slices"

	"github.com/spf13/pflag"

	"github.com/sluice-gitops/sluice/internal/web"
)

// tokenVariable holds the token. It is not a flag, because other users of a machine can read a process's flags.
const tokenVariable = "SLUICE_TOKEN"

// serverFlag is --server: a running sluice serve to query, in place of its store.
type serverFlag struct {
	url   string
	flags *pflag.FlagSet
}

func (f *serverFlag) register(flags *pflag.FlagSet) {
	f.flags = flags
	flags.StringVar(&f.url, "server", "", "query the sluice serve at `URL` instead of the store, with a Kubernetes token, or that of its link, in $"+tokenVariable)
}

func (f *serverFlag) given() bool { return f.flags.Changed("server") }

// connect returns nil if the flag is not given. It refuses the flags in conflicting.
func (f *serverFlag) connect(conflicting []string) (*web.Client, error) {
	if !f.given() {
		return nil, nil
	}
	if i := slices.IndexFunc(conflicting, f.flags.Changed); i >= 0 {
		return nil, usagef("give --server or --%s, not both", conflicting[i])
	}
	client, err := web.NewClient(f.url, os.Getenv(tokenVariable))
	if err != nil {
		return nil, usagef("--server: %w", err)
	}
	return client, nil
}
