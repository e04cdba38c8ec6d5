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

// handDown appends each recursive patch to the spec.patches of every child
// Kustomization. Inherited ones stand last in ours, so the outermost stays last.
func (p *pass) handDown() error {
	for i, declared := range p.spec.Kustomization.Patches {
		if !declared.Recursive {
			continue
		}
		step, patch, err := p.handOn(i)
		if err != nil {
			return err
		}
		if err := p.edit(step, func(o *object) error { return appendPatch(o.Unstructured, patch) }); err != nil {
			return err
		}
	}
	return nil
}

// handOn returns an entry of spec.patches as others are to get it, and the step that gives it to them.
func (p *pass) handOn(index int) (stages.Step, api.Patch, error) {
	patch, step := p.spec.Kustomization.Patches[index], p.newStep(stages.StepInheritance, fmt.Sprintf("/spec/patches/%d", index))
	if patch.InheritedFrom == nil {
		if err := p.bindPatch(&patch); err != nil {
			return step, patch, fmt.Errorf("%s: %w", stages.Where(step.At, step.Field), err)
		}
		patch.InheritedFrom = &api.PatchOrigin{Kustomization: p.namespace + "/" + p.name, Index: index}
	} else if asksForSubstitution(p.spec.Kustomization.PostBuild) {
		patch.Patch.Patch = strings.ReplaceAll(patch.Patch.Patch, "$$", "$") // the parent escaped it for us
	}
	return step, patch, nil
}

// bindPatch gives such a patch the values of the Kustomization that declares it.
func (p *pass) bindPatch(patch *api.Patch) (err error) {
	texts := []*string{&patch.Patch.Patch}
	if patch.Target = patch.Target.DeepCopy(); patch.Target != nil {
		t := patch.Target
		texts = append(texts, &t.Group, &t.Version, &t.Kind, &t.Name, &t.Namespace, &t.LabelSelector, &t.AnnotationSelector)
	}
	for i := 0; err == nil && i < len(texts); i++ {
		*texts[i], err = p.bindVariables(*texts[i])
	}
	return err
}

func asksForSubstitution(settings *kustomizev1.PostBuild) bool {
	return settings != nil && (len(settings.Substitute)+len(settings.SubstituteFrom) > 0 || settings.SubstituteStrategy == kustomizev1.SubstituteStrategyAlways)
}

func (p *pass) bindVariables(text string) (string, error) {
	if !p.substitutes() {
		return text, nil
	}
	expander := newExpander(p.variables, p.spec.LenientVariables)
	bound, err := expander.expand(text)
	maps.Copy(expander.used, expander.kept)
	for _, name := range slices.Sorted(maps.Keys(expander.used)) {
		if variable := p.variables.Values[name]; variable.Secret {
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
	// What is left of the text is literal, and the child's own substitution must leave it so.
	var settings kustomizev1.PostBuild
	written, _, _ := unstructured.NestedMap(child.Object, "spec", "postBuild")
	if runtime.DefaultUnstructuredConverter.FromUnstructured(written, &settings) == nil && asksForSubstitution(&settings) {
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
