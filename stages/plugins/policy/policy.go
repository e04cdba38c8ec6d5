// Package policy is the plug-in that checks rendered objects against CEL expressions. Start at
// [Compile] and [Set.Run].
package policy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/sluice-gitops/sluice/api/plugin"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
	"github.com/sluice-gitops/sluice/stages/kit/phrase"
	"github.com/sluice-gitops/sluice/stages/kit/readiness"
)

// Action is what happens to a run that violates a policy.
type Action string

// The actions.
const (
	Refuse Action = "refuse"
	Warn   Action = "warn"
	Note   Action = "note"
)

// Spec is a policy as the operator writes it.
type Spec struct {
	Name string `json:"name"`
	// Kinds are the kinds that the policy applies to. The default is all kinds.
	Kinds []string `json:"kinds,omitempty"`
	// Each has pointers to lists. The expression must then hold for each entry, as "item".
	Each []string `json:"each,omitempty"`
	// Expression is true for an object that complies.
	Expression string `json:"expression"`
	// Field is the pointer, in the object or the item, that a finding is placed at.
	Field   string `json:"field,omitempty"`
	Message string `json:"message,omitempty"`
	Fix     string `json:"fix,omitempty"`
	Action  Action `json:"action,omitempty"`
}

// Policy is a compiled [Spec].
type Policy struct {
	Spec
	rule readiness.Condition
}

// kindName keeps "apps/Deployment" or "*" from silently matching nothing.
var kindName = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9-]*$`)

// Compile checks spec.
func Compile(spec Spec) (Policy, error) {
	spec.Action = cmp.Or(spec.Action, Refuse)
	if !slices.Contains([]Action{Refuse, Warn, Note}, spec.Action) {
		return Policy{}, fmt.Errorf("action is %s, %s or %s, not %q", Refuse, Warn, Note, spec.Action)
	}
	for _, pointer := range append([]string{cmp.Or(spec.Field, "/")}, spec.Each...) {
		if !strings.HasPrefix(pointer, "/") {
			return Policy{}, fmt.Errorf("%q is not a JSON pointer, such as /spec/replicas", pointer)
		}
	}
	if spec.Expression == "" {
		return Policy{}, errors.New("it needs an expression")
	}
	if spec.Kinds != nil && len(spec.Kinds) == 0 {
		return Policy{}, errors.New("kinds is empty; leave it out for all")
	}
	if i := slices.IndexFunc(spec.Kinds, func(kind string) bool { return !kindName.MatchString(kind) }); i >= 0 {
		return Policy{}, fmt.Errorf("%q is not a kind, such as Deployment", spec.Kinds[i])
	}
	variables := []string{"object", "run"}
	if len(spec.Each) > 0 {
		variables = append(variables, "item")
	}
	rule, err := readiness.NewCondition(spec.Expression, variables...)
	return Policy{spec, rule}, err
}

// Set is the policies of one stage.
type Set []Policy

// Run reports each violation as a finding.
func (s Set) Run(ctx context.Context, request plugin.Request) (response plugin.Response, err error) {
	all := make([]any, len(request.Objects))
	for i, object := range request.Objects {
		all[i] = object.Object
	}
	run := map[string]any{"namespace": request.Namespace, "name": request.Name, "objects": all}
	refusals := 0
	for _, object := range request.Objects {
		for _, policy := range s {
			found := policy.check(ctx, object, run)
			if err := ctx.Err(); err != nil {
				return plugin.Response{}, err
			}
			response.Findings = append(response.Findings, found...)
			if len(found) > 0 && policy.Action == Refuse {
				response.Refusal = cmp.Or(response.Refusal, fmt.Sprintf("%s breaks the policy %s: %s", found[0].Object, policy.Name, found[0].Message))
				refusals += len(found)
			}
		}
	}
	if refusals > 1 {
		response.Refusal += " (and " + phrase.Count(refusals-1, "more violation", "more violations") + ")"
	}
	return response, nil
}

// check returns an object's violations. An expression that cannot be evaluated is a violation, so a
// malformed object cannot pass.
func (p Policy) check(ctx context.Context, object *unstructured.Unstructured, run map[string]any) (findings []plugin.Finding) {
	if p.Kinds != nil && !slices.ContainsFunc(p.Kinds, func(kind string) bool { return strings.EqualFold(kind, object.GetKind()) }) {
		return nil
	}
	evaluate := func(pointer string, item any) {
		holds, err := p.rule.Holds(ctx, map[string]any{"object": object.Object, "run": run, "item": item})
		message := cmp.Or(p.Message, "this must hold: "+strings.Join(strings.Fields(p.Expression), " "))
		if err != nil {
			message += " (the expression failed: " + err.Error() + ")"
		}
		if !holds {
			findings = append(findings, plugin.Finding{
				Code: p.Name, Note: p.Action == Note, Object: kubeobj.NameOf(object), Field: pointer + p.Field, Message: message, Fix: p.Fix,
			})
		}
	}
	if len(p.Each) == 0 {
		evaluate("", nil)
	}
	for _, pointer := range p.Each {
		var list any = object.Object
		for _, key := range jsondoc.SplitPointer(pointer) {
			list, _ = jsondoc.Child(list, key)
		}
		items, isList := list.([]any)
		if list != nil && !isList {
			evaluate(pointer, list)
		}
		for i := 0; i < len(items) && ctx.Err() == nil; i++ {
			evaluate(pointer+"/"+strconv.Itoa(i), items[i])
		}
	}
	return findings
}
