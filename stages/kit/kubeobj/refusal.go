package kubeobj

import (
	"errors"
	"regexp"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// typedField finds the paths in an error of server-side apply's own type check,
// which has no causes: ".spec.replicas: expected numeric".
var typedField = regexp.MustCompile(`(?m)(?:^|\s)((?:\.[^\s:\[]+|\[[^\]]*\])+): `)

// RefusedFields returns the fields that an error of the API server names.
func RefusedFields(err error) []string {
	refusal, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok {
		return nil
	}
	var fields []string
	if details := refusal.ErrStatus.Details; details != nil {
		for _, cause := range details.Causes {
			if cause.Field != "" {
				fields = append(fields, cause.Field)
			}
		}
	}
	if len(fields) == 0 {
		for _, match := range typedField.FindAllStringSubmatch(refusal.ErrStatus.Message, -1) {
			fields = append(fields, match[1])
		}
	}
	return slices.Compact(fields)
}
