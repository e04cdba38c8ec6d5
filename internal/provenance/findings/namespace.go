package findings

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/internal/provenance/internal/show"
	"github.com/sluice-gitops/sluice/stages"
)

const namespaceRenamed stages.Code = "namespace-renamed"

// findRenamedNamespace reports a Namespace object that the namespace transformer has renamed.
func (a *analysis) findRenamedNamespace(o *provenance.Object, index int, effect stages.Effect) {
	step := o.Run().Step(index)
	if step.Kind != stages.StepNamespace {
		return
	}
	for _, change := range effect.Changes {
		from := show.Scalar(change.From)
		if change.Field != "/metadata/name" || isPlaceholder(from) {
			continue
		}
		a.add(o.Run(), Finding{
			Code: namespaceRenamed, Severity: stages.Warning, Position: step.At, Title: "a Namespace is renamed",
			Detail: fmt.Sprintf("%s also renames Namespace objects, so the Namespace %s of %s becomes %s", provenance.DescribeStep(step), from, o.File(), show.Scalar(change.To)),
			Fix:    fmt.Sprintf("name it %s in that file, or render it from another Kustomization", show.Scalar(change.To)),
		})
	}
}

// isPlaceholder recognises a name that was written to be replaced.
func isPlaceholder(name string) bool {
	isKubebuilders := name == "system" // the name in every generated operator
	return isKubebuilders || len(validation.IsDNS1123Label(name)) > 0 || slices.ContainsFunc(
		[]string{"not-used", "unused", "placeholder", "replace", "changeme", "change-me", "dummy", "template"},
		func(word string) bool { return strings.Contains(name, word) })
}
