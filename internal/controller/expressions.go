package controller

import (
	"context"
	"fmt"

	"github.com/fluxcd/pkg/apis/kustomize"
	"github.com/fluxcd/pkg/apis/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
	expressions "github.com/sluice-gitops/sluice/stages/kit/readiness"
)

// readByExpressions includes the object itself, whose labels are no part of its generation.
func (a applier) readByExpressions() (names []kindName) {
	for i, name := range a.dependencies() {
		if a.dependsOn[i].ReadyExpr != "" {
			names = append(names, name, a.name())
		}
	}
	return names
}

// refuseInvalidExpressions returns an [obstacle] for a CEL expression that does not compile.
func refuseInvalidExpressions(checks []kustomize.CustomHealthCheck, dependsOn []api.Dependency) error {
	if _, err := expressions.NewRules(checks); err != nil {
		return &obstacle{meta.InvalidCELExpressionReason, clip(err.Error())}
	}
	for i, dependency := range dependsOn {
		if dependency.ReadyExpr == "" {
			continue
		}
		if _, err := expressions.NewDependency(dependency.ReadyExpr); err != nil {
			return &obstacle{meta.InvalidCELExpressionReason, clip(fmt.Sprintf("spec.dependsOn[%d].readyExpr: %v", i, err))}
		}
	}
	return nil
}

// faultByExpression says why readyExpr does not hold, or returns "".
func faultByExpression(ctx context.Context, readyExpr string, self, dependency client.Object) string {
	const fault = "is not ready according to readyExpr eval"
	expression, err := expressions.NewDependency(readyExpr)
	ready := false
	if err == nil {
		ready, err = expression.Ready(ctx, self, dependency)
	}
	switch {
	case err != nil:
		return fault + ": " + clip(err.Error())
	case !ready:
		return fault
	}
	return ""
}
