package kustomize

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	fluxkustomize "github.com/fluxcd/pkg/apis/kustomize"
	"github.com/fluxcd/pkg/apis/meta"
	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/resource"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/resid"
	"sigs.k8s.io/yaml"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
)

// placeholderNamespace is what Flux writes into a generated kustomization that
// would otherwise be empty. Components get it for real.
const placeholderNamespace = "_placeholder"

// openRoot returns the kustomization at spec.path as Flux would rewrite it.
func (r *Render) openRoot() (*level, error) {
	dir, err := r.rootDir()
	if err != nil {
		return nil, stages.Fail(meta.ArtifactFailedReason, r.specPlace("/spec/path").wrap(err))
	}
	root, err := r.readRoot(dir)
	if err != nil {
		return nil, err
	}
	if !r.spec.Plain {
		if err := r.mergeSpec(root); err != nil {
			return nil, err
		}
	}
	if len(root.Kustomization.BuildMetadata) > 0 {
		root.Origin = &resource.Origin{}
	}
	return root, root.normalize()
}

func (r *Render) rootDir() (string, error) {
	written := r.spec.Kustomization.Path
	dir := path.Clean(strings.TrimLeft(written, "/"))
	switch {
	case !fs.ValidPath(dir):
		return "", fmt.Errorf("%s is outside the source", written)
	case r.tree.HasFile(dir):
		return "", fmt.Errorf("%s is a file, and a kustomization's path is a folder", dir)
	case !r.tree.HasFolder(dir):
		return "", fmt.Errorf("kustomization path not found: %w", r.tree.Missing(dir))
	}
	return dir, nil
}

func (r *Render) readRoot(dir string) (*level, error) {
	file, err := r.kustomizationFile(dir)
	switch {
	case err != nil:
		return nil, err
	case file == "":
		return r.generateRoot(dir), nil
	case r.spec.Plain:
		return r.readLevel(file, (*types.Kustomization).Unmarshal)
	}
	flawless := false
	root, err := r.readLevel(file, func(k *types.Kustomization, content []byte) error {
		if flawless = decodeFlawless(k, content); flawless {
			return nil
		}
		return decodeAsFlux(k, content)
	})
	if err == nil && !flawless {
		r.warnOfUnknownKey(file)
	}
	if err == nil && len(root.Kustomization.Resources) == 0 {
		// This is how Flux keeps it from being empty.
		root.Kustomization.BuildMetadata = []string{types.OriginAnnotations}
		root.setPlace("buildMetadata", place{Origin: stages.Origin{At: stages.Position{File: file, Line: 1}}, Field: "Flux's buildMetadata for a kustomization with no resources"})
	}
	return root, err
}

// warnOfUnknownKey reports the first key that Flux passes over and kustomize would refuse.
func (r *Render) warnOfUnknownKey(file string) {
	_, err := r.readLevel(file, (*types.Kustomization).Unmarshal)
	if placed, ok := errors.AsType[*placedError](err); ok {
		if _, key, unknown := strings.Cut(err.Error(), "unknown field "); unknown {
			r.trace.Findings = append(r.trace.Findings, stages.Finding{
				Code: stages.KeyUnknown, Severity: stages.Warning, At: placed.at,
				Message: "a kustomization has no key " + key + " there; Flux ignores it in the root, and kustomize refuses it, so correct or remove it",
			})
		}
	}
}

// decodeAsFlux ignores unknown fields, as Flux does in the root alone.
func decodeAsFlux(k *types.Kustomization, content []byte) error {
	lenient := blankRoot()
	if err := yaml.Unmarshal(content, &lenient); err != nil {
		return err
	}
	rewritten, err := yaml.Marshal(lenient)
	if err != nil {
		return err
	}
	return k.Unmarshal(rewritten)
}

// decodeFlawless is [decodeAsFlux] with one parse for three, for a root that kustomize would take too.
func decodeFlawless(k *types.Kustomization, content []byte) (done bool) {
	written := blankRoot()
	encoded, err := yaml.YAMLToJSON(content)
	decoder := json.NewDecoder(bytes.NewReader(encoded))
	if decoder.DisallowUnknownFields(); err != nil || decoder.Decode(&written) != nil {
		return false
	}
	encoded, err = json.Marshal(written) // it drops what is empty
	return err == nil && survivesYAML(encoded) && json.Unmarshal(encoded, k) == nil
}

func blankRoot() types.Kustomization {
	return types.Kustomization{TypeMeta: types.TypeMeta{APIVersion: types.KustomizationVersion, Kind: types.KustomizationKind}}
}

// generateRoot lists the .yaml and .yml files below dir, and in their place any
// folder that has a kustomization of its own.
func (r *Render) generateRoot(dir string) *level {
	var resources []string
	for file := range r.tree.Below(dir) {
		name := strings.TrimPrefix(file.Path, dir+"/")
		if base := r.outermostBase(dir, name); base != "" {
			resources = append(resources, "./"+base)
		} else if extension := path.Ext(name); extension == ".yaml" || extension == ".yml" {
			resources = append(resources, "./"+name)
		}
	}
	// A walk of folders puts a/x before a.yaml; a sort of paths does not.
	slices.SortFunc(resources, func(a, b string) int { return slices.Compare(strings.Split(a, "/"), strings.Split(b, "/")) })

	root := &level{Dir: dir, File: path.Join(dir, konfig.DefaultKustomizationFileName()), Places: map[string]place{}}
	root.Kustomization.Resources = slices.Compact(resources)
	generated := place{Origin: r.spec.Origins["/spec/path"], Field: "the generated kustomization"}
	for i := range root.Kustomization.Resources {
		root.setPlace(entryName("resources", i), generated)
	}
	if len(resources) == 0 {
		root.Kustomization.Namespace = placeholderNamespace
		root.setPlace("namespace", generated)
	}
	return root
}

func (r *Render) outermostBase(dir, name string) string {
	for i, character := range name {
		if character != '/' {
			continue
		}
		if file, err := r.kustomizationFile(path.Join(dir, name[:i])); file != "" || err != nil {
			return name[:i]
		}
	}
	return ""
}

func (r *Render) specPlace(pointer string) place {
	if r.spec.Plain {
		return place{}
	}
	return place{Origin: r.spec.Origin(pointer), Field: jsondoc.FieldName(pointer)}
}

func (r *Render) specEntry(field string, i int) place {
	return r.specPlace(fmt.Sprintf("/spec/%s/%d", field, i))
}

// mergeSpec edits the root as Flux does, but for spec.patches, which run apart.
func (r *Render) mergeSpec(root *level) error {
	spec, k := r.spec.Kustomization, &root.Kustomization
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

// mergeImage lays image over the entry of the same name, and returns its index.
func mergeImage(k *types.Kustomization, image fluxkustomize.Image) int {
	i := slices.IndexFunc(k.Images, func(own types.Image) bool { return own.Name == image.Name })
	if i < 0 {
		i, k.Images = len(k.Images), append(k.Images, types.Image{Name: image.Name})
	}
	if image.NewName != "" {
		k.Images[i].NewName = image.NewName
	}
	if image.NewTag != "" || image.Digest != "" {
		k.Images[i].NewTag, k.Images[i].Digest = image.NewTag, image.Digest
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
