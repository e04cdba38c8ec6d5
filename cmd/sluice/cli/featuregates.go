package cli

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"
)

const strictSubstitutionsGate = "StrictPostBuildSubstitutions"

// featureGates is Flux's --feature-gates flag, for the gates that Sluice has.
type featureGates struct {
	lenientVariables  bool
	workloadIdentity  bool
	additiveReadyExpr bool
}

func (g *featureGates) register(flags *pflag.FlagSet) {
	flags.Var(g, "feature-gates", "Flux's feature gates; "+strictSubstitutionsGate+"=false turns an undefined variable into an empty string")
}

func (g *featureGates) Set(list string) error {
	gates := map[string]func(on bool){
		strictSubstitutionsGate:       func(on bool) { g.lenientVariables = !on },
		"ObjectLevelWorkloadIdentity": func(on bool) { g.workloadIdentity = on },
		"AdditiveCELDependencyCheck":  func(on bool) { g.additiveReadyExpr = on },
	}
	for pair := range strings.SplitSeq(list, ",") {
		name, value, _ := strings.Cut(strings.TrimSpace(pair), "=")
		set, known := gates[name]
		if !known {
			return fmt.Errorf("unknown feature gate %q: Sluice has %s", name, strings.Join(slices.Sorted(maps.Keys(gates)), ", "))
		}
		on, err := strconv.ParseBool(value)
		if err != nil {
			return fmt.Errorf("%s must be true or false, not %q", name, value)
		}
		set(on)
	}
	return nil
}

func (g *featureGates) String() string { return "" }

func (g *featureGates) Type() string { return "gate=bool" }
