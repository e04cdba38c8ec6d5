package readiness

import (
	"cmp"
	"context"
	"fmt"

	"github.com/fluxcd/cli-utils/pkg/kstatus/status"
	"github.com/fluxcd/pkg/apis/kustomize"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Rules are spec.healthCheckExprs. An entry with no kind is for its whole group.
type Rules map[schema.GroupKind]*Rule

// Rule computes the status of the objects of one kind. The first clause that is true decides.
type Rule struct{ clauses []clause }

type clause struct {
	*expression
	field   string
	text    string
	verdict status.Status
}

// NewRules compiles spec.healthCheckExprs.
func NewRules(entries []kustomize.CustomHealthCheck) (Rules, error) {
	rules := Rules{}
	for i, entry := range entries {
		at := fmt.Sprintf("spec.healthCheckExprs[%d]", i)
		kind := schema.FromAPIVersionAndKind(entry.APIVersion, entry.Kind).GroupKind()
		if rules[kind] != nil {
			return nil, fmt.Errorf("%s: an earlier entry has the same group and kind", at)
		}
		rule := &Rule{}
		for _, c := range []clause{
			{field: at + ".inProgress", text: entry.InProgress, verdict: status.InProgressStatus},
			{field: at + ".failed", text: entry.Failed, verdict: status.FailedStatus},
			{field: at + ".current", text: entry.Current, verdict: status.CurrentStatus},
		} {
			if c.text == "" && c.verdict != status.CurrentStatus {
				continue
			}
			var err error
			c.expression, err = newExpression(c.text)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", c.field, err)
			}
			rule.clauses = append(rule.clauses, c)
		}
		rules[kind] = rule
	}
	return rules, nil
}

// For returns the rule for a kind, or nil.
func (r Rules) For(kind schema.GroupKind) *Rule {
	return cmp.Or(r[kind], r[schema.GroupKind{Group: kind.Group}])
}

// Judge evaluates the rule, with the object's top-level fields as variables.
func (r *Rule) Judge(ctx context.Context, object *unstructured.Unstructured) (*status.Result, error) {
	observed, found, _ := unstructured.NestedInt64(object.Object, "status", "observedGeneration")
	if generation := object.GetGeneration(); found && generation != 0 && observed != generation {
		return &status.Result{Status: status.InProgressStatus, Message: "its status is of an earlier generation"}, nil
	}
	for _, c := range r.clauses {
		if holds, err := c.holds(ctx, object.Object); err != nil {
			return nil, fmt.Errorf("%s: %w", c.field, err)
		} else if holds {
			return &status.Result{Status: c.verdict, Message: c.field + " is true"}, nil
		}
	}
	return &status.Result{Status: status.InProgressStatus, Message: r.clauses[len(r.clauses)-1].field + " is false"}, nil
}
