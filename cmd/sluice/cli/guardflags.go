package cli

import (
	"github.com/spf13/pflag"

	"github.com/sluice-gitops/sluice/internal/controller/prune"
)

// guardFlags say which deletions wait for approval.
type guardFlags struct {
	on           bool
	share, large int
}

func (f *guardFlags) register(flags *pflag.FlagSet) {
	flags.BoolVar(&f.on, "delete-guard", true, "hold sweeping deletions until they are approved; false prunes as Flux does")
	flags.IntVar(&f.share, "delete-guard-share", 50, "hold a run's deletions above `PERCENT` of a large inventory")
	flags.IntVar(&f.large, "delete-guard-large", 10, "count an inventory as large from `N` objects")
}

func (f *guardFlags) check() error {
	if f.share < 0 || f.share > 100 {
		return usagef("--delete-guard-share must be from 0 to 100, not %d", f.share)
	}
	if f.large < 1 {
		return usagef("--delete-guard-large must be 1 or more")
	}
	return nil
}

func (f *guardFlags) policy() prune.Policy {
	return prune.Policy{Off: !f.on, Share: f.share, Large: f.large}
}
