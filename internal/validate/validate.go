// Package validate says whether Sluice can act on a spec. What it refuses, serve
// stalls on and check reports. Start at [Kustomization].
package validate

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/fluxcd/pkg/apis/kustomize"
	"github.com/fluxcd/pkg/apis/meta"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
	"github.com/sluice-gitops/sluice/stages/kit/readiness"
	"github.com/sluice-gitops/sluice/stages/kit/selector"
)

// UnsupportedReason is for a field that Sluice does not honour. Fetch gives the same reason for a source's fields.
const UnsupportedReason = "Unsupported"

// Problem is a field that only a change of the spec can mend.
type Problem struct {
	// Reason is the reason of the Stalled condition.
	Reason string
	// Field is a JSON pointer into the object.
	Field   string
	Message string
}

// Kustomization returns the problems of a Kustomization's spec.
func Kustomization(spec *api.KustomizationSpec) []Problem {
	var problems []Problem
	for i, rule := range spec.Ignore {
		problems = append(problems, oversized(rule.Target, fmt.Sprintf("/spec/ignore/%d", i))...)
	}
	return append(problems, expressions(spec.HealthCheckExprs, spec.DependsOn)...)
}

// HelmRelease returns the problems of a HelmRelease's spec.
func HelmRelease(spec *api.HelmReleaseSpec) []Problem {
	problems := expressions(spec.HealthCheckExprs, spec.DependsOn)
	for i := 0; spec.DriftDetection != nil && i < len(spec.DriftDetection.Ignore); i++ {
		problems = append(problems, oversized(spec.DriftDetection.Ignore[i].Target, fmt.Sprintf("/spec/driftDetection/ignore/%d", i))...)
	}
	return problems
}

// oversized refuses a target whose patterns are too large, since no child process matches them.
func oversized(target *kustomize.Selector, field string) []Problem {
	if err := selector.Check(target); err != nil {
		return []Problem{{Reason: UnsupportedReason, Field: field, Message: fmt.Sprintf("%s: %v", jsondoc.FieldName(field), err)}}
	}
	return nil
}

// expressions finds the CEL expressions that do not compile.
func expressions(checks []kustomize.CustomHealthCheck, dependsOn []api.Dependency) []Problem {
	problems := healthChecks(checks)
	for i, dependency := range dependsOn {
		if dependency.ReadyExpr == "" {
			continue
		}
		if _, err := readiness.NewDependency(dependency.ReadyExpr); err != nil {
			problems = append(problems, Problem{
				Reason:  meta.InvalidCELExpressionReason,
				Field:   fmt.Sprintf("/spec/dependsOn/%d/readyExpr", i),
				Message: fmt.Sprintf("spec.dependsOn[%d].readyExpr: %v", i, err),
			})
		}
	}
	return problems
}

// healthChecks returns a problem for each expression that does not compile or, if all do, for the list.
func healthChecks(checks []kustomize.CustomHealthCheck) (problems []Problem) {
	_, listErr := readiness.NewRules(checks)
	if listErr == nil {
		return nil
	}
	for i, check := range checks {
		for _, field := range []struct{ name, text string }{{"inProgress", check.InProgress}, {"failed", check.Failed}, {"current", check.Current}} {
			if field.text == "" && field.name != "current" {
				continue
			}
			if err := compileHealthCheck(field.text); err != nil {
				problems = append(problems, Problem{
					Reason:  meta.InvalidCELExpressionReason,
					Field:   fmt.Sprintf("/spec/healthCheckExprs/%d/%s", i, field.name),
					Message: fmt.Sprintf("spec.healthCheckExprs[%d].%s: %v", i, field.name, err),
				})
			}
		}
	}
	if problems == nil {
		return []Problem{{Reason: meta.InvalidCELExpressionReason, Field: "/spec/healthCheckExprs", Message: listErr.Error()}}
	}
	return problems
}

// compileHealthCheck returns the error of one expression, without the name of a field.
func compileHealthCheck(text string) error {
	_, err := readiness.NewRules([]kustomize.CustomHealthCheck{{HealthCheckExpressions: kustomize.HealthCheckExpressions{Current: text}}})
	return cmp.Or(errors.Unwrap(err), err)
}
