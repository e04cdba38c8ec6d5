package plugins

import (
	"fmt"
	"maps"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

// removedNames names the objects of before that after lacks. sources is the result of [pair].
// An object with a new name and other content has replaced the old object, which counts as removed.
func removedNames(before, after kubeobj.Objects, sources []int) (names []string) {
	kept := map[identity]bool{}
	for i, object := range after {
		kept[identityOf(object)] = true
		if source := sources[i]; source >= 0 && hasSameContent(before[source], object) {
			kept[identityOf(before[source])] = true
		}
	}
	for _, object := range before {
		if !kept[identityOf(object)] {
			names = append(names, kubeobj.NameOf(object))
		}
	}
	return names
}

// hasSameContent reports whether two objects differ at most in their metadata.
func hasSameContent(a, b *unstructured.Unstructured) bool {
	content := func(object *unstructured.Unstructured) map[string]any {
		fields := maps.Clone(object.Object)
		delete(fields, "metadata")
		return fields
	}
	return jsondoc.Equal(content(a), content(b))
}

func removalError(removed []string) error {
	missing := removed[0]
	if len(removed) > 1 {
		missing += fmt.Sprintf(" and %d more", len(removed)-1)
	}
	return fmt.Errorf(`its response lacks %s, which would be pruned; if that is meant, add "removes: true" to its entry in the plug-in file`, missing)
}
