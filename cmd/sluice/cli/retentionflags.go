package cli

import (
	"time"

	"github.com/spf13/pflag"

	"github.com/sluice-gitops/sluice/internal/history/retention"
)

const (
	day = 24 * time.Hour
	// maxKeepDays keeps the age within a time.Duration.
	maxKeepDays = 100_000
)

// retentionFlags say which runs are kept.
type retentionFlags struct{ days, runs int }

func (f *retentionFlags) register(flags *pflag.FlagSet, defaults retention.Policy) {
	flags.IntVar(&f.days, "keep-days", int(defaults.Age/day), "keep runs for `N` days; 0 for no limit")
	flags.IntVar(&f.runs, "keep-runs", defaults.Runs, "keep at most `N` runs of each object, not counting quiet runs; 0 for no limit")
}

func (f *retentionFlags) check() error {
	switch {
	case f.days < 0 || f.days > maxKeepDays:
		return usagef("--keep-days: want 1 to %d, or 0 for no limit", maxKeepDays)
	case f.runs < 0:
		return usagef("--keep-runs: want 1 or more, or 0 for no limit")
	}
	return nil
}

func (f *retentionFlags) policy() retention.Policy {
	return retention.Policy{Age: time.Duration(f.days) * day, Runs: f.runs}
}
