package kustomize

import (
	"encoding/json"
	"fmt"
	"path"
	"slices"

	fluxkustomize "github.com/fluxcd/pkg/apis/kustomize"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/resid"

	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
)

func (r *Render) specPlace(pointer string) place {
	if r.spec.Plain {
		return place{}
	}
	return place{Origin: r.spec.Origin(pointer), Field: jsondoc.FieldName(pointer)}
}

func (r *Render) specEntry(field string, i int) place {
	return r.specPlace(fmt.Sprintf("/spec/%s/%d", field, i))
}

// mergeSpec edits the root as Flux does, except for spec.patches, which run separately.
func (r *Render) mergeSpec(root *level) error {
	spec := r.spec.Kustomization
	k := &root.Kustomization
	override := func(field string, setting *string, specField, value string) {
		if value != "" {
			*setting = value
			root.setPlace(field, r.specPlace("/spec/"+specField))
		}
	}
	override("namespace", &k.Namespace, "targetNamespace", spec.TargetNamespace)
	override("namePrefix", &k.NamePrefix, "namePrefix", spec.NamePrefix)
	override("nameSuffix", &k.NameSuffix, "nameSuffix", spec.NameSuffix)
	if len(spec.BuildMetadata) > 0 {
		k.BuildMetadata = nil
		for _, option := range spec.BuildMetadata {
			k.BuildMetadata = append(k.BuildMetadata, string(option))
		}
		root.setPlace("buildMetadata", r.specPlace("/spec/buildMetadata"))
	}
	for i, image := range spec.Images {
		root.setPlace(entryName("images", mergeImage(k, image)), r.specEntry("images", i))
	}
	if err := r.mergeComponents(root); err != nil {
		return err
	}
	return r.mergeLegacyPatches(root)
}

// mergeImage merges image into the entry of the same name, and returns that entry's index.
func mergeImage(k *types.Kustomization, image fluxkustomize.Image) int {
	i := slices.IndexFunc(k.Images, func(own types.Image) bool { return own.Name == image.Name })
	if i < 0 {
		i = len(k.Images)
		k.Images = append(k.Images, types.Image{Name: image.Name})
	}
	if image.NewName != "" {
		k.Images[i].NewName = image.NewName
	}
	if image.NewTag != "" || image.Digest != "" {
		k.Images[i].NewTag = image.NewTag
		k.Images[i].Digest = image.Digest
	}
	return i
}

func (r *Render) mergeComponents(root *level) error {
	k := &root.Kustomization
	for i, component := range r.spec.Kustomization.Components {
		at := r.specEntry("components", i)
		if remote.MatchString(component) || path.IsAbs(component) {
			return at.wrap(fmt.Errorf("component path '%s' must be local and relative", component))
		}
		dir := path.Join(root.Dir, component)
		if r.spec.Kustomization.IgnoreMissingComponents && !r.tree.HasFolder(dir) && !r.tree.HasFile(dir) {
			continue
		}
		root.setPlace(entryName("components", len(k.Components)), at)
		k.Components = append(k.Components, component)
	}
	return nil
}

func (r *Render) mergeLegacyPatches(root *level) error {
	k := &root.Kustomization
	for i, patch := range r.spec.Legacy.StrategicMerge {
		root.setPlace(entryName("patchesStrategicMerge", len(k.PatchesStrategicMerge)), r.specEntry("patchesStrategicMerge", i))
		k.PatchesStrategicMerge = append(k.PatchesStrategicMerge, types.PatchStrategicMerge(patch))
	}
	for i, patch := range r.spec.Legacy.JSON6902 {
		operations, err := json.Marshal(patch.Patch)
		if err != nil {
			return r.specEntry("patchesJson6902", i).wrap(err)
		}
		root.setPlace(entryName("patchesJson6902", len(k.PatchesJson6902)), r.specEntry("patchesJson6902", i))
		k.PatchesJson6902 = append(k.PatchesJson6902, types.Patch{Patch: string(operations), Target: fromFlux(&patch.Target)})
	}
	return nil
}

func fromFlux(s *fluxkustomize.Selector) *types.Selector {
	if s == nil {
		return nil
	}
	return &types.Selector{
		ResId:         resid.ResId{Gvk: resid.Gvk{Group: s.Group, Version: s.Version, Kind: s.Kind}, Name: s.Name, Namespace: s.Namespace},
		LabelSelector: s.LabelSelector, AnnotationSelector: s.AnnotationSelector,
	}
}

func toFlux(s *types.Selector) *fluxkustomize.Selector {
	if s == nil {
		return nil
	}
	return &fluxkustomize.Selector{
		Group: s.Group, Version: s.Version, Kind: s.Kind, Name: s.Name, Namespace: s.Namespace,
		LabelSelector: s.LabelSelector, AnnotationSelector: s.AnnotationSelector,
	}
}
