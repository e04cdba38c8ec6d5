package readiness

import (
	"context"

	"k8s.io/apimachinery/pkg/runtime"
)

// Dependency is the readyExpr of an entry of spec.dependsOn.
type Dependency struct{ *expression }

// NewDependency compiles a readyExpr.
func NewDependency(text string) (Dependency, error) {
	compiled, err := newExpression(text, "self", "dep")
	return Dependency{compiled}, err
}

// Ready reports whether dependency is ready for self.
func (d Dependency) Ready(ctx context.Context, self, dependency runtime.Object) (bool, error) {
	variables := map[string]any{}
	for name, object := range map[string]runtime.Object{"self": self, "dep": dependency} {
		fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
		if err != nil {
			return false, err
		}
		variables[name] = fields
	}
	return d.holds(ctx, variables)
}
