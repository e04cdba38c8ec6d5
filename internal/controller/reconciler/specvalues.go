package reconciler

import (
	"maps"
	"regexp"
	"strconv"

	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
)

var (
	// patchEntry matches the pointer of a patch, of which only the text is a value.
	patchEntry = regexp.MustCompile(`^/spec/(postRenderers/\d+/kustomize/)?patches/\d+$`)
	// valueField matches the pointers of the other fields whose values go into the objects.
	valueField = regexp.MustCompile(`^/spec/(postBuild/substitute|values|commonMetadata|(postRenderers/\d+/kustomize/)?images)/`)
)

// unvouchedValues returns the values in the spec of object that rendered, which may be nil, does not have. The keys are JSON pointers.
func unvouchedValues(object, rendered client.Object) map[string]any {
	values := map[string]any{}
	collectValues("/spec", specOf(object), values)
	if rendered != nil {
		vouched := map[string]any{}
		collectValues("/spec", specOf(rendered), vouched)
		maps.DeleteFunc(values, func(pointer string, value any) bool { return vouched[pointer] == value })
	}
	return values
}

func specOf(object client.Object) any {
	fields, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(object) // API types always convert
	return fields["spec"]
}

func collectValues(pointer string, value any, values map[string]any) {
	switch value := value.(type) {
	case map[string]any:
		if patchEntry.MatchString(pointer) {
			values[pointer] = value["patch"]
			return
		}
		for key, child := range value {
			collectValues(jsondoc.JoinPointer(pointer, key), child, values)
		}
	case []any:
		for i, entry := range value {
			collectValues(pointer+"/"+strconv.Itoa(i), entry, values)
		}
	default:
		if valueField.MatchString(pointer) {
			values[pointer] = value
		}
	}
}
