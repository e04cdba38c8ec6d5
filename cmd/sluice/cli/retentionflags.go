package cli

import (
	"time"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/api/resource"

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

// The values of --when-full.
const (
	dropWhenFull = "drop"
	stopWhenFull = "stop"
)

// minKeepBytes catches a number that lacks its unit, which would drop all history.
const minKeepBytes = 1 << 20

// boundFlags say how large the store may grow.
type boundFlags struct {
	bytes    resource.QuantityValue
	whenFull string
}

func (f *boundFlags) register(flags *pflag.FlagSet) {
	flags.Var(&f.bytes, "keep-bytes", "let the store grow to `BYTES`, such as 20Gi (default: half of the data folder's volume, or two thirds of the NATS account's limit)")
	flags.StringVar(&f.whenFull, "when-full", dropWhenFull, "at --keep-bytes, take `ACTION`: drop the oldest runs, or stop starting new ones")
}

func (f *boundFlags) check() error {
	if f.whenFull != dropWhenFull && f.whenFull != stopWhenFull {
		return usagef("--when-full: %q is neither %s nor %s", f.whenFull, dropWhenFull, stopWhenFull)
	}
	return checkKeepBytes(f.bytes)
}

func checkKeepBytes(bytes resource.QuantityValue) error {
	if !bytes.IsZero() && bytes.Value() < minKeepBytes {
		return usagef("--keep-bytes: want 1Mi or more, with a unit such as Gi")
	}
	return nil
}

func (f *boundFlags) bound() retention.Bound {
	return retention.Bound{Bytes: f.bytes.Value(), Stop: f.whenFull == stopWhenFull}
}
