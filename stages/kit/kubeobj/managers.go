package kubeobj

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// IsAnnotatedBy reports whether a field manager has written an annotation. The object must have its managedFields, which a cache may drop.
func IsAnnotatedBy(object metav1.Object, manager, annotation string) bool {
	return slices.ContainsFunc(object.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Manager == manager && strings.Contains(entry.FieldsV1.String(), `"f:`+annotation+`"`)
	})
}
