package postbuild

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

// inheritPatches appends each recursive patch to the spec.patches of every child Kustomization. Inherited
// patches are last in this spec too, so the outermost patch stays last.
func (ed *editor) inheritPatches() error {
	for i, declared := range ed.spec.Kustomization.Patches {
		if !declared.Recursive {
			continue
		}
		step, patch, err := ed.inheritablePatch(i)
		if err != nil {
			return err
		}
		if err := ed.edit(step, func(o *object) error { return appendPatch(o.Unstructured, patch) }); err != nil {
			return err
		}
	}
	return nil
}

// inheritablePatch returns an entry of spec.patches in the form that children inherit, and the step that records it.
func (ed *editor) inheritablePatch(index int) (stages.Step, api.Patch, error) {
	patch := ed.spec.Kustomization.Patches[index]
	step := ed.newStep(stages.StepInheritance, fmt.Sprintf("/spec/patches/%d", index))
	if patch.InheritedFrom == nil {
		if err := ed.bindPatch(&patch); err != nil {
			return step, patch, fmt.Errorf("%s: %w", stages.Where(step.At, step.Field), err)
		}
		patch.InheritedFrom = &api.PatchOrigin{Kustomization: ed.namespace + "/" + ed.name, Index: index}
	} else if asksForSubstitution(ed.spec.Kustomization.PostBuild) {
		patch.Patch.Patch = strings.ReplaceAll(patch.Patch.Patch, "$$", "$") // undo the parent's escaping
	}
	return step, patch, nil
}

// bindPatch substitutes the declaring Kustomization's variables in a patch's text and target.
func (ed *editor) bindPatch(patch *api.Patch) (err error) {
	texts := []*string{&patch.Patch.Patch}
	patch.Target = patch.Target.DeepCopy()
	if patch.Target != nil {
		t := patch.Target
		texts = append(texts, &t.Group, &t.Version, &t.Kind, &t.Name, &t.Namespace, &t.LabelSelector, &t.AnnotationSelector)
	}
	for i := 0; err == nil && i < len(texts); i++ {
		*texts[i], err = ed.bindVariables(*texts[i])
	}
	return err
}

func asksForSubstitution(settings *kustomizev1.PostBuild) bool {
	if settings == nil {
		return false
	}
	hasVariables := len(settings.Substitute)+len(settings.SubstituteFrom) > 0
	return hasVariables || settings.SubstituteStrategy == kustomizev1.SubstituteStrategyAlways
}

func (ed *editor) bindVariables(text string) (string, error) {
	if !ed.substitutes() {
		return text, nil
	}
	expander := newExpander(ed.variables, ed.spec.LenientVariables)
	bound, err := expander.expand(text)
	maps.Copy(expander.used, expander.kept)
	for _, name := range slices.Sorted(maps.Keys(expander.used)) {
		if variable := ed.variables.Values[name]; variable.Secret {
			return "", fmt.Errorf("a recursive patch, or one for charts, cannot use ${%s} from %s: its value would stand in the clear in every object that it is handed to", name, variable.From)
		}
	}
	return bound, err
}

func appendPatch(child *unstructured.Unstructured, patch api.Patch) error {
	// The declaring Kustomization has the patch already, and must not collect copies.
	if !kubeobj.IsFluxKustomization(child) || child.GetNamespace()+"/"+child.GetName() == patch.InheritedFrom.Kustomization {
		return nil
	}
	// The text is literal by now, so escape it from the child's own substitution.
	var settings kustomizev1.PostBuild
	written, _, _ := unstructured.NestedMap(child.Object, "spec", "postBuild")
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(written, &settings); err == nil && asksForSubstitution(&settings) {
		patch.Patch.Patch = strings.NewReplacer("$$", "$$$$", "${", "$${").Replace(patch.Patch.Patch)
	}
	entry, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&patch)
	if err != nil {
		return err
	}
	own, _, _ := unstructured.NestedFieldNoCopy(child.Object, "spec", "patches")
	patches, isList := own.([]any)
	if own != nil && !isList {
		return fmt.Errorf("its spec.patches is a %T, not a list", own)
	}
	return unstructured.SetNestedSlice(child.Object, append(patches, entry), "spec", "patches")
}
