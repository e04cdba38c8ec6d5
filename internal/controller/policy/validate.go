package policy

import (
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice-gitops/sluice/api/changepolicy"
	"github.com/sluice-gitops/sluice/internal/validate"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
)

// InvalidReason is that of an invalid policy's Ready condition.
const InvalidReason = "InvalidPolicy"

// Validate returns the mistakes in a policy's spec.
func Validate(spec changepolicy.Spec) (problems []validate.Problem) {
	add := func(pointer, message string) {
		problems = append(problems, validate.Problem{Reason: InvalidReason, Field: pointer, Message: jsondoc.FieldName(pointer) + " " + message})
	}
	if spec.Selector == nil {
		add("/spec/selector", "is missing; {} selects all of the namespace")
	} else if _, err := metav1.LabelSelectorAsSelector(spec.Selector); err != nil {
		add("/spec/selector", "is invalid: "+err.Error())
	}
	for i, w := range spec.Windows {
		if _, mistake := parseWindow(w); mistake != nil {
			add(strings.TrimSuffix(fmt.Sprintf("/spec/windows/%d/%s", i, mistake.field), "/"), mistake.Error())
		}
	}
	return problems
}
