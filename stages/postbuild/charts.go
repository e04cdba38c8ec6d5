package postbuild

import (
	"encoding/json"
	"fmt"
	"regexp"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	fluxkustomize "github.com/fluxcd/pkg/apis/kustomize"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
	"github.com/sluice-gitops/sluice/stages/kit/yamlpos"
)

// passPatchesToCharts adds a post-renderer to every HelmRelease, with the patches that have "charts:
// true". It uses only Flux's own fields, so helm-controller can run the post-renderer too.
func (ed *editor) passPatchesToCharts() error {
	carried := map[*object][]api.CarriedPatch{}
	for i, declared := range ed.spec.Kustomization.Patches {
		if !declared.Charts {
			continue
		}
		step, patch, err := ed.inheritablePatch(i)
		if err != nil {
			return err
		}
		entries, err := withTargets(patch.Patch)
		if err != nil {
			return fmt.Errorf("%s: %w", stages.Where(step.At, step.Field), err)
		}
		err = ed.edit(step, func(o *object) error {
			if !kubeobj.IsHelmRelease(o.Unstructured) {
				return nil
			}
			for _, entry := range entries {
				carried[o] = append(carried[o], api.CarriedPatch{PatchOrigin: *patch.InheritedFrom, Optional: patch.Optional})
				if err := o.addPostRendererPatch(entry, carried[o]); err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// withTargets splits a patch with no target into documents, and gives each a target that names its
// object. Without a target, the patch would fail in every chart that lacks the object.
func withTargets(patch fluxkustomize.Patch) (entries []fluxkustomize.Patch, err error) {
	if patch.Target != nil {
		return []fluxkustomize.Patch{patch}, nil
	}
	documents, err := yamlpos.Documents(patch.Patch)
	if err != nil {
		return nil, err
	}
	for _, document := range documents {
		kind := schema.FromAPIVersionAndKind(yamlpos.Text(document, "apiVersion"), yamlpos.Text(document, "kind"))
		if kind.Kind == "" {
			continue
		}
		entry := fluxkustomize.Patch{Patch: patch.Patch, Target: &fluxkustomize.Selector{
			Group: kind.Group, Version: kind.Version, Kind: kind.Kind,
			Name: regexp.QuoteMeta(yamlpos.Text(document, "metadata", "name")), Namespace: yamlpos.Text(document, "metadata", "namespace"),
		}}
		if len(documents) > 1 {
			entry.Patch, err = yaml.String(document)
			if err != nil {
				return nil, err
			}
		}
		entries = append(entries, entry)
	}
	return entries, nil
}

// addPostRendererPatch adds a patch to the HelmRelease's last post-renderer. The first patch creates that post-renderer.
func (o *object) addPostRendererPatch(patch fluxkustomize.Patch, all []api.CarriedPatch) error {
	own, _, _ := unstructured.NestedFieldNoCopy(o.Object, "spec", "postRenderers")
	renderers, isList := own.([]any)
	if own != nil && !isList {
		return fmt.Errorf("its spec.postRenderers is a %T, not a list", own)
	}
	last := helmv2.PostRenderer{Kustomize: &helmv2.Kustomize{}}
	if len(all) > 1 {
		written, _ := renderers[len(renderers)-1].(map[string]any)
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(written, &last); err != nil {
			return err
		}
		renderers = renderers[:len(renderers)-1]
	}
	last.Kustomize.Patches = append(last.Kustomize.Patches, patch)
	entry, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&last)
	if err != nil {
		return err
	}
	origins, err := json.Marshal(all)
	mapAt(o.Object, "spec")["postRenderers"] = append(renderers, entry)
	o.addMetadata("annotations", map[string]string{api.CarriedAnnotation: string(origins)})
	return err
}
