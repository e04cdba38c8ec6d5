package rollout

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/api/fleet"
	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

// Origins returns where a member's fields were written, for its run, whose source
// is named source. written is its Fleet in a render, or nil if none has it.
func Origins(member *api.Kustomization, written *provenance.Object, source string) stages.Origins {
	var variables []string
	if settings := member.Spec.PostBuild; settings != nil {
		variables = slices.Collect(maps.Keys(settings.Substitute))
	}
	spec, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(&member.Spec) // API types always convert
	has := func(entry string) bool {
		keys := jsondoc.SplitPointer(entry)
		_, found := jsondoc.Child(spec[keys[1]], keys[2])
		return found
	}
	origins := stages.Origins{}
	pointers := map[string]string{}
	for _, pointer := range provenance.SpecPointers(variables, has) {
		pointers[pointer] = inFleet(member.Spec.Member, pointer)
		origins[pointer] = stages.Origin{At: stages.Position{Object: kubeobj.ObjectName(fleet.Kind, member.Namespace, member.Spec.Member.Fleet), Field: pointers[pointer]}}
	}
	if written != nil {
		maps.Copy(origins, written.OriginsOf(source, pointers))
	}
	return origins
}

func inFleet(member *api.Membership, pointer string) string {
	if overridden, found := member.Origins[pointer]; found {
		return overridden
	}
	if strings.HasPrefix(pointer, "/spec") {
		return "/spec/template" + pointer
	}
	return pointer
}
