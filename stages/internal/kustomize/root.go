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

	"github.com/fluxcd/pkg/apis/meta"
	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/resource"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/yaml"

	"github.com/sluice-gitops/sluice/stages"
)

// placeholderNamespace is what Flux writes into a generated kustomization that would otherwise be
// empty. The objects of components really get this namespace.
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
	strict := false
	root, err := r.readLevel(file, func(k *types.Kustomization, content []byte) error {
		strict = decodeStrict(k, content)
		if strict {
			return nil
		}
		return decodeAsFlux(k, content)
	})
	if err == nil && !strict {
		r.warnOfUnknownKey(file)
	}
	if err == nil && len(root.Kustomization.Resources) == 0 {
		// Flux sets this, so that the kustomization is not empty.
		root.Kustomization.BuildMetadata = []string{types.OriginAnnotations}
		root.setPlace("buildMetadata", place{Origin: stages.Origin{At: stages.Position{File: file, Line: 1}}, Field: "Flux's buildMetadata for a kustomization with no resources"})
	}
	return root, err
}

// warnOfUnknownKey reports the first key that Flux ignores and kustomize would refuse. encoding/json
// has no error type for an unknown field.
func (r *Render) warnOfUnknownKey(file string) {
	_, err := r.readLevel(file, (*types.Kustomization).Unmarshal)
	if placed, ok := errors.AsType[*positionedError](err); ok {
		if _, key, unknown := strings.Cut(err.Error(), "unknown field "); unknown {
			r.trace.Findings = append(r.trace.Findings, stages.Finding{
				Code: stages.KeyUnknown, Severity: stages.Warning, At: placed.at,
				Message: "a kustomization has no key " + key + " there; Flux ignores it in the root, and kustomize refuses it, so correct or remove it",
			})
		}
	}
}

// decodeAsFlux ignores unknown fields, as Flux does only in the root.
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

// decodeStrict is a faster [decodeAsFlux], with one YAML parse in place of three. It reports false
// unless the root has no unknown field and the result is sure to be the same.
func decodeStrict(k *types.Kustomization, content []byte) (done bool) {
	encoded, err := yaml.YAMLToJSON(content)
	if err != nil {
		return false
	}
	decoder := json.NewDecoder(bytes.NewReader(encoded))
	decoder.DisallowUnknownFields()
	written := blankRoot()
	if err := decoder.Decode(&written); err != nil {
		return false
	}
	encoded, err = json.Marshal(written) // drops empty fields, as Flux's rewrite does
	if err != nil || !survivesYAML(encoded) {
		return false
	}
	return json.Unmarshal(encoded, k) == nil
}

func blankRoot() types.Kustomization {
	return types.Kustomization{TypeMeta: types.TypeMeta{APIVersion: types.KustomizationVersion, Kind: types.KustomizationKind}}
}

// generateRoot lists the .yaml and .yml files below dir. A folder with its own kustomization is listed
// in place of its files.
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
