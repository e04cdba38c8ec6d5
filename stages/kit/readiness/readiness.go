// Package readiness evaluates CEL expressions with the libraries and variables that Flux gives them, under a cost
// limit. Start at [NewRules] for spec.healthCheckExprs, [NewDependency] for a readyExpr, and [NewCondition] for a
// policy.
package readiness

import (
	"context"
	"errors"
	"fmt"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	"github.com/google/cel-go/ext"
)

// maxCost is what Kubernetes allows one validation rule.
const maxCost = 1_000_000

type expression struct{ program cel.Program }

// newExpression checks types only if there are declared variables to check them against.
func newExpression(text string, variables ...string) (*expression, error) {
	options := []cel.EnvOption{
		ext.Encoders(), ext.Sets(), ext.Strings(),
		cel.CrossTypeNumericComparisons(true), cel.DefaultUTCTimeZone(true), cel.HomogeneousAggregateLiterals(), cel.OptionalTypes(),
	}
	for _, name := range variables {
		options = append(options, cel.Variable(name, cel.MapType(cel.StringType, cel.DynType)))
	}
	environment, err := cel.NewEnv(options...)
	if err != nil {
		return nil, err
	}
	tree, issues := environment.Parse(text)
	if issues.Err() == nil && len(variables) > 0 {
		tree, issues = environment.Check(tree)
		if issues.Err() == nil && !tree.OutputType().IsExactType(cel.BoolType) {
			return nil, fmt.Errorf("the expression gives %s, not bool", tree.OutputType())
		}
	}
	if issues.Err() != nil {
		return nil, issues.Err()
	}
	program, err := environment.Program(tree, cel.CostTracking(costBySize{}), cel.CostLimit(maxCost), cel.InterruptCheckFrequency(100))
	return &expression{program}, err
}

func (e *expression) holds(ctx context.Context, variables map[string]any) (bool, error) {
	value, _, err := e.program.ContextEval(ctx, variables)
	if err != nil {
		return false, err
	}
	result, isBool := value.Value().(bool)
	if !isBool {
		return false, errors.New("the result is no bool")
	}
	return result, nil
}

// costBySize prices the calls whose types were not known in advance. CEL counts
// each as 1, even if it builds a string of any length.
type costBySize struct{}

func (costBySize) CallCost(_, overload string, _ []ref.Val, result ref.Val) *uint64 {
	sized, hasSize := result.(traits.Sizer)
	if overload != "" || !hasSize {
		return nil
	}
	size, _ := sized.Size().(types.Int)
	return new(1 + uint64(size))
}
