package cli

import (
	"github.com/spf13/pflag"
	"go.uber.org/zap"

	"github.com/sluice-gitops/sluice/internal/fluxflags"
)

func registerGates(flags *pflag.FlagSet, gates *fluxflags.Gates) {
	flags.Var(gates, "feature-gates", "Flux's feature gates; "+fluxflags.StrictSubstitutionsGate+"=false turns an undefined variable into an empty string")
}

// registerForeignFlags lets serve take the arguments of Flux's controllers. The help leaves them out.
func registerForeignFlags(flags *pflag.FlagSet) {
	for _, setting := range fluxflags.Foreign() {
		flags.Func(setting.Name, setting.Why, setting.Check)
		flag := flags.Lookup(setting.Name)
		flag.Hidden = true
		if setting.IsBool {
			flag.NoOptDefVal = "true"
		}
	}
}

// logIgnored writes one line for each flag and gate that was given and has no effect.
func logIgnored(logger *zap.Logger, flags *pflag.FlagSet, gates fluxflags.Gates) {
	for _, setting := range fluxflags.Foreign() {
		if flags.Changed(setting.Name) {
			logger.Info("a flag of Flux's has no effect", zap.String("flag", "--"+setting.Name), zap.String("why", setting.Why))
		}
	}
	for _, gate := range gates.Ignored {
		logger.Info("a feature gate of Flux's has no effect", zap.String("gate", gate.Name), zap.String("why", gate.Why))
	}
}
