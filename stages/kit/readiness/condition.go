package readiness

import "context"

// Condition is the expression of a policy. It has the libraries and the cost limit of a Kustomization's expressions.
type Condition struct{ *expression }

// NewCondition compiles a condition on the maps that variables name.
func NewCondition(text string, variables ...string) (Condition, error) {
	compiled, err := newExpression(text, variables...)
	return Condition{compiled}, err
}

// Holds evaluates the condition with the given variables.
func (c Condition) Holds(ctx context.Context, variables map[string]any) (bool, error) {
	return c.holds(ctx, variables)
}
