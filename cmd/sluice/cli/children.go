package cli

import (
	"os"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"go.uber.org/zap"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/sluice-gitops/sluice/cmd/sluice/cli/internal/workers"
	"github.com/sluice-gitops/sluice/internal/remote/child"
	"github.com/sluice-gitops/sluice/stages/kit/schemalock"
)

const (
	childCommand      = "render-child"
	checkoutChildFlag = "checkout"
	// The default of --render-memory is this part of the container's limit, and at most maxDefaultMemory.
	defaultMemoryPercent = 60
	maxDefaultMemory     = 2 << 30
)

func newChildCommand() *cobra.Command {
	var forCheckout bool
	command := &cobra.Command{
		Use:    childCommand,
		Short:  "Render for the sluice process that started this one",
		Hidden: true,
		Args:   cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			if forCheckout {
				keepTuning(childGOGCFor)
			}
			go func() { schemalock.Share()() }() // otherwise the first build waits for the OpenAPI schema
			return child.Serve(workers.ForChild())
		},
	}
	command.Flags().BoolVar(&forCheckout, checkoutChildFlag, false, "spend memory to save time, since the parent soon exits")
	return command
}

// childFlags configure the child processes that render.
type childFlags struct {
	memory resource.QuantityValue
}

func (f *childFlags) register(flags *pflag.FlagSet) {
	flags.Var(&f.memory, "render-memory", "let all renders use `BYTES` together, such as 4Gi, and one of them three quarters of that (default: 60% of the container's limit, and at most 2Gi)")
}

// newPool returns a pool whose children are started with flags.
func (f *childFlags) newPool(logger *zap.Logger, flags ...string) (*child.Pool, error) {
	memory := f.memory.Value()
	switch {
	case memory == 0:
		memory = defaultRenderMemory()
	case memory < child.MinMemory:
		return nil, usagef("--render-memory must be at least %dMi", child.MinMemory>>20)
	}
	self, err := os.Executable()
	command := child.Command{Path: self, Args: append([]string{"sluice", childCommand}, flags...)}
	return child.NewPool(child.Options{Command: command, Memory: memory, Logger: logger}), err
}

func defaultRenderMemory() int64 {
	limit, err := memlimit.FromCgroup()
	if err != nil { // there is no limit
		return maxDefaultMemory
	}
	return int64(min(max(limit/100*defaultMemoryPercent, child.MinMemory), maxDefaultMemory))
}
