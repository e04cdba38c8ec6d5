package schema

import (
	"context"
	"strings"
	"sync"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	structuralschema "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apimachinery/pkg/runtime"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
)

// celRules are the x-kubernetes-validations of a CRD's version.
type celRules struct {
	// compiled returns nil if there are no rules, or if the API server would refuse the schema.
	compiled func() (*cel.Validator, *structuralschema.Structural)
}

func newCELRules(root *props) *celRules {
	return &celRules{compiled: sync.OnceValues(func() (*cel.Validator, *structuralschema.Structural) {
		var internal apiextensions.JSONSchemaProps
		if apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(root, &internal, nil) != nil {
			return nil, nil
		}
		structural, err := structuralschema.NewStructural(&internal)
		if err != nil {
			return nil, nil
		}
		return cel.NewValidator(structural, true, celconfig.PerCallLimit), structural
	})}
}

// check runs the rules as for a new object, within the API server's limits of cost.
func (r *celRules) check(object map[string]any) (problems []Problem) {
	validator, structural := r.compiled()
	if validator == nil {
		return nil
	}
	object = runtime.DeepCopyJSON(object)
	delete(object, "status")
	defaulting.PruneNonNullableNullsWithoutDefaults(object, structural)
	defaulting.Default(object, structural)
	errs, _ := validator.Validate(context.Background(), nil, structural, object, nil, celconfig.RuntimeCELCostBudget)
	for _, err := range errs {
		if strings.Contains(err.Detail, "rule compil") {
			continue // a newer server may know the function
		}
		problems = append(problems, Problem{
			Kind: BreaksRule, Pointer: pointerOf(err.Field), Why: "breaks a rule of its CRD: " + err.Detail, Fix: "change it as the rule asks",
		})
	}
	return problems
}

// pointerOf turns a field's name, such as spec.rules[0], into a JSON pointer.
func pointerOf(name string) (pointer string) {
	if name == "<nil>" {
		return ""
	}
	for key := range strings.FieldsFuncSeq(name, func(r rune) bool { return strings.ContainsRune(".[]", r) }) {
		pointer += "/" + key
	}
	return pointer
}
