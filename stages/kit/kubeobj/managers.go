package kubeobj

import (
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
)

// IsAnnotatedBy reports whether a field manager has written an annotation. The object must have its managedFields, which a cache may drop.
func IsAnnotatedBy(object metav1.Object, manager, annotation string) bool {
	return slices.ContainsFunc(object.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Manager == manager && strings.Contains(entry.FieldsV1.String(), `"f:`+annotation+`"`)
	})
}

// ApplyManager is the field manager of the objects that a Kustomization applies. It is Flux's.
const ApplyManager = "kustomize-controller"

// ManagersOf returns the field managers that have written the field at a JSON pointer, or the list that holds it.
func ManagersOf(object metav1.Object, pointer string) (managers []string) {
	for _, entry := range object.GetManagedFields() {
		var fields fieldSet
		if json.Unmarshal(entry.FieldsV1.GetRawBytes(), &fields) == nil && fields.has(jsondoc.SplitPointer(pointer)) {
			managers = append(managers, entry.Manager)
		}
	}
	return managers
}

// fieldSet is the form of metadata.managedFields[].fieldsV1.
type fieldSet map[string]fieldSet

func (s fieldSet) has(keys []string) bool {
	for _, key := range keys {
		below, found := s["f:"+key]
		if _, err := strconv.Atoi(key); !found {
			isIndex := err == nil
			return isIndex || len(s) == 0
		}
		s = below
	}
	return true
}
